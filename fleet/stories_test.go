package fleet_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

// overHTTP returns options with the real client, over a transport with no socket.
func overHTTP(t *testing.T, s *adminapitest.Server) fleet.Options {
	t.Helper()
	client, err := adminapi.NewClient(adminapi.Options{BaseURL: "http://superplane.test", Token: adminapitest.AdminToken, HTTPClient: s.HTTPClient()})
	if err != nil {
		t.Fatal(err)
	}
	return fleet.Options{Server: client}
}

func TestStoryFailedPageDeletesNothing(t *testing.T) {
	inBothModes(t, rig.Options{Server: adminapitest.Options{PageSize: 30}}, func(t *testing.T, w *rig.World) {
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 250, Busy: true})
		third := w.Server.Runners(rig.FleetID)[59].ID
		var failed atomic.Int32
		w.Server.SetHooks(before(adminapitest.OpListRunners, func(c adminapitest.Call) error {
			if c.AfterID != third {
				return nil
			}
			failed.Add(1)
			return errors.New("the database is busy")
		}))
		w.Run(t.Context(), overHTTP(t, w.Server), []fleet.Spec{w.Spec(fleet.Policy{})})
		rig.Pass(12 * time.Minute)
		want(t, "page 3 failed", failed.Load() > 10, true)
		want(t, "Delete calls", w.Cloud.Counts().DeleteCalls, 0)
		want(t, "DELETEs", w.Server.Requests(adminapitest.OpDeleteRunner), 0)
		want(t, "pending/idle/busy", w.Counts(), "0/0/250")
	})
}

func TestStoryUnlistedMachineKeepsItsRecord(t *testing.T) {
	inBothModes(t, rig.Options{Cloud: providertest.MemoryOptions{ListLag: time.Minute}}, func(t *testing.T, w *rig.World) {
		w.BootIn(90 * time.Second)
		w.Start(fleet.Policy{})
		w.Queue(1, forever)
		rig.Pass(10 * time.Minute)
		want(t, "Create calls", w.Cloud.Counts().CreateCalls, 1)
		want(t, "records", len(w.Server.Runners(rig.FleetID)), 1)
		want(t, "pending/idle/busy", w.Counts(), "0/0/1")
	})
}

func TestStoryManagersShareAnAccount(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Plant("prod", rig.FleetID, adminapitest.PlantOptions{Count: 2, Busy: true})
		w.Plant("prod-2", rig.FleetID, adminapitest.PlantOptions{Count: 2, Busy: true})
		w.Plant("prod-2", rig.FleetID, adminapitest.PlantOptions{Count: 2})
		elsewhere := adminapitest.NewServer(adminapitest.Options{})
		elsewhere.AddFleet(rig.FleetID, rig.Version)

		prod := w.Start(fleet.Policy{})
		w.Run(t.Context(), fleet.Options{ManagerID: "prod-2"}, []fleet.Spec{w.Spec(fleet.Policy{WarmCapacity: 2})})
		twin := w.Run(t.Context(), overHTTP(t, elsewhere), []fleet.Spec{w.Spec(fleet.Policy{})})
		rig.Pass(time.Hour)
		want(t, "Delete calls", w.Cloud.Counts().DeleteCalls, 0)
		want(t, "pending/idle/busy", w.Counts(), "0/2/4")
		want(t, "the copy's warnings", len(twin.Events(fleet.EventWarning, fleet.ReasonUnknownRunner)), 2)

		prod.Stop()
		w.Cloud.PowerOff(w.Cloud.Machines()[0].ID)
		rig.Pass(time.Minute)
		want(t, "deleted once stopped", len(twin.Events(fleet.EventMachineDeleted, fleet.ReasonUnknownRunner)), 1)
	})
}

func TestStoryNoBootEverRegisters(t *testing.T) {
	for name, boot := range map[string]rig.Boot{"powers off": {After: 20 * time.Second, PowerOff: true}, "hangs": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				w.BootAs(boot)
				p := w.Start(fleet.Policy{})
				w.Queue(20, time.Minute)
				rig.Pass(time.Hour)
				early := w.Cloud.Counts().Created
				wantAtMost(t, "launches in the first hour", early, 50)
				for range 5 * 60 {
					rig.Pass(time.Minute)
					wantAtMost(t, "machines", len(w.Cloud.Machines()), 1)
				}
				wantAtMost(t, "probes in five hours", w.Cloud.Counts().Created-early, 60)
				wantCause(t, p, fleet.CauseBootFailing)
				want(t, "causes reported", len(p.Events(fleet.EventCauseChanged)), 1)

				w.BootIn(rig.BootTime)
				rig.Pass(20 * time.Minute)
				want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 20)
				wantCause(t, p, fleet.CauseOK)
			})
		})
	}
}

func TestFailingBootsOfOneSpareAreReportedOnce(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Server.SetHooks(before(adminapitest.OpGetCapacity, func(adminapitest.Call) error {
			time.Sleep(20 * time.Millisecond) // so that a launch ends before it is counted
			return nil
		}))
		w.BootAs(rig.Boot{After: time.Second, PowerOff: true})
		p := w.Start(fleet.Policy{WarmCapacity: 1})
		rig.Pass(10 * time.Minute)
		want(t, "causes reported", len(p.Events(fleet.EventCauseChanged)), 1)
	})
}

