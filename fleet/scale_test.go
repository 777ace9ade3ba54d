package fleet_test

import (
	"context"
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

func TestEachTaskGetsOneMachineWhichThenGoes(t *testing.T) {
	inBothModes(t, rig.Options{StayOn: true}, func(t *testing.T, w *rig.World) {
		p := w.Start(fleet.Policy{})
		w.Queue(20, time.Minute)
		rig.Pass(10 * time.Second)
		wantCause(t, p, fleet.CauseBooting)
		want(t, "queued", p.Fleet().Queued, 20)
		rig.Pass(3 * time.Minute)

		want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 20)
		want(t, "created", w.Cloud.Counts().Created, 20)
		want(t, "machines left", len(w.Cloud.Machines()), 0)
		want(t, "launch events", len(p.Events(fleet.EventLaunched, fleet.ReasonTaskQueued)), 20)
		want(t, "registrations", len(p.Events(fleet.EventRegistered)), 20)
		want(t, "delete events", len(p.Events(fleet.EventMachineDeleted, fleet.ReasonRunnerTerminated)), 20)
		want(t, "all events", len(p.Events("")), 60)
		want(t, "runners still shown", len(p.Runners(rig.FleetID)), 0)
		wantCause(t, p, fleet.CauseOK)
		for _, r := range w.Server.Runners(rig.FleetID) {
			want(t, "ephemeral", r.Ephemeral, true)
			want(t, "owner tag", r.Tags[adminapi.ManagerTag], rig.ManagerID)
		}
	})
}

func TestCapacities(t *testing.T) {
	for name, c := range map[string]struct {
		policy fleet.Policy
		tasks  int
		counts string
		cause  fleet.Cause
	}{
		"spares alone":           {fleet.Policy{WarmCapacity: 3}, 0, "0/3/0", fleet.CauseOK},
		"spares on top of tasks": {fleet.Policy{WarmCapacity: 3}, 5, "0/3/5", fleet.CauseOK},
		"the cap takes spares":   {fleet.Policy{WarmCapacity: 3, MaxCapacity: 6}, 5, "0/1/5", fleet.CauseOK},
		"the cap holds tasks":    {fleet.Policy{MaxCapacity: 4}, 9, "0/0/4", fleet.CauseAtMaxCapacity},
		"fixed size":             {fleet.Policy{WarmCapacity: 4, MaxCapacity: 4}, 1, "0/3/1", fleet.CauseOK},
		"paused":                 {fleet.Policy{WarmCapacity: 2, Paused: true}, 3, "0/0/0", fleet.CausePaused},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				p := w.Start(c.policy)
				w.Queue(c.tasks, forever)
				rig.Pass(10 * time.Minute)
				want(t, "pending/idle/busy", w.Counts(), c.counts)
				want(t, "deleted", w.Cloud.Counts().Deleted, 0)
				wantCause(t, p, c.cause)
			})
		})
	}
}

func TestSurplusGoesOnlyAfterItsIdleTimeout(t *testing.T) {
	for _, skew := range []time.Duration{0, -time.Hour, time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			inWorld(t, rig.Options{Server: adminapitest.Options{ClockOffset: skew}}, func(t *testing.T, w *rig.World) {
				p := w.Start(fleet.Policy{WarmCapacity: 1, IdleTimeout: 2 * time.Minute})
				tasks := w.Queue(4, forever)
				rig.Pass(10 * time.Second)
				for _, id := range tasks {
					w.Server.WithdrawTask(id)
				}
				rig.Pass(30 * time.Second)
				want(t, "booting runners are left to finish", w.Counts(), "5/0/0")
				rig.Pass(2 * time.Minute)
				want(t, "just before the timeout", w.Counts(), "0/5/0")
				rig.Pass(15 * time.Second)
				want(t, "just after it", w.Counts(), "0/1/0")
				want(t, "retired", len(p.Events(fleet.EventRetired, fleet.ReasonSurplus)), 4)
				want(t, "machines", len(w.Cloud.Machines()), 1)
			})
		})
	}
}

