package fleet

import (
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/provider"
)

// A moment orders what a keeper starts and learns. Clocks cannot: two things may
// carry the same time. The zero moment is before everything.
type moment struct {
	seq uint64
	at  time.Time
}

func (m moment) after(other moment) bool { return m.seq > other.seq }
func (m moment) happened() bool          { return m.seq > 0 }

// A view is all that is known of one fleet, and the work in flight for it.
type view struct {
	row adminapi.Fleet
	// rowRead, runnersRead and machinesRead are when the last complete read of each
	// kind began.
	rowRead, runnersRead, machinesRead moment
	// runnersTried is set once a list of runners has ended, well or not.
	runnersTried bool
	// counts is the newest reading and earlier the one before.
	counts, earlier countReading
	tasks           taskReading

	// runners is in order of first sight.
	runners []*runner
	byID    map[string]*runner

	// skew is the server's clock minus ours, and errs low. Ages that the server
	// stamped are judged by its clock.
	skew      time.Duration
	skewKnown bool
	// serverBack is when the server's last outage ended. Runners could not be heard
	// before then.
	serverBack time.Time
	// conditional is set if the server's DELETE honours its states.
	conditional bool
	// reportsUnwanted is set while the server has no use for news of deleted machines.
	reportsUnwanted bool

	// launching counts launches in flight, and unanswered those of them with no
	// record yet. uncounted holds when records were made that no reading is sure to
	// include.
	launching, unanswered int
	uncounted             []moment
	// ended counts the records that were, or may have been, ended by this keeper.
	ended int
	lanes [laneCount]lane
	// cappedSince is since when the ceiling has kept a launch out.
	cappedSince time.Time
	// disabledSince is when the fleet was first seen disabled.
	disabledSince time.Time
}

type countReading struct {
	adminapi.Capacity
	began moment
	// asOf is a time at which the counts were true, or near enough.
	asOf time.Time
	// ended is view.ended when the read began.
	ended int
}

func (c countReading) live() int { return c.PendingRunners + c.IdleRunners + c.BusyRunners }

type taskReading struct {
	asOf time.Time
	// waiting is set if a task is queued or reserved, the oldest since queuedAt.
	waiting  bool
	queuedAt time.Time
}

// A runner is all that is known under one runner id.
type runner struct {
	id    string
	known moment

	// The record, as last read. State is empty until the server has said.
	state                               adminapi.RunnerState
	version, hostname                   string
	createdAt, registeredAt, lastSeenAt time.Time
	// touchable is clear for reusable runners and those of another manager; tagged
	// is set for those that carry this manager's id.
	touchable, tagged bool
	// applied is when the record was taken in, and readAt when that read began.
	applied moment
	readAt  time.Time
	// heardAt is when lastSeenAt was first seen to have its present value.
	heardAt time.Time
	// absent is set when a list of live runners lacked it, and unknown when the
	// server said that it has no such runner.
	absent, unknown bool

	machines []*machine
	// unlistedSince is when a listing first had no machine at all for it.
	unlistedSince time.Time

	// launch is set if this process launched it, until it registers.
	launch *launch
	// doomed is the reason to end a pending record that will never have a machine.
	doomed Reason
	// endReason is why this keeper last tried to end it.
	endReason Reason
	// bootFailure says how its boot failed, if it did.
	bootFailure string
	// stale marks an idle runner that an operator wants replaced.
	stale bool
	// rehearsed marks a runner that a dry run would have ended.
	rehearsed bool
	// booting is machine time that is not yet known to be of use.
	booting time.Duration

	// What is still owed, or has been said, about it.
	owesAutopsy, owesReport, lostReported, reclaimNoted bool

	// doing is the action in flight on the record, if any.
	doing actionKind
	retry backoff
}

// A machine is a provider's machine and its history.
type machine struct {
	provider.Machine
	known moment
	// listedAt is when the last listing that had it began, missingSince when the
	// first one since that lacked it ended, and downSince when it was first seen down.
	listedAt, missingSince, downSince time.Time
	gone                              bool

	deleting bool
	// deleted is when the provider last accepted a Delete.
	deleted moment
	retry   backoff
}

// finished reports whether nothing is left of the machine.
func (m *machine) finished() bool {
	return m.State == provider.StateDeleted || m.gone && (m.deleted.happened() || m.State == provider.StateDeleting)
}

// billed reports whether the machine is still thought to cost money.
func (m *machine) billed() bool {
	return !m.gone && !m.deleted.happened() && m.State != provider.StateDeleting && m.State != provider.StateDeleted
}

func (r *runner) live() bool {
	return r.state == adminapi.RunnerPending || r.state == adminapi.RunnerIdle || r.state == adminapi.RunnerBusy
}

// ours reports whether this manager made the runner. A Base server keeps no owner
// for a pending runner, and a Later one none for a runner that an older manager
// made, so a machine with our marks is proof too.
func (r *runner) ours() bool {
	return r.touchable && (r.tagged || len(r.machines) > 0 || r.launch != nil)
}

// retryAt is zero unless an action on the runner or its machines is to be repeated.
func (r *runner) retryAt() time.Time {
	at := r.retry.notUntil
	for _, m := range r.machines {
		if m.retry.notUntil.After(at) {
			at = m.retry.notUntil
		}
	}
	return at
}

func (r *runner) beingLaunched() bool { return r.launch != nil && !r.launch.over }

func (r *runner) all(is func(*machine) bool) bool {
	return !slices.ContainsFunc(r.machines, func(m *machine) bool { return !is(m) })
}

// A build is what a runner is made of.
type build struct{ version, image string }

// builtAs reports whether the runner is of b, as far as can be told.
func (r *runner) builtAs(b build) bool {
	return r.version == b.version && r.all(func(m *machine) bool { return m.Image == "" || b.image == "" || m.Image == b.image })
}

// proves reports whether the runner, once registered, shows that b works.
func (r *runner) proves(b build) bool {
	return r.builtAs(b) && (r.launch != nil && r.launch.build == b ||
		len(r.machines) > 0 && r.all(func(m *machine) bool { return b.image == "" || m.Image == b.image }))
}

func (b build) String() string {
	if b.image == "" {
		return "version " + b.version
	}
	return "version " + b.version + " on image " + b.image
}

// silence is how long the runner's lastSeenAt has been watched standing still.
func (v *view) silence(r *runner) time.Duration {
	return min(r.readAt.Sub(r.heardAt), r.readAt.Sub(v.serverBack))
}

// local counts the launches that the counts may not include.
func (v *view) local() int { return v.unanswered + len(v.uncounted) }

// age is the least time that has passed since a stamp of the server's.
func (v *view) age(stamp, now time.Time) time.Duration {
	if stamp.IsZero() {
		return 0
	}
	return now.Add(v.skew).Sub(stamp)
}
