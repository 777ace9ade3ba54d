package fleet

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/superplanehq/fleet-manager/fleet/internal/share"
)

const (
	// settleFor is how long launches in flight get once Run's context has ended.
	settleFor = 5 * time.Second
	// readsPerPass ends a single pass over a fleet that never stops changing.
	readsPerPass = 200
)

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
	k.watches, k.grant, k.undecidedSince = [watchCount]watch{}, share.Grant{}, time.Time{}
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
	switch {
	case k.emptied():
		held = 0
	case !k.view.counts.began.happened():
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
