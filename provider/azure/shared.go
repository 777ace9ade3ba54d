package azure

import (
	"context"
	"time"
)

// shared lets many callers make do with one read.
type shared[T any] struct {
	maxAge time.Duration
	// turn guards the rest, and is held during a read.
	turn    chan struct{}
	value   T
	err     error
	at      time.Time
	readers map[string]bool
}

func newShared[T any](maxAge time.Duration) *shared[T] {
	return &shared[T]{maxAge: maxAge, turn: make(chan struct{}, 1)}
}

// get returns the last result, good or bad, if it is recent and this reader has
// not had it yet; otherwise it reads. So a reader that is alone always gets a fresh
// result, and one that asks twice learns something new.
func (s *shared[T]) get(ctx context.Context, reader string, read func() (T, error)) (none T, _ error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	if s.readers[reader] || time.Since(s.at) > s.maxAge {
		value, err := read()
		if ctx.Err() != nil {
			// That this caller left says nothing to the others.
			return none, ctx.Err()
		}
		s.value, s.err, s.at, s.readers = value, err, time.Now(), map[string]bool{}
	}
	s.readers[reader] = true
	return s.value, s.err
}
