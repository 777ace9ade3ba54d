package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
	"github.com/superplanehq/fleet-manager/fleet/internal/share"
)

var (
	// ErrUnknownFleet means that the manager keeps no fleet with that id.
	ErrUnknownFleet = errors.New("the manager keeps no such fleet")
	// ErrCanaryFailed means that a canary could not be launched, or never registered.
	ErrCanaryFailed = errors.New("the canary failed")
)

// Manager keeps many fleets, each on its own, so that one that fails holds up no
// other. Its methods are safe for concurrent use.
type Manager struct {
	opts   Options
	bus    *bus
	shares share.Pool
	turns  *turnstiles

	mu sync.Mutex
	// keepers has one for each fleet, and one for each place that a fleet has left
	// and that is not clean yet.
	keepers []*keeper
	pacers  map[account]*pace.Pacer
	session *session
}

// A session is one call of Run or RunOnce.
type session struct {
	ctx     context.Context
	once    bool
	group   errgroup.Group
	closing bool
	errs    []error
}

// NewManager returns a manager with no fleets. It makes no call.
func NewManager(opts Options) (*Manager, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Manager{
		opts:   opts,
		bus:    &bus{managerID: opts.ManagerID, log: opts.Logger, subscribers: map[*subscriber]struct{}{}},
		turns:  newTurnstiles(),
		pacers: map[account]*pace.Pacer{},
	}, nil
}

// Run keeps the fleets until ctx ends. It then gives launches in flight a few
// seconds, and returns nil once all that it started has ended. Machines are left
// running. No failure of the server or a provider ends it; see Status. It may be
// called again after it has returned, as when leadership comes back.
func (m *Manager) Run(ctx context.Context) error { return m.run(ctx, false) }

// RunOnce makes one pass: it reads every fleet, does what is due, and returns when
// that is done, with the errors that it met. Repairs that rest on two observations
// take several passes on the same Manager.
func (m *Manager) RunOnce(ctx context.Context) error { return m.run(ctx, true) }

func (m *Manager) run(ctx context.Context, once bool) error {
	s := &session{ctx: ctx, once: once}
	m.mu.Lock()
	if m.session != nil {
		m.mu.Unlock()
		return errors.New("the manager is already running: call Run or RunOnce only after the last call has returned")
	}
	m.session = s
	for _, k := range m.keepers {
		k.member.Forget()
	}
	for _, k := range m.keepers {
		m.start(k)
	}
	m.mu.Unlock()

	if !once {
		<-ctx.Done()
	}
	m.mu.Lock()
	s.closing = true
	m.mu.Unlock()
	_ = s.group.Wait() // errors are gathered in s.errs, since no fleet may stop another

	m.mu.Lock()
	defer m.mu.Unlock()
	m.session = nil
	if !once {
		return nil
	}
	return errors.Join(append(s.errs, ctx.Err())...)
}

// start runs a keeper if the manager is running. The caller holds m.mu.
func (m *Manager) start(k *keeper) {
	s := m.session
	if s == nil || s.closing {
		k.member.Claim(share.Claim{}) // or a pass under way would wait for its claim
		return
	}
	s.group.Go(func() error {
		for again := true; again; {
			err := k.keep(s.ctx, s.once)
			m.mu.Lock()
			s.errs = append(s.errs, err)
			// A fleet may have come back just as its keeper finished cleaning up.
			again = !m.forgetIfEmpty(k) && !s.once && s.ctx.Err() == nil
			m.mu.Unlock()
		}
		return nil
	})
}

func (m *Manager) forgetIfEmpty(k *keeper) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.emptied() {
		return false
	}
	k.requests.failAll(errRemoved)
	m.keepers = slices.DeleteFunc(m.keepers, func(other *keeper) bool { return other == k })
	return true
}

// Wake makes every fleet read the server and its provider now. A server that embeds
// the manager calls it when it queues a task, and saves the poll's delay.
func (m *Manager) Wake() {
	for _, k := range m.all() {
		k.wake()
	}
}

// Status returns a snapshot. It makes no call.
func (m *Manager) Status() Status {
	m.mu.Lock()
	s := Status{ManagerID: m.opts.ManagerID, Running: m.session != nil, DryRun: m.opts.DryRun, Fleets: []FleetStatus{}}
	m.mu.Unlock()
	for _, k := range m.all() {
		if n := len(s.Fleets); n == 0 || s.Fleets[n-1].ID != k.id {
			s.Fleets = append(s.Fleets, k.status())
		}
	}
	return s
}

// Runners returns a fleet's live runners, and the machines that have outlived
// theirs, as last seen. It returns nothing for an unknown fleet.
func (m *Manager) Runners(fleetID string) []RunnerStatus {
	if k, err := m.keeper(fleetID); err == nil {
		return k.runners()
	}
	return nil
}

// RecentEvents returns up to 200 of a fleet's last events, oldest first. Failures
// are kept longer than routine events.
func (m *Manager) RecentEvents(fleetID string) []Event {
	if k, err := m.keeper(fleetID); err == nil {
		return k.recentEvents()
	}
	return nil
}

// Subscribe returns a channel of all later events, which is closed when ctx ends.
// When its buffer is full, events are dropped and counted in Event.Missed.
func (m *Manager) Subscribe(ctx context.Context, buffer int) <-chan Event {
	return m.bus.subscribe(ctx, buffer)
}

// Publish logs and delivers an event of the caller's, filling in a missing ID and
// Time. One that names a fleet joins that fleet's recent events.
func (m *Manager) Publish(e Event) {
	e = m.bus.complete(e)
	if k, err := m.keeper(e.FleetID); err == nil {
		k.change(func() { k.remember(e) })
	}
	m.bus.publish(e)
}

// Prove launches one canary of the fleet's present version and image, even with no
// demand, and returns when it has registered. If it cannot, the error wraps
// ErrCanaryFailed. At the ceiling an idle runner is retired first, or the canary
// waits; its boot timeout starts at its launch. The canary is an ordinary runner:
// it may take a task, and is retired as any surplus is. Prove needs Run to be at
// work, and fails for a paused or disabled fleet.
func (m *Manager) Prove(ctx context.Context, fleetID string) (Proof, error) {
	k, err := m.keeper(fleetID)
	if err != nil {
		return Proof{}, err
	}
	return k.prove(ctx)
}

// ReplaceIdle replaces, in batches, this manager's runners that are idle now, and
// returns when each has been retired or has taken a task. Old runners stay for as
// long as new ones fail, so give ctx a deadline. Like Prove, it needs Run.
func (m *Manager) ReplaceIdle(ctx context.Context, fleetID string) error {
	k, err := m.keeper(fleetID)
	if err != nil {
		return err
	}
	return k.replaceIdle(ctx)
}

// all returns the keepers by id, a fleet's present one first.
func (m *Manager) all() []*keeper {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.keepers)
}

func (m *Manager) keeper(fleetID string) (*keeper, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, found := slices.BinarySearchFunc(m.keepers, fleetID, func(k *keeper, id string) int { return cmp.Compare(k.id, id) })
	if !found {
		return nil, fmt.Errorf("%w: %q", ErrUnknownFleet, fleetID)
	}
	return m.keepers[i], nil
}
