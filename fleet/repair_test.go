package fleet_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

// deaths are the ways in which a machine can be lost, and how each is named.
func deaths(w *rig.World) map[fleet.Reason]func(id string) {
	return map[fleet.Reason]func(string){
		fleet.ReasonMachineStopped: func(id string) { w.Cloud.PowerOff(id); w.Kill(id) },
		fleet.ReasonMachineGone:    func(id string) { w.Cloud.Vanish(id); w.Kill(id) },
		fleet.ReasonSpotReclaimed:  func(id string) { w.Cloud.Reclaim(id); w.Kill(id) },
	}
}

func eachDeath(t *testing.T, test func(t *testing.T, w *rig.World, reason fleet.Reason, die func(string))) {
	for _, reason := range []fleet.Reason{fleet.ReasonMachineStopped, fleet.ReasonMachineGone, fleet.ReasonSpotReclaimed} {
		t.Run(string(reason), func(t *testing.T) {
			inWorld(t, later(), func(t *testing.T, w *rig.World) { test(t, w, reason, deaths(w)[reason]) })
		})
	}
}

func TestSpareWhoseMachineDiesIsReplaced(t *testing.T) {
	for name, age := range map[string]time.Duration{"pending": 15 * time.Second, "idle": 2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			eachDeath(t, func(t *testing.T, w *rig.World, reason fleet.Reason, die func(string)) {
				p := w.Start(fleet.Policy{WarmCapacity: 1})
				rig.Pass(age)
				first := w.Cloud.Machines()[0]
				die(first.ID)
				rig.Pass(3 * time.Minute)
				want(t, "pending/idle/busy", w.Counts(), "0/1/0")
				want(t, "created", w.Cloud.Counts().Created, 2)
				want(t, "machines", len(w.Cloud.Machines()), 1)
				want(t, "retired", len(p.Events(fleet.EventRetired, reason)), 1)
				r, _ := w.Server.Runner(first.RunnerID)
				want(t, "server told of the deletion", r.ProviderDeletedAt.IsZero(), false)
			})
		})
	}
}

func TestTaskWhoseMachineDiesIsNamedAndLeftToTheServer(t *testing.T) {
	eachDeath(t, func(t *testing.T, w *rig.World, reason fleet.Reason, die func(string)) {
		p := w.Start(fleet.Policy{})
		task := w.Queue(1, forever)[0]
		rig.Pass(2 * time.Minute)
		die(w.Cloud.Machines()[0].ID)
		rig.Pass(5 * time.Minute)

		lost := p.Events(fleet.EventTaskLost, reason)
		if len(lost) != 1 || lost[0].TaskID != task {
			t.Errorf("lost tasks: got %+v, want one naming %s", lost, task)
		}
		want(t, "DELETEs", w.Server.Requests(adminapitest.OpDeleteRunner), 0)
		want(t, "a Delete is sent unless the list may be wrong", w.Cloud.Counts().DeleteCalls > 0, reason != fleet.ReasonMachineGone)
		rig.Pass(15 * time.Minute)
		want(t, "timed out", w.Tasks(adminapi.TaskLost), 1)
		want(t, "server told of the deletion", w.Server.Runners(rig.FleetID)[0].ProviderDeletedAt.IsZero(), false)
	})
}

func TestRunnerThatIsStillHeardIsAliveWhateverAListSays(t *testing.T) {
	for _, state := range []provider.State{provider.StateStopped, provider.StateFailed, provider.StateUnknown, "missing"} {
		t.Run(string(state), func(t *testing.T) {
			inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true})
				w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{})
				p := w.Start(fleet.Policy{WarmCapacity: 1, MaxCapacity: 2})
				rig.Pass(time.Minute)
				for _, m := range w.Cloud.Machines() {
					if w.Cloud.SetState(m.ID, state, ""); state == "missing" {
						w.Cloud.Vanish(m.ID)
					}
				}
				rig.Pass(time.Hour)
				want(t, "pending/idle/busy", w.Counts(), "0/1/1")
				want(t, "Delete calls", w.Cloud.Counts().DeleteCalls, 0)
				want(t, "tasks reported lost", len(p.Events(fleet.EventTaskLost)), 0)
			})
		})
	}
}