func TestNoSurplusIsRetiredWhileATaskIsQueuedOrReserved(t *testing.T) {
	for name, server := range map[string]adminapitest.Options{
		"queued":   {PickupDelay: time.Minute},
		"reserved": {DeliveryDelay: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, rig.Options{Server: server}, func(t *testing.T, w *rig.World) {
				w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 5})
				w.Queue(1, forever)
				w.Start(fleet.Policy{})
				rig.Pass(55 * time.Second)
				want(t, "DELETEs while it waits", w.Server.Requests(adminapitest.OpDeleteRunner), 0)
				rig.Pass(30 * time.Second)
				want(t, "afterwards", w.Counts(), "0/0/1")
			})
		})
	}
}

// oddCount overstates the idle runners in one reading.
type oddCount struct {
	fleet.Server
	lie atomic.Bool
}

func (s *oddCount) GetCapacity(ctx context.Context, id string, q adminapi.CapacityQuery) (adminapi.Capacity, error) {
	c, err := s.Server.GetCapacity(ctx, id, q)
	if s.lie.Swap(false) {
		c.IdleRunners += 3
	}
	return c, err
}

func TestOneOddCountRetiresNothing(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		server := &oddCount{Server: w.Server}
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 3})
		p := w.Run(t.Context(), fleet.Options{Server: server}, []fleet.Spec{w.Spec(fleet.Policy{WarmCapacity: 3})})
		rig.Pass(time.Minute)
		server.lie.Store(true)
		p.Wake()
		rig.Pass(time.Minute)
		want(t, "DELETEs", w.Server.Requests(adminapitest.OpDeleteRunner), 0)
	})
}

func TestATaskThatLandsAsItsRunnerIsRetired(t *testing.T) {
	for mode, canceled := range map[adminapitest.Mode]int{adminapitest.Base: 1, adminapitest.Later: 0} {
		t.Run(mode.String(), func(t *testing.T) {
			inWorld(t, rig.Options{Server: adminapitest.Options{Mode: mode}}, func(t *testing.T, w *rig.World) {
				w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{})
				w.Server.SetHooks(before(adminapitest.OpDeleteRunner, func(adminapitest.Call) error {
					w.Queue(1, time.Minute)
					return nil
				}))
				p := w.Start(fleet.Policy{})
				rig.Pass(5 * time.Minute)
				want(t, "canceled", w.Server.CanceledByDelete(), canceled)
				want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 1-canceled)
				want(t, "lost races reported", len(p.Events(fleet.EventRaceLost)), canceled)
				want(t, "machines", len(w.Cloud.Machines()), 0)
			})
		})
	}
}

func TestARunnerIsReadAgainJustBeforeItIsRetired(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{})
		w.Server.SetHooks(before(adminapitest.OpGetRunner, func(adminapitest.Call) error {
			if w.Tasks() == 0 {
				w.Queue(1, time.Minute)
			}
			return nil
		}))
		w.Start(fleet.Policy{})
		rig.Pass(5 * time.Minute)
		want(t, "DELETEs", w.Server.Requests(adminapitest.OpDeleteRunner), 0)
		want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 1)
	})
}

func TestRunnersOfOthersAreNeverRetired(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Plant("other", rig.FleetID, adminapitest.PlantOptions{})
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Reusable: true})
		w.Server.Plant(rig.FleetID, adminapitest.PlantOptions{})
		w.Start(fleet.Policy{})
		rig.Pass(5 * time.Minute)
		w.Server.EditFleet(rig.FleetID, adminapi.FleetUpdate{Enabled: new(false)})
		rig.Pass(5 * time.Minute)
		want(t, "pending/idle/busy", w.Counts(), "0/3/0")
		want(t, "machines", len(w.Cloud.Machines()), 2)
	})
}

