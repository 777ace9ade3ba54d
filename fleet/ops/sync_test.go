package ops_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet/ops"
)

func TestSyncFleetsCreatesAndUpdatesButNeverEnables(t *testing.T) {
	inWorld(t, adminapitest.Options{}, func(w *world) {
		w.server.EditFleet(fleetID, adminapi.FleetUpdate{Enabled: new(false)})
		w.server.SetHooks(adminapitest.Hooks{Before: func(_ context.Context, c adminapitest.Call) error {
			if c.Operation == adminapitest.OpCreateFleet && c.FleetID == "raced" {
				w.server.AddFleet("raced", "dev")
			}
			return nil
		}})
		spec, before := &adminapi.FleetSpec{Architecture: "arm64"}, w.server.Fleet(fleetID)
		fleets := []ops.Definition{{ID: fleetID, RunnerVersion: "v2.0.0"}, {ID: "new", RunnerVersion: version, Spec: spec}, {ID: "raced", RunnerVersion: version, Spec: spec}}
		synced, err := ops.SyncFleets(w.Context(), w.server, fleets)
		w.wantErr(err, nil)
		w.want("synced", synced, []ops.Synced{
			{FleetID: fleetID, Outcome: ops.SyncUpdated, RunnerVersion: "v2.0.0", PreviousVersion: version},
			{FleetID: "new", Outcome: ops.SyncCreated, RunnerVersion: version},
			{FleetID: "raced", Outcome: ops.SyncUpdated, RunnerVersion: version},
		})
		before.RunnerVersion = "v2.0.0"
		w.want("the disabled fleet", w.server.Fleet(fleetID), before)

		writes := w.writes()
		fleets[1].Spec = &adminapi.FleetSpec{Architecture: "arm64", Capabilities: []string{"docker"}}
		_, err = ops.SyncFleets(w.Context(), w.server, fleets)
		w.wantErr(err, nil)
		w.want("writes for one changed spec", w.writes()-writes, 1)
		w.want("spec", w.server.Fleet("new").Spec, *fleets[1].Spec)
	})
}

func TestSyncedFleetWithoutAPlatformInItsSpecCanLaunch(t *testing.T) {
	inWorld(t, adminapitest.Options{}, func(w *world) {
		fleets := []ops.Definition{
			{ID: "new", RunnerVersion: version, Architecture: "arm64"},
			{ID: fleetID, RunnerVersion: version, Architecture: "amd64", Spec: &adminapi.FleetSpec{DiskGB: 50}},
		}
		for range 2 {
			_, err := ops.SyncFleets(w.Context(), w.server, fleets)
			w.wantErr(err, nil)
		}
		w.want("writes", w.writes(), 2)
		for id, want := range map[string]string{"new": "linux/arm64", fleetID: "linux/amd64"} {
			spec := w.server.Fleet(id).Spec
			w.want("platform", spec.OperatingSystem+"/"+spec.Architecture, want)
		}
	})
}

func TestSyncFleetsWritesNothingOnBadInputOrAnotherKindOf404(t *testing.T) {
	inWorld(t, adminapitest.Options{}, func(w *world) {
		fleets := []ops.Definition{{ID: "new", RunnerVersion: version}, {ID: "versionless"}}
		_, err := ops.SyncFleets(w.Context(), w.server, fleets)
		w.wantErrText(err, `"versionless" has no runnerVersion`)
		w.server.SetAccess(adminapitest.AccessDemoted)
		_, err = ops.SyncFleets(w.Context(), w.server, fleets[:1])
		w.wantErr(err, adminapi.ErrUnauthorized)
		w.want("writes", w.writes(), 0)
	})
}

func TestWaitForTokenOutlastsAMissingFileAndOwnerSetup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	inWorld(t, adminapitest.Options{}, func(w *world) {
		client, err := adminapi.NewClient(adminapi.Options{BaseURL: "http://superplane.test", TokenFunc: adminapi.TokenFile(path), HTTPClient: w.server.HTTPClient()})
		w.wantErr(err, nil)
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		w.wantErrText(ops.WaitForToken(ctx, client, ops.WaitOptions{}), path)

		began, reasons := time.Now(), 0
		w.server.SetAccess(adminapitest.AccessNoOwner)
		time.AfterFunc(21*time.Second, func() { _ = os.WriteFile(path, []byte(adminapitest.AdminToken.Reveal()), 0o600) })
		time.AfterFunc(59*time.Second, func() { w.server.SetAccess(adminapitest.AccessGranted) })
		w.wantErr(ops.WaitForToken(w.Context(), client, ops.WaitOptions{Progress: func(error) { reasons++ }}), nil)
		w.want("time", time.Since(began), time.Minute)
		w.want("reasons", reasons, 2)
	})
}
