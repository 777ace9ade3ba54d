// Package pace finds out how fast a cloud account takes launches, and spreads out
// the reads of many fleets.
//
// A window bounds the calls in flight. It starts small and doubles with each
// round that the cloud accepts. The first throttled call adds a rate limit, which
// falls at each throttle and creeps up between them. The cloud's own bucket stores
// what a dip leaves unused, so the average settles on its refill rate.
package pace

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// FirstWindow is the size of EC2's default request bucket.
	FirstWindow = 5
	// maxWindow bounds the tokens that age if the cloud then throttles: at EC2's
	// default of two launches a second, they are all used in about two minutes.
	maxWindow = 256

	minRate = 0.5
	maxRate = 1000
	// cut is the factor on the rate at a throttle. Each accepted launch then raises
	// it by creep more than the one before did, so that a lifted limit is found soon,
	// but never to more than maxRaise above a rate that the cloud has accepted.
	cut      = 0.7
	creep    = 0.012
	maxRaise = 0.5

	// recent is how far back the first estimate of the rate looks.
	recent = 2 * time.Second
)

// Pacer is the pace of one account, shared by its lanes.
type Pacer struct {
	mu       sync.Mutex
	window   int
	inFlight int
	limiter  *rate.Limiter
	waiters  []*waiter
	timer    *time.Timer

	// Slots are numbered. These are the newest slots at the time of the last cut,
	// and of the last time that the window made someone wait, and the last slot that
	// had to wait for the rate.
	granted, cutAt, windowFullAt, rateFullAt uint64

	streak   int
	accepted []time.Time
}

// New returns a pacer that knows nothing yet.
func New() *Pacer {
	return &Pacer{window: FirstWindow, limiter: rate.NewLimiter(rate.Inf, FirstWindow)}
}

// Lane is one fleet's use of a pacer. A lane with nothing in flight is never held
// by the window, so that one fleet's hung calls cannot stop another's.
type Lane struct {
	pacer    *Pacer
	inFlight int
}

// Lane returns a new lane.
func (p *Pacer) Lane() *Lane { return &Lane{pacer: p} }

type waiter struct {
	lane   *Lane
	repeat bool
	slot   chan *Slot
}

// TryAcquire returns a slot if one is free and nobody waits, or else nil.
func (l *Lane) TryAcquire() *Slot {
	p := l.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters) > 0 || !p.windowAdmits(l) || !p.rateAdmits() {
		return nil
	}
	return p.grant(l)
}

// Acquire waits for a slot, first come first served. Lanes that each wait for one
// slot at a time therefore take turns. A repeat goes before all new launches,
// since its token is already ageing.
func (l *Lane) Acquire(ctx context.Context, repeat bool) (*Slot, error) {
	p := l.pacer
	w := &waiter{lane: l, repeat: repeat, slot: make(chan *Slot, 1)}
	p.mu.Lock()
	at := slices.IndexFunc(p.waiters, func(other *waiter) bool { return repeat && !other.repeat })
	if at < 0 {
		at = len(p.waiters)
	}
	p.waiters = slices.Insert(p.waiters, at, w)
	p.serve()
	p.mu.Unlock()

	select {
	case slot := <-w.slot:
		return slot, nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
	p.serve()
	p.mu.Unlock()
	select {
	case slot := <-w.slot:
		slot.Release()
	default:
	}
	return nil, ctx.Err()
}

func (p *Pacer) windowAdmits(l *Lane) bool {
	if p.inFlight < p.window {
		return true
	}
	p.windowFullAt = p.granted
	return l.inFlight == 0
}

func (p *Pacer) rateAdmits() bool {
	if p.limiter.Allow() {
		return true
	}
	p.rateFullAt = p.granted + 1
	return false
}

func (p *Pacer) grant(l *Lane) *Slot {
	p.granted++
	p.inFlight++
	l.inFlight++
	return &Slot{lane: l, number: p.granted, at: time.Now(), limit: p.limiter.Limit()}
}

// serve hands out what is free, and comes back when the rate allows more.
func (p *Pacer) serve() {
	if p.timer != nil {
		p.timer.Stop()
	}
	for {
		next := slices.IndexFunc(p.waiters, func(w *waiter) bool { return p.windowAdmits(w.lane) })
		if next < 0 {
			return
		}
		if !p.rateAdmits() {
			wait := (1 - p.limiter.Tokens()) / float64(p.limiter.Limit())
			p.timer = time.AfterFunc(time.Duration(wait*float64(time.Second))+time.Millisecond, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.serve()
			})
			return
		}
		w := p.waiters[next]
		p.waiters = slices.Delete(p.waiters, next, next+1)
		w.slot <- p.grant(w.lane)
	}
}
