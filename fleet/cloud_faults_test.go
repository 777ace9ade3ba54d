package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func TestUndeletableMachinesHoldUpNoOthers(t *testing.T) {
	for _, n := range []int{4, 5, 8} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				stuck := map[string]bool{}
				for _, m := range w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: n, Busy: true, TaskDuration: time.Second}) {
					stuck[m.ID] = true
				}
				w.Cloud.SetHook(func(_ context.Context, c providertest.Call) (f providertest.Fault) {
					if c.Op == providertest.OpDelete && stuck[c.Machine.ID] {
						f.Err = errors.New("deletion protection")
					}
					return f
				})
				w.Start(fleet.Policy{})
				rig.Pass(10 * time.Minute)
				w.Queue(20, time.Minute)
				rig.Pass(3 * time.Hour)
				want(t, "deletable machines left after 3h", len(w.Cloud.Machines())-n, 0)
			})
		})
	}
}

// phantom lists an instance while its operation runs, and then refuses it, as GCE and Azure do.
type phantom struct {
	*providertest.Memory
	spot, thenSucceed bool
}

func (p *phantom) Create(ctx context.Context, req provider.CreateRequest) (provider.Machine, error) {
	m := p.Plant(provider.Machine{Owner: req.Owner, RunnerID: req.RunnerID, State: provider.StateStarting, Spot: p.spot && !req.OnDemand})
	req.Accept()
	select {
	case <-time.After(15 * time.Second):
	case <-ctx.Done():
	}
	p.Vanish(m.ID)
	if p.thenSucceed {
		return p.Memory.Create(ctx, req)
	}
	return provider.Machine{}, fmt.Errorf("%w: ZONE_RESOURCE_POOL_EXHAUSTED", provider.ErrNoCapacity)
}

func TestRefusalOfAListedMachineIsNoFailedBoot(t *testing.T) {
	for _, spot := range []bool{false, true} {
		t.Run(fmt.Sprint("spot=", spot), func(t *testing.T) {
			inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
				p := w.Run(t.Context(), fleet.Options{}, []fleet.Spec{{ID: rig.FleetID, Provider: &phantom{Memory: w.Cloud, spot: spot}}})
				w.Queue(1, time.Minute)
				rig.Pass(30 * time.Minute)
				want(t, "boot failures", len(p.Events(fleet.EventBootFailed)), 0)
				want(t, "reclaims", len(p.Events(fleet.EventReclaimed)), 0)
				want(t, "breaker", len(p.Events(fleet.EventWarning, fleet.ReasonSpotSuspended)), 0)
				wantAtMost(t, "cause changes", len(p.Events(fleet.EventCauseChanged)), 1)
			})
		})
	}
}

func TestFailedBootAfterASpotFallbackIsNoReclaim(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.BootAs(rig.Boot{After: time.Minute, PowerOff: true})
		p := w.Run(t.Context(), fleet.Options{}, []fleet.Spec{{ID: rig.FleetID, Provider: &phantom{Memory: w.Cloud, spot: true, thenSucceed: true}}})
		w.Queue(1, time.Minute)
		rig.Pass(4 * time.Minute)
		want(t, "reclaims", len(p.Events(fleet.EventReclaimed)), 0)
	})
}

type puller struct {
	*providertest.Memory
	down atomic.Bool
}

func (p *puller) Prepare(context.Context) error {
	if p.down.Load() {
		return errors.New("the engine is restarting")
	}
	return nil
}

func TestFailedPrepareClearsWithoutDemand(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		c := &puller{Memory: w.Cloud}
		c.down.Store(true)
		p := w.Run(t.Context(), fleet.Options{}, []fleet.Spec{{ID: rig.FleetID, Provider: c, Policy: fleet.Policy{WarmCapacity: 1}}})
		rig.Pass(10 * time.Second)
		_ = p.SetFleets([]fleet.Spec{{ID: rig.FleetID, Provider: c}})
		c.down.Store(false)
		rig.Pass(6 * time.Hour)
		wantCause(t, p, fleet.CauseOK)
	})
}

func TestLateStockOutIsNoCapacity(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.SetBoot(func(_ provider.CreateRequest, m provider.Machine) rig.Boot {
			m.State, m.NoCapacity = provider.StateFailed, true
			w.Cloud.Plant(m)
			return rig.Boot{Hang: true}
		})
		p := w.Start(fleet.Policy{})
		w.Queue(1, time.Minute)
		rig.Pass(5 * time.Minute)
		wantCause(t, p, fleet.CauseNoCapacity)
		want(t, "boot failures", len(p.Events(fleet.EventBootFailed)), 0)
	})
}
