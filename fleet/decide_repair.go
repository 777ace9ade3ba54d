package fleet

import (
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/provider"
)

const (
	// tokenLife is how long the server lets a runner stay pending.
	tokenLife = 10 * time.Minute
	// goneAfter separates the two listings that must lack a machine, and listLag is
	// how long a new machine may go unlisted.
	goneAfter = 30 * time.Second
	listLag   = 5 * time.Minute
	// orphanAfter is how long another process's launch has to show a machine, and
	// orphanPatience how long its record may keep a launch out.
	orphanAfter    = 10 * time.Second
	orphanPatience = 2 * time.Minute
	// A live runner is heard every 20 s. Silence for hungAfter is proof of trouble by
	// itself; silence for quietAfter only confirms what the cloud says.
	hungAfter  = 90 * time.Second
	quietAfter = 30 * time.Second
	// recheckEvery is how often a runner is read while its silence is being timed.
	recheckEvery = 10 * time.Second
	// readAtLeastEvery keeps cleanup going while lists fail.
	readAtLeastEvery = 5 * time.Minute
	// A machine that is still listed this long after its Delete gets another.
	deleteAgainAfter   = 45 * time.Second
	stuckDeletingAfter = 5 * time.Minute
)

// cleanUp deals with a runner that the server has said is terminated. That state
// is final, so this is the one place that may delete a running machine.
func (d *decider) cleanUp(r *runner) {
	if r.owesAutopsy {
		d.do(actAutopsy, r, r.endReason)
		return
	}
	reason := r.endReason
	if reason == "" {
		reason = ReasonRunnerTerminated
	}
	for _, m := range r.machines {
		d.remove(r, m, reason)
	}
	switch {
	case !r.all((*machine).finished) || !d.v.machinesRead.after(r.known):
		d.unsettled = true
	case r.owesReport && !d.v.reportsUnwanted:
		d.do(actReportDeleted, r, "")
	}
}

func (d *decider) remove(r *runner, m *machine, reason Reason) {
	if d.needsDelete(m) {
		d.add(action{kind: actDelete, runner: r, machine: m, reason: reason})
	}
}

func (d *decider) needsDelete(m *machine) bool {
	switch {
	case m.deleting || m.finished() || !m.retry.ready(d.now):
		return false
	case m.State == provider.StateDeleting:
		return m.listedAt.Sub(m.downSince) >= stuckDeletingAfter && m.listedAt.Sub(m.deleted.at) >= stuckDeletingAfter
	case m.deleted.happened():
		return m.listedAt.Sub(m.deleted.at) >= deleteAgainAfter
	default:
		return true
	}
}

// removeStopped deletes those machines of a runner that are powered off, once the
// runner has been read afresh.
func (d *decider) removeStopped(r *runner, reason Reason) {
	for _, m := range r.machines {
		switch {
		case m.State != provider.StateStopped || !d.needsDelete(m):
		case r.readAt.Before(m.downSince) || d.now.Sub(r.applied.at) > recheckEvery:
			d.inspect(r)
			return
		default:
			d.remove(r, m, reason)
		}
	}
}

// considerStranger deals with our marks on a machine whose runner the server does
// not know. It may be running a task for another installation.
func (d *decider) considerStranger(r *runner) {
	d.removeStopped(r, ReasonUnknownRunner)
	if d.now.Sub(r.readAt) >= readAtLeastEvery {
		d.inspect(r)
	}
}

func (d *decider) considerLive(r *runner) {
	switch r.state {
	case adminapi.RunnerPending:
		d.considerPending(r)
	case adminapi.RunnerIdle:
		d.considerIdle(r)
	default:
		d.considerBusy(r)
	}
	if len(r.machines) > 1 && !r.all(dead) {
		d.removeStopped(r, ReasonDuplicateMachine)
	}
	if len(r.machines) > 0 && d.now.Sub(r.readAt) >= d.rereadAfter(r) {
		d.inspect(r)
	}
}

// rereadAfter is how old the record of a live runner with a machine may grow.
func (d *decider) rereadAfter(r *runner) time.Duration {
	if since, down := downSince(r); down && d.now.Sub(since) < hungAfter {
		if r.readAt.Before(since) {
			return 0
		}
		return recheckEvery
	}
	return readAtLeastEvery
}

