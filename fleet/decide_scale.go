package fleet

import (
	"time"

	"github.com/superplanehq/fleet-manager/fleet/internal/share"
)

const (
	// calmFor is how long a read that found no waiting task may be relied on. It is
	// renewed at half that age.
	calmFor = 2 * time.Second
	// waitingRecheck spaces the reads while a task is known to wait.
	waitingRecheck = 5 * time.Second
)

// scaleUp works out the launches: pending plus idle should equal queued plus warm,
// within the ceiling. It needs only the counts; the view of runners can only show
// that some of those counted are of no use.
func (d *decider) scaleUp() {
	c, local := d.v.counts, d.v.local()
	uselessIdle := min(d.uselessIdle, c.IdleRunners)
	useless := uselessIdle + min(d.uselessPending, c.PendingRunners)
	supply := c.PendingRunners + c.IdleRunners + local - useless
	held := c.live() + local
	d.usableIdle = c.IdleRunners - uselessIdle
	for _, r := range d.spares {
		if !r.builtAs(d.build) {
			d.outdated++
		}
		if d.toReplace(r) {
			d.replacing++
		}
	}
	d.claim = share.Claim{Held: held}
	if d.disabled || d.leaving {
		return
	}

	// Replacements are launched before the old runners go, where there is room.
	wanted := c.RunnableTasks + d.warm
	surge := min(d.replacing, d.batchSize())
	d.spareReason = ReasonWarmCapacity
	switch {
	case surge > 0 && !d.proven:
		d.spareReason = ReasonCanary
	case surge > 0:
		d.spareReason = ReasonOutdated
	}
	canaries := d.terms.canaries
	d.short = max(canaries, wanted+surge-supply)
	room := max(0, min(d.room, d.ceiling-held))
	d.capped = max(0, d.short-room)
	d.unserved = max(0, c.RunnableTasks-supply-room)

	start := min(d.short, room, d.allowance)
	if d.countsStale {
		start = 0
	}
	d.decision.canaries = min(canaries, start)
	d.launches = start - d.decision.canaries
	d.forTasks = max(0, min(d.launches, c.RunnableTasks-supply))

	// A fleet that cannot launch claims no more than it holds.
	most := min(d.ceiling, held+min(d.short, d.allowance))
	d.claim.Needed = min(most, c.BusyRunners+useless+c.RunnableTasks+canaries)
	d.claim.Wanted = min(most, c.BusyRunners+useless+wanted+surge+canaries)

	if d.capped > 0 && !d.v.cappedSince.IsZero() && d.now.Sub(d.v.cappedSince) >= orphanPatience {
		for _, r := range d.orphans[:max(0, min(len(d.orphans), d.capped-d.endedSince(c)))] {
			d.do(actEnd, r, ReasonOrphanedRecord)
		}
	}
}

func (d *decider) toReplace(r *runner) bool {
	return r.stale || d.rolling && !r.builtAs(d.build)
}

func (d *decider) batchSize() int {
	if d.proven {
		return d.batch
	}
	return 1
}

// endedSince counts the records that may have ended since a reading began.
func (d *decider) endedSince(c countReading) int {
	return d.v.ended - c.ended + d.v.lanes[endLane].inFlight
}

// keep is how many idle runners should stay, by one reading.
func (d *decider) keep(c countReading) int {
	if d.leaving {
		return 0
	}
	return max(0, min(d.warm, d.ceiling-c.BusyRunners))
}

// surplus is how many idle runners could go, by one reading. Booting runners do
// not count: a runner that is ready is never given up for one that is not.
func (d *decider) surplus(c countReading) int {
	if !c.began.happened() || c.RunnableTasks > 0 {
		return 0
	}
	return c.IdleRunners - d.uselessIdle - d.endedSince(c) - d.keep(c)
}

// makeRoom is how many idle runners must go before a canary or the next batch of
// replacements fits under the ceiling.
func (d *decider) makeRoom() int {
	c := d.v.counts
	if d.capped < d.short || d.allowance == 0 || c.RunnableTasks > 0 || d.endedSince(c) > 0 {
		return 0
	}
	if d.terms.canaries > 0 {
		return 1
	}
	if d.troubled || d.v.launching+d.v.local()+c.PendingRunners-d.uselessPending > 0 {
		return 0
	}
	return min(d.capped, d.replacing, d.batchSize())
}

// scaleDown retires idle runners, and only while no task waits: a task that lands
// on a runner as it is retired may be canceled.
func (d *decider) scaleDown() {
	if d.disabled || d.countsStale || len(d.spares) == 0 {
		return
	}
	now := d.v.counts
	surplus := min(d.surplus(now), d.idleSeen-d.keep(now))
	forRoom := d.makeRoom()
	var picks []action
	if surplus > 0 {
		picks = d.pick(min(surplus, d.free[endLane]), false)
	}
	if len(picks) > 0 {
		agreed := max(0, d.surplus(d.v.earlier))
		if d.calm() && agreed == 0 {
			d.wantCounts = true
		}
		picks = picks[:min(len(picks), agreed)]
	} else if forRoom > 0 {
		picks = d.pick(forRoom, true)
	}
	if len(picks) == 0 || !d.calm() {
		return
	}
	for _, a := range picks {
		d.do(actEnd, a.runner, a.reason)
	}
}

// calm reports whether fresh reads show no task queued or reserved, and asks for
// the reads that are missing.
func (d *decider) calm() bool {
	tasks, counts := d.now.Sub(d.v.tasks.asOf), d.now.Sub(d.v.counts.asOf)
	if d.v.tasks.waiting {
		d.wantTasks = d.wantTasks || tasks >= waitingRecheck
		return false
	}
	d.wantTasks = d.wantTasks || tasks >= calmFor/2
	d.wantCounts = d.wantCounts || counts >= calmFor/2
	return tasks < calmFor && counts < calmFor
}

// pick chooses up to n spares to retire: those of another build first, and then
// the oldest. To make room it does not wait for the idle timeout.
func (d *decider) pick(n int, forRoom bool) []action {
	var picks []action
	for _, old := range []bool{true, false} {
		for _, r := range d.spares {
			if len(picks) >= n {
				return picks
			}
			if old != (r.stale || !r.builtAs(d.build)) || r.doing != noAction || !r.retry.ready(d.now) {
				continue
			}
			if reason := d.retirementOf(r, forRoom); reason != "" {
				picks = append(picks, action{runner: r, reason: reason})
			}
		}
	}
	return picks
}

func (d *decider) retirementOf(r *runner, forRoom bool) Reason {
	switch {
	case d.leaving:
		return ReasonFleetRemoved
	case d.toReplace(r) && (d.proven || forRoom || r.stale):
		return ReasonOutdated
	case forRoom && d.terms.canaries > 0:
		return ReasonCanary
	case !forRoom && d.v.age(r.registeredAt, d.now) >= d.idleTimeout:
		return ReasonSurplus
	default:
		return ""
	}
}
