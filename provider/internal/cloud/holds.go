package cloud

import (
	"context"
	"sync"
)

// Holds is a lock for each name, whose waits end with their context. Its zero
// value is ready.
type Holds struct {
	mu sync.Mutex
	// held has, for each name that is taken, a channel that closes on release.
	held map[string]chan struct{}
}

// Take waits until the name is free, and takes it.
func (h *Holds) Take(ctx context.Context, name string) (release func(), err error) {
	for {
		if err := h.Wait(ctx, name); err != nil {
			return nil, err
		}
		if release := h.tryTake(name); release != nil {
			return release, nil
		}
	}
}

func (h *Holds) tryTake(name string) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held[name] != nil {
		return nil
	}
	if h.held == nil {
		h.held = map[string]chan struct{}{}
	}
	done := make(chan struct{})
	h.held[name] = done
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.held, name)
		close(done)
	}
}

// Wait returns once the name's present holder, if it has one, has released it.
func (h *Holds) Wait(ctx context.Context, name string) error {
	if done := h.holder(name); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Held reports whether the name is taken.
func (h *Holds) Held(name string) bool { return h.holder(name) != nil }

func (h *Holds) holder(name string) chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held[name]
}