func TestHungIdleRunnerStopsCountingAsSupply(t *testing.T) {
	for owner, idleAfter := range map[string]string{rig.ManagerID: "0/0/1", "other": "0/1/1"} {
		t.Run(owner, func(t *testing.T) {
			inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				w.Runner(w.Plant(owner, rig.FleetID, adminapitest.PlantOptions{})[0].ID).Hang()
				w.Queue(1, forever)
				w.Start(fleet.Policy{})
				rig.Pass(85 * time.Second)
				want(t, "created before 90 s", w.Cloud.Counts().Created, 0)
				rig.Pass(time.Minute)
				want(t, "pending/idle/busy", w.Counts(), idleAfter)
			})
		})
	}
}

func TestBootTimeoutKeepsTheConsole(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.BootAs(rig.Boot{Hang: true})
		p := w.Start(fleet.Policy{BootTimeout: 2 * time.Minute})
		w.Queue(1, time.Second)
		rig.Pass(time.Minute)
		w.Cloud.SetConsole(w.Cloud.Machines()[0].ID, strings.Repeat("noise\n", 5000)+"download failed")
		w.BootIn(time.Second)
		rig.Pass(2 * time.Minute)

		failed := p.Events(fleet.EventBootFailed, fleet.ReasonBootTimeout)
		if len(failed) != 1 || !strings.HasSuffix(failed[0].Console, "download failed") || len(failed[0].Console) > 4096 {
			t.Errorf("boot failures: got %d, want one with the console's tail", len(failed))
		}
		want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 1)
		want(t, "machines", len(w.Cloud.Machines()), 0)
	})
}

func TestPendingRecordWithNoMachine(t *testing.T) {
	orphan := func(t *testing.T, w *rig.World) string {
		grant, err := w.Server.CreateRunner(t.Context(), rig.FleetID, adminapi.CreateRunnerRequest{Ephemeral: true})
		if err != nil {
			t.Fatal(err)
		}
		w.Queue(1, forever)
		return grant.Runner.ID
	}
	opts := rig.Options{Server: adminapitest.Options{NoCleanup: true}}
	t.Run("is passed over, and ended when its token expires", func(t *testing.T) {
		inWorld(t, opts, func(t *testing.T, w *rig.World) {
			orphan(t, w)
			w.Start(fleet.Policy{})
			rig.Pass(9 * time.Second)
			want(t, "created at first", w.Cloud.Counts().Created, 0)
			rig.Pass(9 * time.Minute)
			want(t, "later", w.Counts(), "1/0/1")
			rig.Pass(time.Minute)
			want(t, "after its expiry", w.Counts(), "0/0/1")
		})
	})
	t.Run("is ended when it has kept a launch out for two minutes", func(t *testing.T) {
		inWorld(t, opts, func(t *testing.T, w *rig.World) {
			orphan(t, w)
			p := w.Start(fleet.Policy{MaxCapacity: 1})
			rig.Pass(2 * time.Minute)
			want(t, "created at first", w.Cloud.Counts().Created, 0)
			wantCause(t, p, fleet.CauseAtMaxCapacity)
			rig.Pass(70 * time.Second)
			want(t, "later", w.Counts(), "0/0/1")
		})
	})
}

func TestStoppedSecondMachineOfARunnerIsDeleted(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		first := w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true})[0]
		second := first
		second.ID = "second"
		w.Cloud.Plant(second)
		p := w.Start(fleet.Policy{})
		rig.Pass(5 * time.Minute)
		want(t, "machines while both run", len(w.Cloud.Machines()), 2)
		w.Cloud.PowerOff(second.ID)
		rig.Pass(time.Minute)
		want(t, "deleted as a duplicate", len(p.Events(fleet.EventMachineDeleted, fleet.ReasonDuplicateMachine)), 1)
		want(t, "machine left", w.Cloud.Machines()[0].ID, first.ID)
	})
}

