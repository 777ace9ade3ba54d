package ops_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func TestStatusFromTheServerAlone(t *testing.T) {
	for _, tc := range []struct {
		want    fleet.Cause
		provoke func(*world)
	}{
		{ops.CauseUnknown, func(*world) {}},
		{fleet.CauseOK, func(w *world) { w.plant(fleetID, adminapitest.PlantOptions{}) }},
		{fleet.CauseBooting, func(w *world) { w.pending(fleetID) }},
		{fleet.CauseAtMaxCapacity, func(w *world) { w.opts.Fleets[0].Policy.Schedules = []fleet.Window{{MaxCapacity: new(2)}} }},
		{fleet.CauseAtMaxCapacity, func(w *world) { w.opts.Limits = []fleet.Limit{{Name: "all", MaxRunners: 2}} }},
		{fleet.CausePaused, func(w *world) { w.opts.Fleets[0].Policy.Paused = true }},
		{fleet.CauseDisabled, func(w *world) { w.server.EditFleet(fleetID, adminapi.FleetUpdate{Enabled: new(false)}) }},
		{fleet.CauseMisconfigured, func(w *world) { w.opts.Fleets[0].ID = "misspelt" }},
		{fleet.CauseUnauthorized, func(w *world) { w.server.SetAccess(adminapitest.AccessDemoted) }},
		{fleet.CauseUnreachable, func(w *world) { w.failServer(adminapitest.OpGetCapacity, time.Hour) }},
	} {
		inWorld(t, adminapitest.Options{ClockOffset: time.Hour}, func(w *world) {
			w.plant(fleetID, adminapitest.PlantOptions{Count: 2, Busy: true})
			w.server.QueueTask(fleetID, adminapitest.TaskSpec{})
			time.Sleep(time.Minute)
			tc.provoke(w)
			got := w.operator().Status(w.Context()).Fleets[0]
			w.want("cause", got.Cause, tc.want)
			w.want("has advice", got.Advice != "", tc.want != fleet.CauseOK)
			if tc.want == ops.CauseUnknown {
				w.want("queued, busy, age", []int{got.Queued, got.Busy, int(got.OldestTaskAge.Seconds())}, []int{1, 2, 60})
			}
		})
	}
}

func TestRunnersAreTheLiveOnesByDefault(t *testing.T) {
	inWorld(t, adminapitest.Options{PageSize: 2}, func(w *world) {
		w.plant(fleetID, adminapitest.PlantOptions{Count: 5})[0].Interrupt()
		live, err := w.operator().Runners(w.Context(), fleetID)
		w.wantErr(err, nil)
		w.want("live", live, w.server.Runners(fleetID, adminapi.RunnerIdle))
		ended, err := w.operator().Runners(w.Context(), fleetID, adminapi.RunnerTerminated)
		w.wantErr(err, nil)
		w.want("terminated", len(ended), 1)
		_, err = w.operator().Runners(w.Context(), "misspelt")
		w.wantErr(err, adminapi.ErrFleetNotFound)
	})
}

// checking is a provider with a check of its own.
type checking struct {
	*providertest.Memory
	verdict provider.Verdict
}

func (c checking) Check(context.Context, provider.Owner) []provider.Check {
	return []provider.Check{{Name: "image", Verdict: c.verdict}}
}

// signingIn is a provider that checks its credentials itself, as the clouds do.
type signingIn struct{ checking }

func (s signingIn) Check(ctx context.Context, owner provider.Owner) []provider.Check {
	return append(s.checking.Check(ctx, owner), provider.Check{Name: "credentials", Verdict: provider.VerdictOK})
}

func TestDoctorListsACheckThatTheProviderRepeatsOnce(t *testing.T) {
	inWorld(t, adminapitest.Options{}, func(w *world) {
		w.opts.Fleets[0].Provider = signingIn{checking{w.cloud, provider.VerdictOK}}
		var names []string
		for _, f := range w.operator().Doctor(w.Context()).Findings {
			names = append(names, f.Name)
		}
		w.want("checks", names, []string{"token", "fleet", "architecture", "release", "credentials", "image"})
	})
}