func TestStoryEveryZoneIsOut(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Cloud.SetHook(failing(providertest.OpCreate, provider.ErrNoCapacity))
		p := w.Start(fleet.Policy{})
		w.Queue(1, forever)
		rig.Pass(2 * time.Hour)
		wantCause(t, p, fleet.CauseNoCapacity)
		want(t, "causes reported", len(p.Events(fleet.EventCauseChanged)), 1)
		w.Cloud.SetHook(nil)
		w.Until("the task starts", 4*time.Minute, func() bool { return w.Tasks(adminapi.TaskRunning) == 1 })
		wantAtMost(t, "records thrown away", len(w.Server.Runners(rig.FleetID, adminapi.RunnerTerminated)), 55)
	})
}

func TestStoryThreeFleetsShareTwoLaunchesASecond(t *testing.T) {
	tasks := map[string]int{"big": 160, "medium": 30, "small": 10}
	inBothModes(t, rig.Options{
		Fleets: []string{"big", "medium", "small"}, StayOn: true,
		Cloud: providertest.MemoryOptions{CreateLatency: time.Second, RateLimit: providertest.RateLimit{Burst: 5, PerSecond: 2}},
	}, func(t *testing.T, w *rig.World) {
		w.BootIn(10 * time.Second)
		var specs []fleet.Spec
		for id, n := range tasks {
			specs = append(specs, fleet.Spec{ID: id, Provider: w.Cloud})
			w.Server.QueueTasks(id, n, adminapitest.TaskSpec{Duration: time.Second})
		}
		p := w.Run(t.Context(), fleet.Options{}, specs)
		rig.Pass(35 * time.Second)
		want(t, "the small fleet's tasks are done early", w.Server.CountTasks("small", adminapi.TaskSucceeded), 10)
		want(t, "deletes run meanwhile", w.Cloud.Counts().Deleted >= 30, true)
		wantCause(t, p, fleet.CauseThrottled)

		rig.Pass(90 * time.Second)
		for id, n := range tasks {
			want(t, id+" succeeded", w.Server.CountTasks(id, adminapi.TaskSucceeded), n)
			want(t, id+" records", len(w.Server.Runners(id)), n)
		}
		for _, e := range p.Events(fleet.EventLaunched) {
			wantAtMost(t, "a token's wait", e.Duration, 15*time.Second)
		}
		wantAtMost(t, "throttled calls", w.Cloud.Counts().Throttled, 100)
	})
}

func TestStoryNoSecretIsShown(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		var mu sync.Mutex
		var shown strings.Builder
		secrets := []string{adminapitest.AdminToken.Reveal()}
		show := func(what ...any) {
			mu.Lock()
			defer mu.Unlock()
			for _, v := range what {
				asJSON, _ := json.Marshal(v)
				fmt.Fprintf(&shown, "%+v %s\n", v, asJSON)
			}
		}
		echo := func(req provider.CreateRequest) string {
			token := req.Boot.Token.Reveal()
			userData := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("#!/bin/bash\n", 10) + token))
			mu.Lock()
			defer mu.Unlock()
			secrets = append(secrets, token, userData)
			return fmt.Sprintf("echoed request %+v token=%s UserData=%s", req, token, userData)
		}
		var creates atomic.Int32
		w.Cloud.SetHook(func(_ context.Context, c providertest.Call) (f providertest.Fault) {
			classes := []error{errors.New("timeout"), provider.ErrThrottled, provider.ErrMisconfigured, nil}
			if c.Op == providertest.OpCreate {
				if class := classes[int(creates.Add(1))%len(classes)]; class != nil {
					f.Err = fmt.Errorf("%w: %s", class, echo(c.Request))
				}
			}
			return f
		})
		w.SetBoot(func(req provider.CreateRequest, m provider.Machine) rig.Boot {
			w.Cloud.SetConsole(m.ID, echo(req))
			w.Cloud.SetState(m.ID, provider.StateFailed, echo(req))
			return rig.Boot{Hang: true}
		})

		opts := overHTTP(t, w.Server)
		opts.Logger = funcr.NewJSON(func(line string) { show(line) }, funcr.Options{Verbosity: 9})
		w.Queue(3, forever)
		p := w.Run(t.Context(), opts, []fleet.Spec{w.Spec(fleet.Policy{})})
		for range 120 {
			rig.Pass(time.Second)
			show(p.Status(), p.Runners(rig.FleetID))
		}
		p.Stop()
		show(p.Events(""), p.RecentEvents(rig.FleetID))
		creates.Store(1)
		show(fmt.Sprint(w.Manager(opts, []fleet.Spec{w.Spec(fleet.Policy{})}).RunOnce(t.Context())))

		want(t, "the echo is shown", strings.Contains(shown.String(), "echoed request"), true)
		for _, secret := range secrets {
			if strings.Contains(shown.String(), secret) {
				t.Fatalf("a secret was shown: %s", secret)
			}
		}
	})
}
