package fleet

import (
	"math"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
)

const (
	// failedBootsToClose lets a stray bad machine be replaced at once.
	failedBootsToClose = 3
	// rampEnds is the number of accepted launches after which a refusal is history.
	rampEnds = 64
	// hurriedProbe is how soon a quota is tried again once a runner has left it.
	hurriedProbe = 10 * time.Second
)

// probeSpacing is how probes thin out. Each throws a record away if it fails.
type probeSpacing int

const (
	refusalProbes probeSpacing = iota
	bootProbes
)

func (s probeSpacing) after(rounds int) time.Duration {
	first, longest := time.Second, 3*time.Minute
	if s == bootProbes {
		first, longest = 5*time.Second, 5*time.Minute
	}
	return time.Duration(min(float64(first)*math.Pow(1.5, float64(rounds)), float64(longest)))
}

// A gate turns launches into spaced single probes while they fail.
type gate struct {
	cause   Cause
	message string
	// failures counts all since the last success. rounds leaves out those of launches
	// from an earlier epoch, which began before the failure that preceded them was known.
	failures, rounds, epoch int
	probeAt                 time.Time
}

func (g *gate) closed() bool { return g.failures > 0 }

func (g *gate) fail(cause Cause, message string, ofThisEpoch bool, spacing probeSpacing, now time.Time) {
	g.cause, g.message = cause, message
	g.failures++
	if ofThisEpoch || g.rounds == 0 {
		g.probeAt = now.Add(spacing.after(g.rounds))
		g.rounds++
		g.epoch++
	}
}

// hurry brings the next probe forward, if freed quota may let it through.
func (g *gate) hurry(now time.Time) {
	if soon := now.Add(hurriedProbe); g.cause == CauseQuota && soon.Before(g.probeAt) {
		g.probeAt = soon
	}
}

// startAfresh forgets the failures of a build or a provider that has been replaced.
func (k *keeper) startAfresh() {
	s := &k.launches
	s.refusals, s.boots = gate{epoch: s.refusals.epoch + 1}, gate{epoch: s.boots.epoch + 1}
	s.prepared = false
	k.restart(prepareWatch)
}

// allowance is how many launches may start now.
func (k *keeper) allowance(now time.Time) int {
	s, inFlight := &k.launches, k.view.launching
	if k.obstacle() != nil || !s.prepared {
		return 0
	}
	most := unlimited
	if n := k.spec.Policy.MaxLaunchBatchSize; n > 0 {
		most = n - inFlight
	}
	if k.run.launchesLeft >= 0 {
		most = min(most, k.run.launchesLeft)
	}

	n := most
	if s.ramp > 0 {
		n = min(n, s.ramp-inFlight)
	}
	probing := false
	for l := range s.inFlight {
		if l.trouble != nil && causeOf(l.trouble) != CauseThrottled {
			n = min(n, pace.FirstWindow-inFlight) // more records would only age with these
		}
		probing = probing || l.refusalEpoch == s.refusals.epoch
	}
	if s.refusals.closed() {
		n = min(most, probes(!probing && !now.Before(s.refusals.probeAt)))
	}
	if s.boots.failures >= failedBootsToClose {
		n = min(n, probes(!now.Before(s.boots.probeAt) && !k.bootProbeOut()))
	}
	// Someone is waiting for a canary, and wants its answer now.
	return max(0, n, min(most, k.canariesDue()))
}

func probes(due bool) int {
	if due {
		return 1
	}
	return 0
}

// bootProbeOut reports whether a launch since the last failed boot may yet register.
func (k *keeper) bootProbeOut() bool {
	epoch := k.launches.boots.epoch
	for l := range k.launches.inFlight {
		if l.bootEpoch == epoch {
			return true
		}
	}
	for _, r := range k.view.runners {
		if r.launch != nil && r.launch.bootEpoch == epoch && r.state == adminapi.RunnerPending {
			return true
		}
	}
	return false
}
