package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider"
)

func TestUnreadableRunnersHoldUpNoOthers(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		for i := range 8 {
			w.Cloud.Plant(provider.Machine{Owner: provider.Owner{ManagerID: rig.ManagerID, FleetID: rig.FleetID}, RunnerID: fmt.Sprint("not-a-uuid-", i)})
		}
		w.Start(fleet.Policy{})
		rig.Pass(10 * time.Minute)
		w.Queue(20, time.Minute)
		rig.Pass(3 * time.Hour)
		want(t, "deletable machines left after 3h", len(w.Cloud.Machines())-8, 0)
	})
}

func TestSinglePassEndsWhenCreateRunnerKeepsFailing(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		w.Server.SetHooks(before(adminapitest.OpCreateRunner, func(adminapitest.Call) error { return errors.New("500") }))
		w.Queue(1, time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 6*time.Hour)
		defer cancel()
		began := time.Now()
		_ = w.Manager(fleet.Options{}, []fleet.Spec{w.Spec(fleet.Policy{})}).RunOnce(ctx)
		wantAtMost(t, "RunOnce", time.Since(began), 2*time.Minute)
	})
}

func TestProveOfAFleetThatTheServerLacksFails(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		p := w.Run(t.Context(), fleet.Options{}, []fleet.Spec{{ID: "absent", Provider: w.Cloud}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := p.Prove(ctx, "absent"); errors.Is(err, context.DeadlineExceeded) {
			t.Error("Prove hung for an hour")
		}
	})
}

type oddState struct {
	*adminapitest.Server
	reads atomic.Int64
}

func (s *oddState) GetRunner(ctx context.Context, f, id string) (adminapi.Runner, error) {
	time.Sleep(5 * time.Millisecond)
	s.reads.Add(1)
	r, err := s.Server.GetRunner(ctx, f, id)
	if r.State == adminapi.RunnerBusy {
		r.State = "draining"
	}
	return r, err
}

func TestUnrecognisedRunnerStateCausesNoRequestStorm(t *testing.T) {
	inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
		m := w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Busy: true})[0]
		s := &oddState{Server: w.Server}
		w.Run(t.Context(), fleet.Options{Server: s}, []fleet.Spec{w.Spec(fleet.Policy{})})
		rig.Pass(time.Minute)
		w.Kill(m.ID)
		w.Cloud.PowerOff(m.ID)
		rig.Pass(2 * time.Minute)
		wantAtMost(t, "GetRunner calls", s.reads.Load(), 50)
	})
}

// outage fails every call while down. Heartbeats stand still until the runners have reconnected.
type outage struct {
	*adminapitest.Server
	frozen atomic.Pointer[map[string]time.Time]
}

func (s *outage) freeze(r adminapi.Runner) adminapi.Runner {
	if m := s.frozen.Load(); m != nil {
		r.LastSeenAt = (*m)[r.ID]
	}
	return r
}

func (s *outage) GetRunner(ctx context.Context, f, id string) (adminapi.Runner, error) {
	r, err := s.Server.GetRunner(ctx, f, id)
	return s.freeze(r), err
}

func (s *outage) ListRunners(ctx context.Context, f string, states ...adminapi.RunnerState) iter.Seq2[adminapi.Runner, error] {
	return func(yield func(adminapi.Runner, error) bool) {
		for r, err := range s.Server.ListRunners(ctx, f, states...) {
			if !yield(s.freeze(r), err) {
				return
			}
		}
	}
}

func TestServerOutageMakesNoSpareLookHung(t *testing.T) {
	hit := 0
	for i := range 60 {
		inWorld(t, rig.Options{}, func(t *testing.T, w *rig.World) {
			s := &outage{Server: w.Server}
			w.Plant(rig.ManagerID, rig.FleetID, adminapitest.PlantOptions{Count: 5})
			p := w.Run(t.Context(), fleet.Options{Server: s}, []fleet.Spec{w.Spec(fleet.Policy{WarmCapacity: 5})})
			rig.Pass(time.Minute + time.Duration(i)*time.Second)
			seen := map[string]time.Time{}
			for _, r := range w.Server.Runners(rig.FleetID) {
				seen[r.ID] = r.LastSeenAt
			}
			s.frozen.Store(&seen)
			w.Server.SetHooks(adminapitest.Hooks{Before: func(context.Context, adminapitest.Call) error { return errors.New("502") }})
			rig.Pass(4 * time.Minute)
			w.Server.SetHooks(adminapitest.Hooks{})
			rig.Pass(4 * time.Second)
			s.frozen.Store(nil)
			rig.Pass(time.Minute)
			if len(p.Events(fleet.EventRetired, fleet.ReasonRunnerHung)) > 0 {
				hit++
			}
		})
	}
	want(t, "outages of 60 after which healthy spares were retired", hit, 0)
}
