package fleet

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
	"github.com/superplanehq/fleet-manager/fleet/internal/share"
	"github.com/superplanehq/fleet-manager/provider"
)

const (
	// The loop turns at least this often, so that what depends on time alone is seen.
	busyTick  = time.Second
	quietTick = 5 * time.Second
	// settleFor is how long launches in flight get once Run's context has ended.
	settleFor = 5 * time.Second
	// readsPerPass ends a single pass over a fleet that never stops changing.
	readsPerPass = 200

	// uncountedPatience is how long a shared limit waits for a fleet's first count.
	uncountedPatience = 2 * time.Minute

	defaultIdleTimeout  = time.Minute
	defaultRolloutBatch = 5
)

// A keeper keeps one fleet. Its loop owns the state: workers make the calls, and
// hand their results back as functions for the loop to run. The loop makes no call
// itself, so mu, which lets others read the state or leave a request, is only ever
// held briefly.
type keeper struct {
	id     string
	opts   Options
	server Server
	calls  *callLog
	bus    *bus
	member *share.Member

	inbox chan func()
	alarm chan struct{}

	mu   sync.Mutex
	spec Spec
	info provider.Info
	lane *pace.Lane
	// leaving is set once the fleet, or this location of it, has left the config.
	leaving bool
	seq     uint64
	view    view
	last    decision
	grant   share.Grant

	watches  [watchCount]watch
	launches launchState
	traffic  traffic
	requests requests
	rollout  rolloutState
	ledger   ledger
	outbox   []Event
	run      *run
}

// A run is one call of keep.
type run struct {
	// reads ends when the caller's context does, and writes a little later.
	reads, writes context.Context
	workers       errgroup.Group
	working       int
	began, turned time.Time

	// once marks a single pass, which may start only so many reads and launches.
	once                    bool
	readsLeft, launchesLeft int
	errs                    []error
}

// fail keeps an error for a single pass to return.
func (r *run) fail(err error) {
	if r.once {
		r.errs = append(r.errs, err)
	}
}

