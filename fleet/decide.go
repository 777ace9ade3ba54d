package fleet

import (
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet/internal/share"
)

const unlimited = share.Unlimited

// terms is the policy in force at one moment.
type terms struct {
	warm int
	// ceiling caps the fleet's runners, and room its new launches. Either may be
	// unlimited.
	ceiling, room            int
	idleTimeout, bootTimeout time.Duration
	// allowance is how many launches may start now, however many are wanted.
	allowance int
	// canaries counts those that were asked for and not yet launched.
	canaries int

	build build
	// rolling replaces idle runners of another build, batch at a time once the
	// build is proven.
	rolling, proven bool
	batch           int
	// troubled is set while launches or boots fail.
	troubled bool

	disabled bool
	// leaving is set for a fleet, or a former location of one, that is only being
	// cleaned up.
	leaving bool
	// countsStale is set while the counts cannot be read.
	countsStale bool
}

type actionKind int

const (
	noAction actionKind = iota
	// actInspect reads a runner's record.
	actInspect
	// actEnd ends a runner's record, if it is still in the state that was seen.
	actEnd
	// actDelete deletes a machine.
	actDelete
	// actAutopsy reads the console of a failed boot and reports it.
	actAutopsy
	// actReportLost names the task that died with a machine.
	actReportLost
	// actReportDeleted tells the server that a runner's machine has gone.
	actReportDeleted
)

// An action is one thing to do for one runner, and why.
type action struct {
	kind    actionKind
	runner  *runner
	machine *machine
	reason  Reason
}

// A decision is what to do now, and the sums behind it.
type decision struct {
	actions []action
	// canaries and launches are how many runners to launch, for each purpose.
	canaries, launches int
	// forTasks is how many of the launches are for tasks that wait; the rest are
	// for spareReason.
	forTasks    int
	spareReason Reason

	// short is how many runners are missing, and capped how many of them the ceiling
	// or a shared limit keeps out. unserved counts the tasks among the latter.
	short, capped, unserved int
	// usableIdle counts the idle runners that could take a task, and outdated the
	// spares of another build.
	usableIdle, outdated int
	// replacing counts the idle runners that are to be replaced.
	replacing int
	claim     share.Claim

	// The reads that would let more be decided.
	wantRow, wantCounts, wantTasks, wantMachines bool
	// unsettled is set while a machine is booting or going, so that listings are
	// worth making more often.
	unsettled bool
}

// A decider is the scratch space of one call to decide.
type decider struct {
	terms
	decision
	v   *view
	now time.Time
	// free is how many more actions each lane takes.
	free [laneCount]int

	// uselessPending and uselessIdle are in the counts, but will take no task.
	uselessPending, uselessIdle int
	// spares are our usable idle runners, and orphans the pending records without a
	// machine that may be ended.
	spares, orphans []*runner
	// idleSeen counts all usable idle runners in the view.
	idleSeen int
}

// decide turns the policy, the view and the time into actions. It changes nothing
// and calls nothing.
func decide(t terms, v *view, now time.Time) decision {
	d := decider{terms: t, v: v, now: now}
	for id := range v.lanes {
		d.free[id] = v.lanes[id].free(laneID(id).width(v.conditional), now)
	}
	// What has failed comes last, and in turns, so that a few hopeless cases cannot
	// use a slowed lane up.
	var failed []*runner
	for _, r := range v.runners {
		if r.retryAt().IsZero() {
			d.consider(r)
		} else {
			failed = append(failed, r)
		}
	}
	slices.SortFunc(failed, func(a, b *runner) int { return a.retryAt().Compare(b.retryAt()) })
	for _, r := range failed {
		d.consider(r)
	}
	if v.counts.began.happened() {
		d.scaleUp()
		d.scaleDown()
	}
	return d.decision
}

func (d *decider) consider(r *runner) {
	switch {
	case r.beingLaunched():
		// The provider may still be clearing a failed attempt away.
		d.unsettled = true
		if r.absent {
			d.inspect(r)
		}
	case r.state == adminapi.RunnerTerminated:
		d.cleanUp(r)
	case r.unknown:
		d.considerStranger(r)
	case r.absent || r.state == "":
		if d.v.runnersTried && !d.v.forgettable(r) {
			d.inspect(r)
		}
	default:
		d.considerLive(r)
	}
}

// do adds an action on a record, unless it has to wait.
func (d *decider) do(kind actionKind, r *runner, reason Reason) {
	if kind == actEnd && r.rehearsed {
		return
	}
	taken := func(a action) bool { return a.runner == r && a.machine == nil }
	if r.doing != noAction || !r.retry.ready(d.now) || d.free[kind.lane()] <= 0 || slices.ContainsFunc(d.actions, taken) {
		return
	}
	d.add(action{kind: kind, runner: r, reason: reason})
}

func (d *decider) inspect(r *runner) { d.do(actInspect, r, "") }

func (d *decider) add(a action) {
	if free := &d.free[a.kind.lane()]; *free > 0 {
		*free--
		d.actions = append(d.actions, a)
	}
}
