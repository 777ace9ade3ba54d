// Package share divides limits on runners fairly among fleets.
//
// Runners for tasks are handed out first and spares second, each in equal steps
// to every fleet that still wants more, until its wish or one of its limits is
// reached. A fleet above its share loses nothing; it just launches no more.
package share

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// Unlimited is the share and the room of a fleet under no limit.
const Unlimited = math.MaxInt32

// Limit caps the runners of its members together.
type Limit struct {
	Name    string
	Max     int
	Members []*Member
}

// Claim is what a fleet has and wants, in runners.
type Claim struct {
	// Held counts live runners and launches under way.
	Held int
	// Needed is what its tasks call for, and Wanted adds its spares.
	Needed, Wanted int
}

// Grant is what a fleet may have.
type Grant struct {
	// Share is its fair part, and Room is what is free of it now.
	Share, Room int
	// Limit names the fullest of its limits.
	Limit string
	// Undecided is set while a fleet under one of its limits has made no claim yet.
	Undecided bool
}

// Pool holds the limits of one manager. Its zero value has none.
type Pool struct {
	mu       sync.Mutex
	limits   []*Limit
	members  []*Member
	launches uint64
}

// Member is one fleet.
type Member struct {
	pool       *Pool
	wake       func()
	limits     []*Limit
	claim      Claim
	known      bool
	share      int
	lastLaunch uint64
}

// Member returns a new member. Its wake, which must not block, is called when it
// may have got more room or lost some of its share.
func (p *Pool) Member(wake func()) *Member { return &Member{pool: p, wake: wake} }

// SetLimits replaces the limits.
func (p *Pool) SetLimits(limits []*Limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		m.limits = nil
		m.wake()
	}
	p.limits, p.members = limits, nil
	for _, l := range limits {
		for _, m := range l.Members {
			if m.limits == nil {
				p.members = append(p.members, m)
			}
			m.limits = append(m.limits, l)
		}
	}
	p.divide(nil, true)
}

// Claim records what the fleet has and wants, and returns what it may have.
func (m *Member) Claim(c Claim) Grant {
	p := m.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	first, changed := !m.known, c != m.claim
	m.claim, m.known = c, true
	if len(m.limits) == 0 {
		return Grant{Share: Unlimited, Room: Unlimited}
	}
	if first || changed {
		p.divide(m, first)
	}
	room, name := m.room()
	return Grant{Share: m.share, Room: room, Limit: name, Undecided: slices.ContainsFunc(m.limits, (*Limit).undecided)}
}

// Forget withdraws the fleet's claim. Until it makes another it may hold anything,
// so nothing is free under its limits.
func (m *Member) Forget() {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.known = false
}

// Guess says how much a fleet that cannot be counted seems to hold. It is used only
// once another fleet has lost patience.
func (m *Member) Guess(held int) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.claim = Claim{Held: held}
}

// LosePatience takes the guesses of the fleets that share a limit with m as claims.
func (m *Member) LosePatience() {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	for _, l := range m.limits {
		for _, other := range l.Members {
			other.known = true
		}
	}
	m.pool.divide(nil, true)
}

func (l *Limit) undecided() bool {
	return slices.ContainsFunc(l.Members, func(m *Member) bool { return !m.known })
}

// Take reserves room for one launch, if there still is any.
func (m *Member) Take() bool {
	p := m.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if room, _ := m.room(); room == 0 {
		return false
	}
	p.launches++
	m.lastLaunch = p.launches
	m.claim.Held++
	return true
}

func (m *Member) room() (room int, fullest string) {
	room = Unlimited
	for _, l := range m.limits {
		free := l.Max
		for _, other := range l.Members {
			free -= other.claim.Held
		}
		if l.undecided() {
			free = 0
		}
		if free < room {
			room, fullest = free, l.Name
		}
	}
	return max(room, 0), fullest
}

// divide works out every share, and wakes the members that should look again: all
// of them after a first claim.
func (p *Pool) divide(asking *Member, first bool) {
	left := make(map[*Limit]int, len(p.limits))
	for _, l := range p.limits {
		left[l] = l.Max
	}
	for _, m := range p.members {
		m.share = 0
	}
	order := slices.Clone(p.members)
	// An odd runner for a task goes to whoever has waited longest. An odd spare
	// stays where it is, or it would be retired and launched again for ever.
	slices.SortStableFunc(order, func(a, b *Member) int { return cmp.Compare(a.lastLaunch, b.lastLaunch) })
	fill(order, left, func(c Claim) int { return c.Needed })
	slices.SortStableFunc(order, func(a, b *Member) int {
		return cmp.Compare(b.claim.Held-b.share, a.claim.Held-a.share)
	})
	fill(order, left, func(c Claim) int { return c.Wanted })

	for _, m := range p.members {
		if m != asking && (first || m.claim.Held < m.claim.Wanted || m.share < m.claim.Held) {
			m.wake()
		}
	}
}

func fill(order []*Member, left map[*Limit]int, goal func(Claim) int) {
	hungry := slices.Clone(order)
	free := func(m *Member) int {
		n := goal(m.claim) - m.share
		for _, l := range m.limits {
			n = min(n, left[l])
		}
		return n
	}
	for {
		hungry = slices.DeleteFunc(hungry, func(m *Member) bool { return free(m) <= 0 })
		if len(hungry) == 0 {
			return
		}
		step := Unlimited
		for _, n := range left {
			if n > 0 {
				step = min(step, max(1, n/len(hungry)))
			}
		}
		for _, m := range hungry {
			n := min(step, free(m))
			m.share += n
			for _, l := range m.limits {
				left[l] -= n
			}
		}
	}
}
