package fleet

import (
	"reflect"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
	"github.com/superplanehq/fleet-manager/fleet/internal/share"
	"github.com/superplanehq/fleet-manager/provider"
)

// A keeper keeps one fleet. Its loop owns the state: workers make the calls, and
// hand their results back as functions for the loop to run. The loop makes no call
// itself, so mu, which lets others read the state or leave a request, is only ever
// held briefly.
type keeper struct {
	id     string
	opts   Options
	server Server
	totals *totals
	bus    *bus
	member *share.Member
	turns  *turnstiles

	inbox chan func()
	alarm chan struct{}

	mu   sync.Mutex
	spec Spec
	info provider.Info
	lane *pace.Lane
	// leaving is set once the fleet, or this location of it, has left the config.
	leaving bool
	left    moment
	seq     uint64
	view    view
	last    decision
	grant   share.Grant
	// undecidedSince is since when the grant has waited for another fleet's count.
	undecidedSince time.Time

	watches  [watchCount]watch
	launches launchState
	traffic  traffic
	requests requests
	rollout  rolloutState
	ledger   ledger
	outbox   []Event
	run      *run
}

func newKeeper(m *Manager, spec Spec, lane *pace.Lane) *keeper {
	k := &keeper{
		id: spec.ID, opts: m.opts, bus: m.bus, turns: m.turns, totals: m.totalsOf(spec.ID),
		inbox: make(chan func(), 64), alarm: make(chan struct{}, 1),
		spec: spec, info: provider.Describe(spec.Provider), lane: lane,
		view: view{byID: map[string]*runner{}},
	}
	k.server = meteredServer{m.opts.Server, k.totals, m.opts.RequestTimeout}
	k.member = m.shares.Member(k.nudge)
	return k
}

// nudge makes the loop turn.
func (k *keeper) nudge() {
	select {
	case k.alarm <- struct{}{}:
	default:
	}
}

// change edits the state from outside the loop.
func (k *keeper) change(edit func()) {
	k.mu.Lock()
	edit()
	k.mu.Unlock()
	k.nudge()
}

// wake reads everything again now.
func (k *keeper) wake() {
	k.change(func() { k.want(rowWatch, countsWatch, runnersWatch, machinesWatch) })
}

// update takes a new spec whose provider sees the same machines as the old one.
func (k *keeper) update(spec Spec, lane *pace.Lane) {
	k.change(func() {
		replaced := !sameProvider(k.spec.Provider, spec.Provider)
		info := provider.Describe(spec.Provider)
		if info.Account != k.info.Account {
			k.lane = lane
		}
		k.spec, k.info, k.leaving = spec, info, false
		if replaced {
			k.startAfresh()
			k.restart(noticeWatch, machinesWatch)
		}
	})
}

func sameProvider(a, b provider.Provider) bool {
	return reflect.ValueOf(a).Comparable() && reflect.ValueOf(b).Comparable() && a == b
}

func (k *keeper) stamp() moment {
	k.seq++
	return moment{k.seq, time.Now()}
}

func (k *keeper) owner() provider.Owner {
	return provider.Owner{ManagerID: k.opts.ManagerID, FleetID: k.id}
}
