package placement

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
)

const (
	// memory is how long a refused offering is passed over.
	memory = 3 * time.Minute
	// A launch that begins when all offerings are passed over makes up to maxProbes
	// attempts: one always, and more at offerings left alone for probeGap.
	maxProbes = 3
	probeGap  = 2 * time.Second
)

// stock is what is known of each offering.
type stock struct {
	mu sync.Mutex
	// slots are in order of preference.
	slots []*slot
	// tick orders events that the clock cannot tell apart.
	tick uint64
}

type slot struct {
	Offering
	family string
	// tier is equal for offerings that differ only in zone.
	tier int
	// used and usedAt are the latest attempt or refusal.
	used   uint64
	usedAt time.Time
	// mark is shared by all the slots that one refusal reached.
	mark *mark
}

type mark struct {
	refusal
	tick    uint64
	expires time.Time
}

func (s *slot) marked() bool { return s.mark != nil && time.Now().Before(s.mark.expires) }

func newStock(o Options) *stock {
	zones, markets := o.Zones, []bool{false}
	if len(zones) == 0 {
		zones = []string{""}
	}
	if o.Spot {
		markets = []bool{true, false}
	}
	s, tier := &stock{}, 0
	for _, spot := range markets {
		for _, machineType := range o.Types {
			tier++
			family := ""
			if o.Family != nil {
				family = o.Family(machineType)
			}
			for _, zone := range zones {
				if offering := (Offering{zone, machineType, spot}); s.find(offering) == nil {
					s.slots = append(s.slots, &slot{Offering: offering, family: family, tier: tier})
				}
			}
		}
	}
	return s
}

func (s *stock) find(o Offering) *slot {
	for _, sl := range s.slots {
		if sl.Offering == o {
			return sl
		}
	}
	return nil
}

func (s *stock) touch(sl *slot) {
	s.tick++
	sl.used, sl.usedAt = s.tick, time.Now()
}

// reach returns the slots for which a refusal holds.
func (s *stock) reach(r refusal) []*slot {
	at := s.find(r.Offering)
	return slices.DeleteFunc(slices.Clone(s.slots), func(sl *slot) bool {
		return sl.Spot != r.Spot || r.scope == oneOffering && sl != at || r.scope == oneFamily && sl.family != at.family
	})
}

func (s *stock) remember(r refusal) {
	m := &mark{refusal: r, expires: time.Now().Add(memory)}
	for _, sl := range s.reach(r) {
		s.touch(sl)
		sl.mark = m
	}
	m.tick = s.tick
}

// search is one launch's way through the stock.
type search struct {
	*stock
	// open holds the slots that this launch may still try.
	open []*slot
	// probing says that every slot was marked when the launch began.
	probing  bool
	attempts int
	last     refusal
}

// turn is an attempt at a slot.
type turn struct {
	*slot
	began uint64
}

func (s *stock) begin(onDemand bool) *search {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(s.slots), func(sl *slot) bool { return onDemand && sl.Spot })
	return &search{stock: s, open: open, probing: !slices.ContainsFunc(open, func(sl *slot) bool { return !sl.marked() })}
}

// first returns the runner's pinned offering if it has one, and else the best.
// Going back after a throttle keeps the spread even, whichever calls were throttled.
func (s *search) first(p *pin) (turn, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.find(p.offering)
	if p.outcome >= unknown || p.outcome == throttled && slices.Contains(s.open, sl) && !sl.marked() {
		s.attempts++
		return turn{sl, s.tick}, true
	}
	return s.take(s.best(), true)
}

func (s *search) next() (turn, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(s.best(), false)
}

// best returns the longest unused zone of the best tier that has an unmarked one.
func (s *search) best() *slot {
	var best *slot
	for _, sl := range s.open {
		if !sl.marked() && (best == nil || sl.tier == best.tier && sl.used < best.used) {
			best = sl
		}
	}
	return best
}

// take starts an attempt at sl or, if that is nil, a probe where one is allowed.
func (s *search) take(sl *slot, must bool) (turn, bool) {
	if sl == nil {
		for _, candidate := range s.open {
			if sl == nil || candidate.used < sl.used {
				sl = candidate
			}
		}
		if sl == nil || !must && (!s.probing || s.attempts >= maxProbes || time.Since(sl.usedAt) < probeGap) {
			return turn{}, false
		}
	}
	s.attempts++
	s.touch(sl)
	return turn{sl, s.tick}, true
}

func (s *search) refused(r refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = r
	reached := s.reach(r)
	s.open = slices.DeleteFunc(s.open, func(sl *slot) bool { return slices.Contains(reached, sl) })
	if r.scope != everywhere {
		s.remember(r)
	}
}

func (s *search) succeeded(t turn, faults []refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A slow success says nothing against a refusal that came after it began.
	if m := t.mark; m != nil && m.tick <= t.began {
		m.expires = time.Time{}
	}
	// Only now is it certain that such a fault was peculiar to spot.
	for _, f := range faults {
		if f.scope == everywhere {
			s.remember(f)
		}
	}
}

// failure returns the refusal that best says why there is no machine: that of
// the on-demand market, which is the last resort, and there the one that an
// operator can do most about.
func (s *search) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	why := s.last
	for _, sl := range s.slots {
		if sl.marked() && weight(sl.mark.refusal) > weight(why) {
			why = sl.mark.refusal
		}
	}
	if len(s.slots) == 1 {
		return why.err
	}
	return fmt.Errorf("%w (every other choice was refused too, now or in the last %.0f minutes)", why.err, memory.Minutes())
}

func weight(r refusal) int {
	switch {
	case r.Spot:
		return 0
	case r.misconfigured():
		return 1
	case errors.Is(r.err, provider.ErrNoCapacity):
		return 2
	default:
		return 3
	}
}
