package fleet

import (
	"fmt"
	"slices"

	"github.com/superplanehq/fleet-manager/adminapi"
)

// rolloutState is how far a fleet has moved to its build.
type rolloutState struct {
	// proven is the last build of which a runner was seen to have registered.
	proven build
	// stage is the last step reported, of the rollout to target.
	stage   Reason
	target  build
	summary string
}

// followRollout reports the steps of a rolling replacement.
func (k *keeper) followRollout(d decision) {
	s, b := &k.rollout, k.build()
	if s.proven != b && d.replacing > 0 && slices.ContainsFunc(k.view.runners, func(r *runner) bool {
		return r.live() && r.state != adminapi.RunnerPending && r.ours() && r.proves(b)
	}) {
		s.proven = b // under an earlier process
		k.nudge()
	}

	stage, summary := ReasonRolloutFinished, fmt.Sprintf("No idle runner is older than %v.", b)
	switch {
	case k.spec.Policy.Rollout != RolloutRolling || d.outdated == 0:
		if s.stage == "" {
			return
		}
	case s.proven == b:
		stage, summary = ReasonRolloutProven, fmt.Sprintf("Replacing the idle runners with %v.", b)
	case k.launches.boots.closed() || k.launches.refusals.closed() || k.watches[prepareWatch].err != nil:
		stage, summary = ReasonRolloutFailed, fmt.Sprintf("No canary of %v has registered, so the old spares stay.", b)
	default:
		stage, summary = ReasonRolloutStarted, fmt.Sprintf("Proving %v with a canary.", b)
	}
	if stage != s.stage || b != s.target {
		k.emit(nil, Event{Kind: EventRollout, Reason: stage, Message: summary, DryRun: k.opts.DryRun})
	}
	s.stage, s.target, s.summary = stage, b, summary
	if stage == ReasonRolloutFinished {
		s.stage, s.summary = "", ""
	}
}
