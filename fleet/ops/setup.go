package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
)

// Definition is what the server should say of a fleet.
type Definition struct {
	ID            string
	RunnerVersion string
	// Spec, if nil, is left as it is, and is empty in a new fleet.
	Spec *adminapi.FleetSpec
}

// SyncOutcome is what SyncFleets did with a fleet.
type SyncOutcome string

// The outcomes.
const (
	SyncCreated   SyncOutcome = "created"
	SyncUpdated   SyncOutcome = "updated"
	SyncUnchanged SyncOutcome = "unchanged"
)

// Synced is one fleet after SyncFleets.
type Synced struct {
	FleetID       string      `json:"fleetId"`
	Outcome       SyncOutcome `json:"outcome"`
	RunnerVersion string      `json:"runnerVersion"`
	// PreviousVersion is set if the runner version was changed.
	PreviousVersion string `json:"previousVersion,omitempty"`
}

// SyncFleets creates or updates each fleet on the server, in order. It checks every
// definition first, stops at the first failure, and returns the fleets that it has
// done. It never enables, disables or deletes an existing fleet.
func SyncFleets(ctx context.Context, server Server, fleets []Definition) ([]Synced, error) {
	var errs []error
	for _, f := range fleets {
		if strings.TrimSpace(f.RunnerVersion) == "" {
			errs = append(errs, fmt.Errorf("fleet %q has no runnerVersion, which syncing needs", f.ID))
		}
	}
	done := []Synced{}
	if len(errs) > 0 {
		return done, errors.Join(errs...)
	}
	for _, f := range fleets {
		synced, err := syncFleet(ctx, server, f)
		if err != nil {
			return done, fmt.Errorf("sync fleet %q: %w", f.ID, err)
		}
		done = append(done, synced)
	}
	return done, nil
}

func syncFleet(ctx context.Context, server Server, f Definition) (Synced, error) {
	synced := Synced{FleetID: f.ID, Outcome: SyncUpdated, RunnerVersion: strings.TrimSpace(f.RunnerVersion)}
	switch row, err := server.GetFleet(ctx, f.ID); {
	case errors.Is(err, adminapi.ErrFleetNotFound):
		spec := cmp.Or(f.Spec, &adminapi.FleetSpec{})
		_, err = server.CreateFleet(ctx, adminapi.CreateFleetRequest{ID: f.ID, RunnerVersion: synced.RunnerVersion, Spec: *spec})
		// A fleet that someone else has just created is updated instead.
		if !errors.Is(err, adminapi.ErrAlreadyExists) {
			synced.Outcome = SyncCreated
			return synced, err
		}
	case err != nil:
		return synced, err
	case row.RunnerVersion != synced.RunnerVersion:
		synced.PreviousVersion = row.RunnerVersion
	case f.Spec == nil || sameSpec(*f.Spec, row.Spec):
		synced.Outcome = SyncUnchanged
		return synced, nil
	}
	_, err := server.UpdateFleet(ctx, f.ID, adminapi.FleetUpdate{RunnerVersion: &synced.RunnerVersion, Spec: f.Spec})
	return synced, err
}

func sameSpec(a, b adminapi.FleetSpec) bool {
	if len(a.Capabilities)+len(b.Capabilities) == 0 {
		a.Capabilities = b.Capabilities
	}
	return reflect.DeepEqual(a, b)
}

// WaitOptions configures WaitForToken.
type WaitOptions struct {
	// Interval is the time between tries; 0 means 2 seconds.
	Interval time.Duration
	// Progress, if set, is told the reason for waiting whenever that changes.
	Progress func(reason error)
}

// WaitForToken returns nil once the server accepts the token. With a client that
// reads adminapi.TokenFile, that covers the wait for the file, for the server to
// start, and for its owner to be set up.
func WaitForToken(ctx context.Context, server Server, opts WaitOptions) error {
	for reason := ""; ; {
		_, err := server.ListFleets(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && err.Error() != reason {
			if reason = err.Error(); opts.Progress != nil {
				opts.Progress(err)
			}
		}
		if !pause(ctx, cmp.Or(max(opts.Interval, 0), 2*time.Second)) {
			return fmt.Errorf("the token was not accepted (%s): %w", cmp.Or(reason, "no answer"), ctx.Err())
		}
	}
}