func TestDoctorChangesNothingAndNeverCallsAnUnmadeCheckOK(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"":                  func(*world) {},
		"image=not checked": func(w *world) { w.opts.Fleets[0].Provider = checking{w.cloud, provider.VerdictNotChecked} },
		"image=failed":      func(w *world) { w.opts.Fleets[0].Provider = checking{w.cloud, provider.VerdictFailed} },
		"fleet=warning":     func(w *world) { w.server.EditFleet(fleetID, adminapi.FleetUpdate{Enabled: new(false)}) },
		"release=failed":    func(w *world) { w.server.EditFleet(fleetID, adminapi.FleetUpdate{RunnerVersion: new("v9.9.9")}) },
		"architecture=failed": func(w *world) {
			w.server.EditFleet(fleetID, adminapi.FleetUpdate{Spec: &adminapi.FleetSpec{Architecture: "arm64"}})
		},
		"credentials=failed": func(w *world) { w.faultCloud(providertest.OpList, providertest.Fault{Err: provider.ErrMisconfigured}) },
		"architecture=not checked release=not checked machine settings=not checked": func(w *world) {
			w.opts.Fleets[0].Provider = w.cloud.WithInfo(provider.Info{Prebuilt: true})
		},
		"architecture=not checked release=not checked credentials=failed machine settings=not checked": func(w *world) {
			w.opts.Fleets[0].Provider, w.opts.ProviderErrors = nil, map[string]error{fleetID: errDown}
		},
		"fleet=failed architecture=not checked release=not checked":                    func(w *world) { w.opts.Fleets[0].ID = "misspelt" },
		"token=failed fleet=not checked architecture=not checked release=not checked":  func(w *world) { w.server.SetAccess(adminapitest.AccessRevoked) },
		"server=failed fleet=not checked architecture=not checked release=not checked": func(w *world) { w.failServer(adminapitest.OpListFleets, time.Hour) },
	} {
		inWorld(t, adminapitest.Options{}, func(w *world) {
			w.opts.Fleets[0].Provider = checking{w.cloud, provider.VerdictOK}
			spoil(w)
			d := w.operator().Doctor(w.Context())
			var notOK []string
			for _, f := range d.Findings {
				if f.Verdict != provider.VerdictOK {
					notOK = append(notOK, f.Name+"="+string(f.Verdict))
				}
			}
			w.want("findings", strings.Join(notOK, " "), want)
			w.want("checks", len(d.Findings), 6)
			w.want("healthy", d.Healthy, !strings.Contains(want, "failed"))
			w.want("writes", w.writes(), 0)
		})
	}
}

func TestDoctorAndTheManagerAgreeOnThePlatform(t *testing.T) {
	for platform, usable := range map[[2]string]bool{{" Linux", "AMD64"}: true, {"windows", "amd64"}: false, {"", "amd64"}: false, {"linux", ""}: false} {
		inWorld(t, adminapitest.Options{}, func(w *world) {
			w.server.EditFleet(fleetID, adminapi.FleetUpdate{Spec: &adminapi.FleetSpec{OperatingSystem: platform[0], Architecture: platform[1]}})
			w.want("healthy", w.operator().Doctor(w.Context()).Healthy, usable)

			w.server.QueueTask(fleetID, adminapitest.TaskSpec{})
			manager, err := fleet.NewManager(fleet.Options{ManagerID: managerID, Server: w.server, Releases: releases{}})
			w.wantErr(err, nil)
			w.wantErr(manager.SetFleets(w.opts.Fleets), nil)
			_ = manager.RunOnce(w.Context()) // The machines tell what came of it.
			w.want("launched", len(w.cloud.Machines()) > 0, usable)
		})
	}
}
