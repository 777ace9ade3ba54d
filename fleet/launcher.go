package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/release"
)

const (
	createTimeout = 5 * time.Minute
	// lastChance is how long before its token expires a machine must be asked for.
	lastChance = 90 * time.Second

	firstRepeatPause   = 250 * time.Millisecond
	longestRepeatPause = 10 * time.Second
)

// A launcher makes one record and then one machine, off the loop. In that order
// any step can be the last: a record without a machine costs nothing and is
// repaired, whereas a machine without a record could never be safely deleted.
type launcher struct {
	k      *keeper
	launch *launch

	provider provider.Provider
	lane     *pace.Lane
	slot     *pace.Slot
	owner    adminapi.Ownership
	resolve  resolveFunc
	artifact release.Artifact
	onDemand bool
	skew     time.Duration
	// patience is how long the server has to answer for the record.
	patience time.Duration

	// mayExist is set once a Create has ended with no clear answer.
	mayExist bool
}

func (k *keeper) newLauncher(l *launch, slot *pace.Slot, now time.Time) *launcher {
	patience := tokenLife - lastChance
	if k.run.once {
		patience = time.Minute
	}
	return &launcher{
		patience: patience,
		k:        k, launch: l, provider: k.spec.Provider, lane: k.lane, slot: slot, owner: k.ownership(),
		resolve: k.resolver(), artifact: k.launches.artifact, onDemand: k.onDemand(now), skew: k.view.skew,
	}
}

// run makes its calls under ctx, and repeats one only while repeats lasts.
func (w *launcher) run(ctx, repeats context.Context) (provider.Machine, error) {
	defer w.release()
	grant, err := w.createRecord(ctx, repeats)
	if err != nil {
		return provider.Machine{}, fmt.Errorf("create runner: %w", err)
	}
	w.k.inbox <- func() { w.k.recorded(w.launch, grant) }

	// The record's version rules: the fleet's may have changed since it was read.
	if version := grant.Runner.RunnerVersion; version != w.launch.build.version {
		if w.artifact, err = w.resolve(ctx, version); err != nil {
			return provider.Machine{}, err
		}
	}
	repeats, cancel := context.WithTimeout(repeats, w.timeLeft(grant))
	defer cancel()
	return w.createMachine(ctx, repeats, provider.CreateRequest{
		Owner: w.k.owner(), RunnerID: grant.Runner.ID, RunnerVersion: grant.Runner.RunnerVersion, OnDemand: w.onDemand,
		Boot: bootstrap.Params{
			RunnerAPIURL: grant.RunnerAPIURL, Token: grant.Token, Artifact: w.artifact,
			Tags: bootstrap.Tags{adminapi.ManagerTag: w.owner.ManagerID},
		},
	})
}

// timeLeft is for how long a machine could still be of use to the grant.
func (w *launcher) timeLeft(g adminapi.Grant) time.Duration {
	if g.ExpiresAt.IsZero() {
		return tokenLife - lastChance
	}
	// The skew may not be known yet, so only the time that was seen to pass counts against it.
	left := min(g.ExpiresAt.Sub(time.Now().Add(w.skew)), tokenLife)
	return max(left, g.ExpiresAt.Sub(g.Runner.CreatedAt)-time.Since(w.launch.began)) - lastChance
}

// createRecord replays one idempotency key until the server answers, or any record
// that it made would be too old to use.
func (w *launcher) createRecord(ctx, repeats context.Context) (adminapi.Grant, error) {
	repeats, cancel := context.WithTimeout(repeats, w.patience)
	defer cancel()
	req := adminapi.CreateRunnerRequest{IdempotencyKey: "fleet-manager/" + uuid.NewString(), Ephemeral: true, Ownership: w.owner}
	for failures := 0; ; failures++ {
		grant, err := w.k.server.CreateRunner(ctx, w.k.id, req)
		if err == nil && (grant.Runner.ID == "" || grant.Token == "") {
			err = errors.New("the server's reply has no runner id or no token")
		}
		if err == nil || answeredWith(err) || !w.wait(repeats, failures, fmt.Errorf("create runner: %w", err)) {
			return grant, err
		}
	}
}

func answeredWith(err error) bool {
	for _, answer := range []error{
		adminapi.ErrFleetDisabled, adminapi.ErrFleetNotFound, adminapi.ErrUnauthorized, adminapi.ErrAlreadyExists, adminapi.ErrInvalid,
	} {
		if errors.Is(err, answer) {
			return true
		}
	}
	return false
}

// createMachine repeats one request until the cloud makes the machine or refuses it.
func (w *launcher) createMachine(ctx, repeats context.Context, req provider.CreateRequest) (provider.Machine, error) {
	last := fmt.Errorf("%w: no launch slot came while the token was of use", provider.ErrThrottled)
	for failures := 0; ; {
		if w.slot == nil {
			if w.slot, _ = w.lane.Acquire(repeats, true); w.slot == nil {
				return provider.Machine{}, last
			}
		}
		machine, err := w.attempt(ctx, req)
		last = err
		switch {
		case err == nil, provider.Refused(err):
			return machine, err
		case errors.Is(err, provider.ErrThrottled):
			w.k.inbox <- func() { w.k.launchStumbled(w.launch, err) }
			if repeats.Err() != nil {
				return machine, err
			}
		default:
			w.mayExist = true
			if !w.wait(repeats, failures, err) {
				return machine, err
			}
			failures++
		}
	}
}

// attempt spends the slot on one Create.
func (w *launcher) attempt(ctx context.Context, req provider.CreateRequest) (provider.Machine, error) {
	slot := w.slot
	w.slot = nil
	req.OnAccepted = slot.Accepted
	machine, err := call(ctx, w.k.totals, callKey{"provider", "Create"}, createTimeout, func(ctx context.Context) (provider.Machine, error) {
		return w.provider.Create(ctx, req)
	})
	switch {
	case err == nil:
		slot.Accepted()
	case errors.Is(err, provider.ErrThrottled):
		slot.Throttled()
	default:
		slot.Release()
	}
	return machine, err
}

// wait gives the slot up for a pause, and reports whether to try again.
func (w *launcher) wait(repeats context.Context, failures int, err error) bool {
	w.release()
	w.k.inbox <- func() { w.k.launchStumbled(w.launch, err) }
	return sleep(repeats, pause(failures, firstRepeatPause, longestRepeatPause)) && repeats.Err() == nil
}

func (w *launcher) release() {
	if w.slot != nil {
		w.slot.Release()
		w.slot = nil
	}
}
