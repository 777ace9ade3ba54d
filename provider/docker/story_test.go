package docker_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
)

// story is the real reconciler between an in-memory server and stand-in engines,
// in virtual time.
type story struct {
	*adminapitest.Server
	manager *fleet.Manager
}

// tell runs plot with a fleet for each engine.
func tell(t *testing.T, engines map[string]*standIn, plot func(*testing.T, story)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer cancel()

		server := adminapitest.NewServer(adminapitest.Options{})
		var specs []fleet.Spec
		for id, e := range engines {
			server.AddFleet(id, "dev")
			specs = append(specs, fleet.Spec{ID: id, Provider: e.open(t)})
			e.onStart = func(c container.CreateRequest) {
				runner, err := server.Register(bootstrap.Token(c.Cmd[len(c.Cmd)-1]), "dev", bootstrap.Tags{adminapi.ManagerTag: "prod"})
				if err != nil {
					t.Errorf("a container could not register: %v", err)
					return
				}
				wg.Go(func() {
					select {
					case <-runner.Done():
						e.exit(runner.ID())
					case <-ctx.Done():
					}
				})
			}
		}
		manager, err := fleet.NewManager(fleet.Options{ManagerID: "prod", Server: server})
		if err == nil {
			err = manager.SetFleets(specs)
		}
		if err != nil {
			t.Fatal(err)
		}
		wg.Go(func() { _ = manager.Run(ctx) })
		plot(t, story{server, manager})
	})
}

func (s story) wantTasks(t *testing.T, fleetID string, state adminapi.TaskState, want int) {
	t.Helper()
	if got := s.CountTasks(fleetID, state); got != want {
		t.Fatalf("%d tasks of %s are %s, want %d; events: %+v", got, fleetID, state, want, s.manager.RecentEvents(fleetID))
	}
}

func TestSevenMinutePullWithTenTasksIsOnePullAndTenContainers(t *testing.T) {
	e := newStandIn(false)
	e.pullTime = 7 * time.Minute
	tell(t, map[string]*standIn{"linux": e}, func(t *testing.T, s story) {
		s.QueueTasks("linux", 10, adminapitest.TaskSpec{Duration: 5 * time.Minute})
		time.Sleep(e.pullTime - time.Second)
		if records := s.Runners("linux"); len(records) > 0 {
			t.Errorf("%d tokens are ageing during the pull", len(records))
		}
		time.Sleep(time.Minute)
		s.wantTasks(t, "linux", adminapi.TaskRunning, 10)
		if calls := e.Calls(); calls["pull"] != 1 || calls["create"] != 10 || e.count() != 10 {
			t.Errorf("%d containers after the calls %v", e.count(), calls)
		}
		time.Sleep(10 * time.Minute)
		if s.wantTasks(t, "linux", adminapi.TaskSucceeded, 10); e.count() != 0 {
			t.Errorf("%d containers are left", e.count())
		}
	})
}

func TestPullThatFailsInsideA200StreamLeavesNothing(t *testing.T) {
	e := newStandIn(false)
	e.pullFailure = "unexpected EOF in layer 3"
	tell(t, map[string]*standIn{"linux": e}, func(t *testing.T, s story) {
		s.QueueTasks("linux", 10, adminapitest.TaskSpec{Duration: time.Minute})
		time.Sleep(time.Hour)
		if records := s.Runners("linux"); len(records) > 0 || e.count() > 0 {
			t.Errorf("%d records and %d containers are left", len(records), e.count())
		}
		if status := s.manager.Status().Fleets[0]; status.Cause != fleet.CauseMisconfigured || !strings.Contains(status.Message, "layer 3") {
			t.Errorf("the cause is %s: %s", status.Cause, status.Message)
		}
		e.locked(func() { e.pullFailure = "" })
		time.Sleep(15 * time.Minute)
		s.wantTasks(t, "linux", adminapi.TaskSucceeded, 10)
	})
}

func TestHungOrRestartingEngineStallsNoOtherFleetAndRecovers(t *testing.T) {
	for name, fault := range map[string]cloudtest.Fault{"hung": {Hang: true}, "restarting": {Drop: true}} {
		t.Run(name, func(t *testing.T) {
			sick, well := newStandIn(true), newStandIn(true)
			afflict := func(fault cloudtest.Fault) {
				for _, action := range []string{"ping", "image", "create", "start", "inspect", "list", "remove", "events"} {
					sick.Always(action, fault)
				}
			}
			tell(t, map[string]*standIn{"sick": sick, "well": well}, func(t *testing.T, s story) {
				s.QueueTask("sick", adminapitest.TaskSpec{Duration: 20 * time.Minute})
				time.Sleep(time.Minute)
				afflict(fault)
				s.QueueTasks("sick", 3, adminapitest.TaskSpec{Duration: time.Minute})
				time.Sleep(time.Minute)
				s.QueueTasks("well", 3, adminapitest.TaskSpec{Duration: time.Minute})
				time.Sleep(5 * time.Second)
				s.wantTasks(t, "well", adminapi.TaskRunning, 3)

				time.Sleep(10 * time.Minute)
				afflict(cloudtest.Fault{})
				time.Sleep(20 * time.Minute)
				if s.wantTasks(t, "sick", adminapi.TaskSucceeded, 4); sick.count()+well.count() != 0 {
					t.Errorf("%d and %d containers are left", sick.count(), well.count())
				}
			})
		})
	}
}

func TestContainerThatAKilledManagerNeverStartedIsReplacedSoon(t *testing.T) {
	e := newStandIn(true)
	tell(t, map[string]*standIn{"linux": e}, func(t *testing.T, s story) {
		grant, err := s.CreateRunner(t.Context(), "linux", adminapi.CreateRunnerRequest{IdempotencyKey: "before-the-kill", Ephemeral: true})
		if err != nil {
			t.Fatal(err)
		}
		e.Inject("start", cloudtest.Fault{Drop: true})
		if _, err := e.open(t).Create(t.Context(), request(grant.Runner.ID)); err == nil || e.count() != 1 {
			t.Fatalf("got %v, and %d containers", err, e.count())
		}
		s.QueueTask("linux", adminapitest.TaskSpec{})
		time.Sleep(90 * time.Second)
		if s.wantTasks(t, "linux", adminapi.TaskSucceeded, 1); e.count() > 1 {
			t.Errorf("%d containers are left", e.count())
		}
	})
}

func TestHungStartOfOurOwnIsRepeatedAndNotReplaced(t *testing.T) {
	e := newStandIn(true)
	e.Inject("start", cloudtest.Fault{Hang: true})
	tell(t, map[string]*standIn{"linux": e}, func(t *testing.T, s story) {
		s.QueueTask("linux", adminapitest.TaskSpec{})
		time.Sleep(3 * time.Minute)
		if s.wantTasks(t, "linux", adminapi.TaskSucceeded, 1); len(s.Runners("linux")) != 1 {
			t.Errorf("the runners were %+v", s.Runners("linux"))
		}
	})
}
