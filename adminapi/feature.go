package adminapi

import (
	"context"
	"sync"
	"time"
)

const (
	// recheckAfter bounds how long an upgrade or a rollback goes unnoticed.
	recheckAfter = 5 * time.Minute
	// patience bounds how long one hung request holds up those that wait for it.
	patience = time.Second
)

type support int

const (
	unknown support = iota
	present
	absent
)

// feature remembers whether the server has something that not all servers have.
type feature struct {
	mu        sync.Mutex
	answer    support
	learnedAt time.Time
	// trial is open while one caller is finding out.
	trial chan struct{}
}

// ask returns what is known. After unknown, the caller finds out and tells learn.
// Callers that come meanwhile share its answer, so that a burst pays for one trial.
// The caller must call done.
func (f *feature) ask(ctx context.Context) (answer support, done func()) {
	f.mu.Lock()
	answer, trial := f.current(), f.trial
	if answer == unknown && trial == nil {
		mine := make(chan struct{})
		f.trial = mine
		f.mu.Unlock()
		return unknown, func() { f.abandon(mine) }
	}
	f.mu.Unlock()

	if answer == unknown {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		select {
		case <-trial:
		case <-timer.C:
		case <-ctx.Done():
		}
		f.mu.Lock()
		answer = f.current()
		f.mu.Unlock()
	}
	return answer, func() {}
}

func (f *feature) current() support {
	if time.Since(f.learnedAt) >= recheckAfter {
		return unknown
	}
	return f.answer
}

func (f *feature) learn(supported bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer, f.learnedAt = absent, time.Now()
	if supported {
		f.answer = present
	}
	f.endTrial()
}

func (f *feature) abandon(trial chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.trial == trial {
		f.endTrial()
	}
}

func (f *feature) endTrial() {
	if f.trial != nil {
		close(f.trial)
		f.trial = nil
	}
}
