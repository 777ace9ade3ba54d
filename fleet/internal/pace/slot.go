package pace

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// Slot is leave to make one create call. The first of its methods to be called
// frees it.
type Slot struct {
	lane   *Lane
	number uint64
	at     time.Time
	// limit is the rate at which it was granted, and so all that its outcome speaks of.
	limit rate.Limit
	freed bool
}

// Accepted frees the slot and speeds up, if the pace held anything back meanwhile.
// A trickle of launches proves nothing about a burst.
func (s *Slot) Accepted() { s.free((*Pacer).raise) }

// Throttled frees the slot and slows down. It slows down even after Accepted,
// since a cloud can throttle inside an operation.
func (s *Slot) Throttled() {
	p := s.lane.pacer
	p.mu.Lock()
	p.lower(s)
	p.mu.Unlock()
	s.Release()
}

// Release frees the slot and learns nothing.
func (s *Slot) Release() { s.free(func(*Pacer, *Slot) {}) }

func (s *Slot) free(learn func(*Pacer, *Slot)) {
	p := s.lane.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.freed {
		return
	}
	s.freed = true
	p.inFlight--
	s.lane.inFlight--
	learn(p, s)
	p.serve()
}

func (p *Pacer) raise(s *Slot) {
	p.accepted = append(p.sentSince(s.at.Add(-recent)), s.at)
	if s.number <= p.cutAt {
		return
	}
	if p.windowFullAt >= s.number {
		p.window = min(p.window+1, maxWindow)
	}
	if limit := p.limiter.Limit(); limit != rate.Inf && p.rateFullAt >= s.number {
		p.streak++
		raise := rate.Limit(1 + min(creep*float64(p.streak), maxRaise))
		limit = max(limit, min(limit*raise, s.limit*(1+maxRaise)))
		if limit > maxRate {
			limit = rate.Inf
		}
		p.limiter.SetLimit(limit)
	}
}

func (p *Pacer) lower(s *Slot) {
	if s.number <= p.cutAt {
		return // sent at a pace that has already been cut
	}
	p.cutAt, p.streak = p.granted, 0
	p.window = max(FirstWindow, p.window/2)

	limit := s.limit
	if limit == rate.Inf {
		// Erring high is cheap: the next throttle corrects it, and the bucket stays
		// empty meanwhile, so no launch is lost.
		limit = rate.Limit(max(FirstWindow, len(p.sentSince(s.at.Add(-recent)))))
	}
	p.limiter = rate.NewLimiter(max(limit*cut, minRate), FirstWindow)
	p.limiter.AllowN(time.Now(), FirstWindow) // the cloud's bucket is empty, so ours is too
}

func (p *Pacer) sentSince(since time.Time) []time.Time {
	p.accepted = slices.DeleteFunc(p.accepted, since.After)
	return p.accepted
}
