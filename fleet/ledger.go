package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
)

const (
	// recentEvents is how many events a fleet keeps.
	recentEvents = 200
	// warnEvery spaces the warnings about one kind of call that fails now and then.
	warnEvery = 5 * time.Minute
	// askAgainAfter is when a server that had no use for reports is tried again, in
	// case it has been upgraded.
	askAgainAfter = 10 * time.Minute
)

// A ledger is what a keeper remembers for its status and its own housekeeping.
type ledger struct {
	diagnosis   diagnosis
	warm, limit int
	countedAt   time.Time

	// time is machine time that has not been added to the totals yet.
	time      MachineTime
	accruedAt time.Time

	events []Event
	// failing holds the operations whose last call failed, and said when each
	// warning may be given again.
	failing map[string]bool
	said    map[string]time.Time

	caughtUp         bool
	reportsRefusedAt time.Time
}

// tidy adds up machine time and forgets what is over, about once a second.
func (k *keeper) tidy(now time.Time) {
	v, l := &k.view, &k.ledger
	passed := now.Sub(l.accruedAt)
	if passed < time.Second && !k.run.once {
		return
	}
	l.accruedAt = now
	v.runners = slices.DeleteFunc(v.runners, func(r *runner) bool {
		l.accrue(r, passed)
		if !v.forgettable(r) {
			return false
		}
		r.launch.prove(Proof{}, fmt.Errorf("%w: the server no longer knows runner %s", ErrCanaryFailed, r.id))
		delete(v.byID, r.id)
		return true
	})
	k.totals.addTime(l.time)
	l.time = MachineTime{}
	if v.reportsUnwanted && now.Sub(l.reportsRefusedAt) >= askAgainAfter {
		v.reportsUnwanted = false
	}
	maps.DeleteFunc(l.said, func(_ string, until time.Time) bool { return now.After(until) })
}

func (l *ledger) accrue(r *runner, passed time.Duration) {
	for _, m := range r.machines {
		switch {
		case !m.billed(), r.state == "" && !r.unknown:
		case r.state == adminapi.RunnerPending:
			r.booting += passed
		case m.State.Down() || !r.live():
			l.time.Wasted += passed
		case r.state == adminapi.RunnerIdle:
			l.time.Idle += passed
		default:
			l.time.Busy += passed
		}
	}
}

// closeBoot books the time of a boot that took so long. What was thought to be
// booting beyond that had already gone to the runner's next state.
func (l *ledger) closeBoot(r *runner, took time.Duration) {
	boot := min(r.booting, took)
	l.time.Booting += boot
	if r.state == adminapi.RunnerIdle {
		l.time.Idle += r.booting - boot
	} else {
		l.time.Busy += r.booting - boot
	}
	r.booting = 0
}

// emit records an event about a runner, or about the fleet if r is nil. It is
// delivered when the step ends.
func (k *keeper) emit(r *runner, e Event) {
	e.FleetID, e.Provider = k.id, k.info.Name
	if r != nil {
		e.RunnerID = r.id
		if e.MachineID == "" && len(r.machines) > 0 {
			e.MachineID = r.machines[0].ID
		}
	}
	e = k.bus.complete(e)
	k.outbox = append(k.outbox, e)
	k.remember(e)
}

func (k *keeper) remember(e Event) {
	k.totals.addEvent(e)
	l := &k.ledger
	if len(l.events) == recentEvents {
		// Trouble is what someone comes looking for, so routine makes way first.
		oldest := max(0, slices.IndexFunc(l.events[:recentEvents/4], func(e Event) bool { return !e.troubling() }))
		l.events = slices.Delete(l.events, oldest, oldest+1)
	}
	l.events = append(l.events, e)
}

// firstInAWhile reports whether something has not been said for so long.
func (k *keeper) firstInAWhile(what string, while time.Duration) bool {
	l, now := &k.ledger, time.Now()
	if now.Before(l.said[what]) {
		return false
	}
	if l.said == nil {
		l.said = map[string]time.Time{}
	}
	l.said[what] = now.Add(while)
	return true
}

// callFailed warns of an operation that has begun to fail. The error is redacted.
func (k *keeper) callFailed(operation string, err error) {
	l := &k.ledger
	k.run.fail(fmt.Errorf("fleet %s: %s: %w", k.id, operation, err))
	if l.failing[operation] || !k.firstInAWhile(operation, warnEvery) {
		return
	}
	if l.failing == nil {
		l.failing = map[string]bool{}
	}
	l.failing[operation] = true
	k.emit(nil, Event{Kind: EventWarning, Reason: ReasonCallFailed, Message: fmt.Sprintf("Could not %s: %v", operation, err)})
}

func (k *keeper) recovered(operation string) { delete(k.ledger.failing, operation) }