func TestDisabledFleet(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true, TaskDuration: 5 * time.Minute})
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Age: time.Second})
		p := w.Start(fleet.Policy{WarmCapacity: 4, IdleTimeout: time.Hour})
		rig.Pass(time.Second)
		want(t, "before", w.Counts(), "3/1/1")

		w.Server.EditFleet(rig.FleetID, adminapi.FleetUpdate{Enabled: new(false)})
		rig.Pass(30 * time.Second)
		want(t, "disabled", w.Counts(), "0/0/1")
		wantCause(t, p, fleet.CauseDisabled)
		rig.Pass(6 * time.Minute)
		want(t, "succeeded", w.Tasks(adminapi.TaskSucceeded), 1)
		want(t, "machines", len(w.Cloud.Machines()), 0)
		want(t, "boot failures", len(p.Events(fleet.EventBootFailed)), 0)

		w.Server.EditFleet(rig.FleetID, adminapi.FleetUpdate{Enabled: new(true)})
		rig.Pass(2 * time.Minute)
		want(t, "enabled again", w.Counts(), "0/4/0")
	})
}

func TestScalingUpWaitsForNoListing(t *testing.T) {
	inWorld(t, rig.Options{Cloud: providertest.MemoryOptions{ListLatency: time.Hour}}, func(t *testing.T, w *rig.World) {
		w.Server.SetHooks(adminapitest.Hooks{Before: func(ctx context.Context, c adminapitest.Call) error {
			if c.Operation == adminapitest.OpListRunners {
				<-ctx.Done()
			}
			return ctx.Err()
		}})
		w.Queue(3, forever)
		w.Start(fleet.Policy{})
		rig.Pass(time.Millisecond)
		want(t, "created", w.Cloud.Counts().Created, 3)
	})
}

func TestMaxLaunchBatchSizeBoundsLaunchesInFlight(t *testing.T) {
	inWorld(t, rig.Options{Cloud: providertest.MemoryOptions{CreateLatency: 10 * time.Second, AcceptLatency: time.Second}}, func(t *testing.T, w *rig.World) {
		w.Queue(7, forever)
		w.Start(fleet.Policy{MaxLaunchBatchSize: 3})
		for _, created := range []int{3, 6, 7} {
			rig.Pass(9 * time.Second)
			want(t, "created", w.Cloud.Counts().Created, created)
		}
	})
}

func TestWrongArchitectureLaunchesNothingButStillCleansUp(t *testing.T) {
	inWorld(t, rig.Options{Cloud: providertest.MemoryOptions{Info: provider.Info{Architecture: "arm64"}}}, func(t *testing.T, w *rig.World) {
		w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true, TaskDuration: time.Second})
		p := w.Start(fleet.Policy{WarmCapacity: 1})
		rig.Pass(time.Minute)
		wantCause(t, p, fleet.CauseMisconfigured)
		want(t, "machines", len(w.Cloud.Machines()), 0)
	})
}

func TestQuietFleetIsSilentAndCheap(t *testing.T) {
	inBothModes(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		p := w.Start(fleet.Policy{WarmCapacity: 2})
		rig.Pass(5 * time.Minute)
		admin, lists, events := w.Server.Requests(), w.Cloud.Counts().ListCalls, len(p.Events(""))
		rig.Pass(time.Hour)
		wantAtMost(t, "admin requests in an hour", w.Server.Requests()-admin, 8*60)
		wantAtMost(t, "listings in an hour", w.Cloud.Counts().ListCalls-lists, 4*60)
		want(t, "events", len(p.Events("")), events)
	})
}

func TestPollIntervalTurnsLongPollingOff(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		p := w.Run(t.Context(), fleet.Options{PollInterval: 10 * time.Second}, []fleet.Spec{w.Spec(fleet.Policy{})})
		rig.Pass(time.Second)
		w.Queue(1, forever)
		rig.Pass(8 * time.Second)
		want(t, "created within the interval", w.Cloud.Counts().Created, 0)
		rig.Pass(2 * time.Second)
		want(t, "created after it", w.Cloud.Counts().Created, 1)

		w.Queue(1, forever)
		p.Wake()
		rig.Pass(time.Millisecond)
		want(t, "created after Wake", w.Cloud.Counts().Created, 2)
	})
}