func TestLostRepliesMakeOneRecordAndOneMachine(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		var records, creates atomic.Int32
		w.Server.SetHooks(adminapitest.Hooks{After: func(_ context.Context, c adminapitest.Call) error {
			if c.Operation == adminapitest.OpCreateRunner && records.Add(1) <= 7 {
				return errors.New("connection reset")
			}
			return nil
		}})
		w.Cloud.SetHook(func(_ context.Context, c providertest.Call) providertest.Fault {
			return providertest.Fault{LoseReply: c.Op == providertest.OpCreate && creates.Add(1) <= 5}
		})
		w.Start(fleet.Policy{})
		w.Queue(1, time.Minute)
		rig.Pass(5 * time.Minute)
		want(t, "records", len(w.Server.Runners(rig.FleetID)), 1)
		want(t, "created", w.Cloud.Counts().Created, 1)
		want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 1)
		want(t, "machines", len(w.Cloud.Machines()), 0)
	})
}

func TestFailedDeleteIsRepeated(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 20, Busy: true, TaskDuration: time.Second})
		w.Cloud.SetHook(failing(providertest.OpDelete, provider.ErrThrottled))
		p := w.Start(fleet.Policy{})
		rig.Pass(time.Hour)
		want(t, "warnings", len(p.Events(fleet.EventWarning)), 1)
		wantAtMost(t, "Delete calls", w.Cloud.Counts().DeleteCalls, 400)
		w.Cloud.SetHook(nil)
		rig.Pass(2 * time.Minute)
		want(t, "machines", len(w.Cloud.Machines()), 0)
	})
}

func TestRefusedTokenDeletesNothing(t *testing.T) {
	for _, access := range []adminapitest.Access{adminapitest.AccessRevoked, adminapitest.AccessDemoted} {
		inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
			w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 5, Busy: true})
			p := w.Start(fleet.Policy{})
			rig.Pass(time.Minute)
			w.Server.SetAccess(access)
			rig.Pass(time.Hour)
			wantCause(t, p, fleet.CauseUnauthorized)
			want(t, "Delete calls", w.Cloud.Counts().DeleteCalls, 0)
			w.Server.SetAccess(adminapitest.AccessGranted)
			rig.Pass(20 * time.Second)
			wantCause(t, p, fleet.CauseOK)
		})
	}
}

func TestServerIsToldOfMachinesThatWentWhileNoManagerRan(t *testing.T) {
	inWorld(t, later(), func(t *testing.T, w *rig.World) {
		m := w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true, TaskDuration: time.Second})[0]
		rig.Pass(time.Minute)
		w.Cloud.Vanish(m.ID)
		w.Start(fleet.Policy{})
		rig.Pass(time.Minute)
		r, _ := w.Server.Runner(m.RunnerID)
		want(t, "reported", r.ProviderDeletedAt.IsZero(), false)
	})
}

func TestQuotaIsProbedSoonAfterATaskEnds(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Cloud.SetHook(func(ctx context.Context, c providertest.Call) providertest.Fault {
			if len(w.Cloud.Machines()) > 0 {
				return failing(providertest.OpCreate, provider.ErrQuota)(ctx, c)
			}
			return providertest.Fault{}
		})
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true, TaskDuration: time.Hour})
		w.Queue(1, forever)
		p := w.Start(fleet.Policy{})
		rig.Pass(time.Hour - time.Second)
		wantCause(t, p, fleet.CauseQuota)
		want(t, "the cloud's message", strings.Contains(p.Fleet().Message, "the cloud's own words"), true)
		rig.Pass(15 * time.Second)
		want(t, "created", w.Cloud.Counts().Created, 1)
	})
}