func (d *decider) considerPending(r *runner) {
	if len(r.machines) == 0 && r.doomed == "" && !d.disabled {
		d.considerOrphan(r)
		return
	}
	if !r.touchable || d.leaving && len(r.machines) == 0 && r.doomed == "" {
		return
	}
	d.unsettled = true
	// A machine also powers off when the fleet has just been disabled, which is no
	// failed boot.
	since, down := downSince(r)
	rowOld := down && d.v.rowRead.at.Before(since)
	d.wantRow = d.wantRow || rowOld
	switch {
	case d.disabled:
		d.do(actEnd, r, ReasonFleetDisabled)
	case r.doomed != "":
		d.do(actEnd, r, r.doomed)
	case r.all(deadOrFailed) && !rowOld:
		d.do(actEnd, r, deathOf(r))
	case d.v.age(r.createdAt, d.now) >= d.bootTimeout:
		d.do(actEnd, r, ReasonBootTimeout)
	}
}

// considerOrphan deals with a pending record that has no machine and that this
// process is not launching. Another manager may be, so ending it is the last resort.
func (d *decider) considerOrphan(r *runner) {
	if d.leaving {
		return
	}
	if d.v.machinesRead.at.Sub(r.known.at) < orphanAfter {
		d.wantMachines = d.wantMachines || d.now.Sub(r.known.at) >= orphanAfter
		return
	}
	if r.doing == actEnd {
		return // the counts may already have dropped it
	}
	d.uselessPending++
	switch {
	case !r.touchable:
	case d.v.age(r.createdAt, d.now) >= tokenLife:
		d.do(actEnd, r, ReasonOrphanedRecord)
	case d.now.Sub(r.known.at) >= orphanAfter+orphanPatience:
		d.orphans = append(d.orphans, r)
	}
}

func (d *decider) considerIdle(r *runner) {
	if r.doing == actEnd || r.rehearsed {
		return
	}
	ours := r.ours() && (!d.leaving || len(r.machines) > 0)
	silence := d.v.silence(r)
	since, down := downSince(r)
	var fault Reason
	switch {
	case d.lostItsMachine(r, deadOrFailed) && silence >= quietAfter:
		fault = deathOf(r)
	case silence >= hungAfter && !d.countsStale:
		fault = ReasonRunnerHung
	case down && r.heardAt.Sub(since) < recheckEvery:
		d.uselessIdle++ // replace it now, and end it once its silence confirms the list
		return
	}

	switch {
	case fault != "":
		d.uselessIdle++
		if ours {
			d.do(actEnd, r, fault)
		}
	case d.disabled:
		// Idle runners of a disabled fleet still take tasks, and are about to if any
		// are queued: the worst moment for a DELETE that has no condition.
		racing := !d.v.conditional && d.v.counts.RunnableTasks > 0 && d.now.Sub(d.v.disabledSince) < quietAfter
		if ours && !racing && d.v.counts.began.happened() {
			d.do(actEnd, r, ReasonFleetDisabled)
		}
	default:
		d.idleSeen++
		if ours {
			d.spares = append(d.spares, r)
		}
	}
}

// considerBusy never ends the record: the server times a lost task out.
func (d *decider) considerBusy(r *runner) {
	if !d.lostItsMachine(r, dead) || d.v.silence(r) < quietAfter {
		return
	}
	if !r.lostReported {
		d.do(actReportLost, r, deathOf(r))
		return
	}
	d.removeStopped(r, deathOf(r))
}

// lostItsMachine reports whether the listings say that a registered runner of ours
// has nothing left to run on.
func (d *decider) lostItsMachine(r *runner, is func(*machine) bool) bool {
	if len(r.machines) > 0 {
		return r.all(is)
	}
	return r.tagged && !d.leaving && !r.unlistedSince.IsZero() &&
		d.v.machinesRead.at.Sub(r.unlistedSince) >= goneAfter && d.v.age(r.createdAt, d.now) >= listLag
}

func dead(m *machine) bool { return m.gone || m.State.Down() }

// deadOrFailed serves only where the record is ended first: a machine that the
// cloud calls failed may still be running.
func deadOrFailed(m *machine) bool { return dead(m) || m.State == provider.StateFailed }

// downSince reports whether, and since when, all of a runner's machines are down.
func downSince(r *runner) (since time.Time, down bool) {
	for _, m := range r.machines {
		if !m.State.Down() {
			return time.Time{}, false
		}
		if m.downSince.After(since) {
			since = m.downSince
		}
	}
	return since, len(r.machines) > 0
}

// deathOf says how a live runner lost its machine.
func deathOf(r *runner) Reason {
	vanished := func(m *machine) bool {
		return m.gone && m.State != provider.StateStopped && m.State != provider.StateDeleted
	}
	switch {
	case slices.ContainsFunc(r.machines, func(m *machine) bool { return m.Reclaimed || m.Spot && vanished(m) }):
		return ReasonSpotReclaimed
	case r.all(vanished):
		return ReasonMachineGone
	default:
		return ReasonMachineStopped
	}
}