func newKeeper(m *Manager, spec Spec, lane *pace.Lane) *keeper {
	k := &keeper{
		id: spec.ID, opts: m.opts, bus: m.bus, calls: &callLog{},
		inbox: make(chan func(), 64), alarm: make(chan struct{}, 1),
		spec: spec, info: provider.Describe(spec.Provider), lane: lane,
		view: view{byID: map[string]*runner{}},
	}
	k.server = meteredServer{m.opts.Server, k.calls, m.opts.RequestTimeout}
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

// spawn runs work on a goroutine of its own, and what it returns in the loop.
func (k *keeper) spawn(work func() (apply func())) {
	r := k.run
	r.working++
	r.workers.Go(func() error {
		apply := work()
		k.inbox <- func() {
			r.working--
			apply()
		}
		return nil
	})
}

// keep runs the loop until ctx ends, a single pass is over, or a leaving fleet is
// empty. It returns once every worker has.
func (k *keeper) keep(ctx context.Context, once bool) error {
	reads, stopReads := context.WithCancel(ctx)
	defer stopReads()
	writes, stopWrites := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWrites()
	r := &run{reads: reads, writes: writes, began: time.Now(), turned: time.Now(), once: once, readsLeft: readsPerPass, launchesLeft: -1}
	k.change(func() { k.begin(r) })

	timer := time.NewTimer(0)
	defer timer.Stop()
	for over := false; !over; {
		select {
		case <-reads.Done():
			over = true
		case apply := <-k.inbox:
			over = k.turn(apply, timer)
		case <-k.alarm:
			over = k.turn(nil, timer)
		case <-timer.C:
			over = k.turn(nil, timer)
		}
	}

	stopReads()
	defer time.AfterFunc(settleFor, stopWrites).Stop()
	for k.turn(nil, timer); r.working > 0; {
		k.turn(<-k.inbox, timer)
	}
	_ = r.workers.Wait() // workers report through the inbox
	k.change(k.end)
	return errors.Join(r.errs...)
}

// begin distrusts whatever an earlier run saw of the present.
func (k *keeper) begin(r *run) {
	k.run = r
	v := &k.view
	v.rowRead, v.counts, v.earlier, v.tasks, v.runnersTried = moment{}, countReading{}, countReading{}, taskReading{}, false
	k.watches, k.grant = [watchCount]watch{}, share.Grant{}
	k.want(rowWatch, countsWatch, runnersWatch, machinesWatch)
	k.ledger.accruedAt = r.began
	k.ledger.caughtUp = k.ledger.caughtUp && r.once // another leader may have come and gone
	if k.traffic.lastTaskAt.IsZero() {
		k.traffic.lastTaskAt = r.began
	}
}

func (k *keeper) end() {
	if !k.run.once {
		k.requests.failAll(errStopped)
		for _, r := range k.view.runners {
			r.launch.prove(Proof{}, errStopped)
		}
	}
	held := k.view.counts.live() + k.view.local()
	if !k.view.counts.began.happened() {
		held = len(k.view.runners)
	}
	k.member.Claim(share.Claim{Held: held})
	k.run = nil
}

// turn takes in all that has arrived, decides once, and reports whether the run is over.
func (k *keeper) turn(apply func(), timer *time.Timer) (over bool) {
	k.mu.Lock()
	if apply != nil {
		apply()
	}
	for range len(k.inbox) {
		(<-k.inbox)()
	}
	next, over := k.step(time.Now())
	events := k.outbox
	k.outbox = nil
	k.mu.Unlock()

	timer.Reset(time.Until(next))
	for _, e := range events {
		k.bus.publish(e)
	}
	return over
}

func (k *keeper) step(now time.Time) (next time.Time, over bool) {
	r := k.run
	r.turned = now
	k.tidy(now)
	if r.reads.Err() != nil {
		k.settle(now)
		return now.Add(settleFor), true
	}

	k.refuseRequests()
	d := k.decide(now)
	k.last = d
	for _, a := range d.actions {
		k.dispatch(a)
	}
	k.launch(d, now)
	k.followRollout(d)
	k.answerReplacements()
	k.diagnose(now)

	next = now.Add(quietTick)
	if d.unsettled || d.short > 0 || d.replacing > 0 || k.view.counts.IdleRunners > k.ledger.warm {
		next = now.Add(busyTick)
	}
	due := k.startReads(d, now)
	if !due.IsZero() && due.Before(next) {
		next = due
	}
	if r.once {
		return next, r.working == 0 && !k.grant.Undecided && (due.IsZero() || due.Sub(now) > countsGap)
	}
	return next, k.emptied()
}

// decide asks the pure decision, and asks again if a shared limit is in the way.
func (k *keeper) decide(now time.Time) decision {
	v := &k.view
	t := k.terms(now)
	d := decide(t, v, now)
	if !v.counts.began.happened() {
		// A fleet that cannot be counted holds up those that share a limit with it only
		// for a while. Its machines then stand in for its runners.
		if errors.Is(k.watches[countsWatch].err, adminapi.ErrFleetNotFound) || now.Sub(k.run.began) >= uncountedPatience {
			k.member.Claim(share.Claim{Held: len(v.runners)})
		}
	} else {
		k.grant = k.member.Claim(d.claim)
		if k.grant.Share < d.claim.Wanted || k.grant.Room < d.short {
			t.room = k.grant.Room
			if k.grant.Share < d.claim.Wanted {
				t.ceiling = min(t.ceiling, k.grant.Share)
			}
			d = decide(t, v, now)
		}
	}
	switch {
	case d.capped == 0:
		v.cappedSince = time.Time{}
	case v.cappedSince.IsZero():
		v.cappedSince = now
	}
	return d
}

func (k *keeper) terms(now time.Time) terms {
	p := k.spec.Policy
	k.ledger.warm, k.ledger.limit = capacities(p, &k.traffic, now)
	return terms{
		warm:        k.ledger.warm,
		ceiling:     cmp.Or(k.ledger.limit, unlimited),
		room:        unlimited,
		idleTimeout: cmp.Or(p.IdleTimeout, defaultIdleTimeout),
		bootTimeout: cmp.Or(p.BootTimeout, tokenLife),
		allowance:   k.allowance(now),
		canaries:    k.canariesDue(),
		build:       k.build(),
		rolling:     p.Rollout == RolloutRolling && k.view.rowRead.happened(),
		proven:      k.rollout.proven == k.build(),
		batch:       cmp.Or(p.RolloutBatchSize, defaultRolloutBatch),
		troubled:    k.launches.refusals.closed() || k.launches.boots.failures > 0,
		disabled:    k.disabled(),
		leaving:     k.leaving,
		countsStale: k.watches[countsWatch].err != nil,
	}
}

// build is what a runner launched now would be made of.
func (k *keeper) build() build { return build{k.view.row.RunnerVersion, k.info.Image} }

func (k *keeper) disabled() bool { return k.view.rowRead.happened() && !k.view.row.Enabled }

// settle is the step of a run that is ending. It starts nothing but the end of
// records that would otherwise be left without a machine.
func (k *keeper) settle(now time.Time) {
	k.launch(decision{}, now)
	if k.run.writes.Err() != nil {
		return
	}
	for _, a := range decide(k.terms(now), &k.view, now).actions {
		if a.reason == ReasonLaunchFailed && a.kind == actEnd {
			k.dispatch(a)
		}
	}
}

// emptied reports whether a leaving fleet has nothing left to clean up.
func (k *keeper) emptied() bool {
	v := &k.view
	if !k.leaving || v.launching > 0 || !v.machinesRead.happened() || v.machinesRead.at.Sub(k.launches.lastEnded) < goneAfter {
		return false
	}
	for _, r := range v.runners {
		if !r.all((*machine).finished) || r.doing != noAction || r.doomed != "" && r.live() || r.owesReport && !r.live() && !v.reportsUnwanted {
			return false
		}
	}
	return true
}
