package adminapi_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/bootstrap"
)

func TestIdempotencyKey(t *testing.T) {
	eachMode(t, func(t *testing.T, a api, server *adminapitest.Server) {
		ctx := t.Context()
		first := ok(a.CreateRunner(ctx, fleetID, request("key")))(t)
		equal(t, "runner URL", first.RunnerAPIURL, baseURL)
		equal(t, "expiry", first.ExpiresAt, time.Now().Add(10*time.Minute))
		equal(t, "state", first.Runner.State, adminapi.RunnerPending)

		time.Sleep(time.Minute)
		server.EditFleet(fleetID, adminapi.FleetUpdate{Enabled: new(false), RunnerVersion: new("v2.0.0")})
		equal(t, "a replay", ok(a.CreateRunner(ctx, fleetID, request(" key ")))(t), first)
		wantErr(t, errOf(a.CreateRunner(ctx, fleetID, request("other"))), adminapi.ErrFleetDisabled)
		server.EditFleet(fleetID, adminapi.FleetUpdate{Enabled: new(true)})

		bound := request("key")
		bound.TaskID = strangerID
		wantErr(t, errOf(a.CreateRunner(ctx, fleetID, bound)), adminapi.ErrAlreadyExists)

		runner := ok(server.Register(first.Token, version, nil))(t)
		equal(t, "a replay once registered", ok(a.CreateRunner(ctx, fleetID, request("key")))(t).Runner.State, adminapi.RunnerIdle)
		runner.Interrupt()
		if again := ok(a.CreateRunner(ctx, fleetID, request("key")))(t).Runner; again.ID == first.Runner.ID || again.RunnerVersion != "v2.0.0" {
			t.Errorf("the key of a terminated runner gave %+v, want a new runner of the new version", again)
		}
	})
}

func TestKeyScopeAndReusableRunnersDependOnTheServer(t *testing.T) {
	for mode, want := range map[adminapitest.Mode][2]error{
		adminapitest.Base:  {adminapi.ErrAlreadyExists, nil},
		adminapitest.Later: {nil, adminapi.ErrInvalid},
	} {
		eachWay(t, adminapitest.Options{Mode: mode}, func(t *testing.T, a api, server *adminapitest.Server) {
			server.AddFleet("second", version)
			ok(a.CreateRunner(t.Context(), fleetID, request("key")))(t)
			wantErr(t, errOf(a.CreateRunner(t.Context(), "second", request("key"))), want[0])
			wantErr(t, errOf(a.CreateRunner(t.Context(), fleetID, adminapi.CreateRunnerRequest{})), want[1])
		})
	}
}

func TestLostReplyIsReplayedAcrossAnUpgrade(t *testing.T) {
	eachWay(t, adminapitest.Options{}, func(t *testing.T, a api, server *adminapitest.Server) {
		server.SetHooks(adminapitest.Hooks{After: func(context.Context, adminapitest.Call) error {
			if server.Counts(fleetID).PendingRunners > 0 {
				return errors.New("the reply was lost")
			}
			return nil
		}})
		if _, err := a.CreateRunner(t.Context(), fleetID, request("key")); err == nil {
			t.Fatal("the lost reply arrived")
		}
		server.SetHooks(adminapitest.Hooks{})
		server.SetMode(adminapitest.Later, 0)
		time.Sleep(6 * time.Minute)

		replayed := ok(a.CreateRunner(t.Context(), fleetID, request("key")))(t)
		equal(t, "runners", server.Runners(fleetID), []adminapi.Runner{replayed.Runner})
		fresh := ok(a.CreateRunner(t.Context(), fleetID, request("next")))(t)
		equal(t, "tags after the upgrade", fresh.Runner.Tags, bootstrap.Tags{"fleet_manager_id": "prod", "runner_provider": "aws"})
	})
}

func TestBoundTaskIsReservedAndReleased(t *testing.T) {
	eachMode(t, func(t *testing.T, a api, server *adminapitest.Server) {
		req := request("key")
		req.TaskID = server.QueueTask(fleetID, adminapitest.TaskSpec{})
		grant := ok(a.CreateRunner(t.Context(), fleetID, req))(t)
		equal(t, "runnable", server.Counts(fleetID).RunnableTasks, 0)
		req.IdempotencyKey = "second"
		wantErr(t, errOf(a.CreateRunner(t.Context(), fleetID, req)), adminapi.ErrInvalid)

		ended := ok(a.DeleteRunner(t.Context(), fleetID, grant.Runner.ID, adminapi.RunnerPending))(t)
		equal(t, "reason", ended.TerminationReason, "requested")
		equal(t, "runnable again", server.Counts(fleetID).RunnableTasks, 1)
		wantErr(t, errOf(server.Register(grant.Token, version, nil)), adminapi.ErrUnauthorized)
	})
}

func TestDeletingABusyRunner(t *testing.T) {
	eachWay(t, adminapitest.Options{}, func(t *testing.T, a api, server *adminapitest.Server) {
		id := server.Plant(fleetID, adminapitest.PlantOptions{Busy: true})[0].ID()
		equal(t, "state in the reply", ok(a.DeleteRunner(t.Context(), fleetID, id, adminapi.RunnerIdle))(t).State, adminapi.RunnerBusy)
		equal(t, "canceled", []int{server.CountTasks(fleetID, adminapi.TaskCanceled), server.CanceledByDelete()}, []int{1, 1})
		equal(t, "the first reason is kept", ok(a.DeleteRunner(t.Context(), fleetID, id))(t).TerminationReason, "task_completed")

		id = server.Plant(fleetID, adminapitest.PlantOptions{Busy: true, Reusable: true})[0].ID()
		wantErr(t, errOf(a.DeleteRunner(t.Context(), fleetID, id)), adminapi.ErrStateConflict)
		wantErr(t, errOf(a.DeleteRunner(t.Context(), fleetID, "not-a-uuid")), adminapi.ErrInvalid)
	})
	eachWay(t, adminapitest.Options{Mode: adminapitest.Later}, func(t *testing.T, a api, server *adminapitest.Server) {
		runner := server.Plant(fleetID, adminapitest.PlantOptions{Busy: true})[0]
		wantErr(t, errOf(a.DeleteRunner(t.Context(), fleetID, runner.ID(), adminapi.RunnerPending, adminapi.RunnerIdle)), adminapi.ErrStateConflict)
		equal(t, "the task still ran", runner.Finish(), true)
		wantErr(t, errOf(a.DeleteRunner(t.Context(), fleetID, runner.ID(), adminapi.RunnerIdle)), adminapi.ErrStateConflict)
	})
}

func TestEachFeatureIsDetectedAlone(t *testing.T) {
	for _, f := range []adminapitest.Feature{adminapitest.ConditionalDelete, adminapitest.Ownership, adminapitest.ProviderDeleted, adminapitest.BareRunnerURL} {
		eachWay(t, adminapitest.Options{Features: f, URL: "https://sp.example.com/prefix/"}, func(t *testing.T, a api, _ *adminapitest.Server) {
			equal(t, "conditional", ok(a.SupportsConditionalDelete(t.Context(), fleetID))(t), f == adminapitest.ConditionalDelete)
			grant := ok(a.CreateRunner(t.Context(), fleetID, request("key")))(t)
			equal(t, "owned", grant.Runner.Tags[adminapi.ManagerTag] == "prod", f == adminapitest.Ownership)
			equal(t, "runner URL", grant.RunnerAPIURL, "https://sp.example.com/prefix")
			err := a.ReportProviderDeleted(t.Context(), fleetID, grant.Runner.ID, owner)
			equal(t, "has the route", !errors.Is(err, errors.ErrUnsupported), f == adminapitest.ProviderDeleted)
		})
	}
}

func TestProviderDeletedNeedsTheTerminatedRunnersOwner(t *testing.T) {
	eachWay(t, adminapitest.Options{Mode: adminapitest.Later}, func(t *testing.T, a api, server *adminapitest.Server) {
		runner := server.Plant(fleetID, adminapitest.PlantOptions{Ownership: owner})[0]
		wantErr(t, a.ReportProviderDeleted(t.Context(), fleetID, runner.ID(), owner), adminapi.ErrInvalid)
		runner.Interrupt()
		wantErr(t, a.ReportProviderDeleted(t.Context(), fleetID, runner.ID(), adminapi.Ownership{ManagerID: "prod-2", Provider: "aws"}), adminapi.ErrInvalid)
		first := time.Now()
		for range 2 {
			wantErr(t, a.ReportProviderDeleted(t.Context(), fleetID, runner.ID(), owner), nil)
			time.Sleep(time.Minute)
		}
		equal(t, "providerDeletedAt", ok(a.GetRunner(t.Context(), fleetID, runner.ID()))(t).ProviderDeletedAt, first)
	})
}

func TestBurstPaysForOneDetection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, adminapitest.Options{Hooks: adminapitest.Hooks{Before: func(context.Context, adminapitest.Call) error {
			time.Sleep(50 * time.Millisecond)
			return nil
		}}})
		var burst sync.WaitGroup
		for i := range 100 {
			burst.Go(func() {
				wantErr(t, errOf(client.CreateRunner(t.Context(), fleetID, request(fmt.Sprint(i)))), nil)
				wantErr(t, errOf(client.SupportsConditionalDelete(t.Context(), fleetID)), nil)
				wantErr(t, client.ReportProviderDeleted(t.Context(), fleetID, strangerID, owner), errors.ErrUnsupported)
			})
		}
		burst.Wait()
		equal(t, "creates, probes and reports", []int{
			server.Requests(adminapitest.OpCreateRunner), server.Requests(adminapitest.OpDeleteRunner), server.Requests(adminapitest.OpReportProviderDeleted),
		}, []int{101, 1, 1})
	})
}

func TestHungFirstCreateHoldsOthersUpBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, adminapitest.Options{Hooks: adminapitest.Hooks{Before: func(ctx context.Context, _ adminapitest.Call) error {
			<-ctx.Done()
			return ctx.Err()
		}}})
		hung := make(chan error)
		go func() { hung <- errOf(client.CreateRunner(t.Context(), fleetID, request("hung"))) }()
		synctest.Wait()
		server.SetHooks(adminapitest.Hooks{})
		began := time.Now()
		ok(client.CreateRunner(t.Context(), fleetID, request("next")))(t)
		equal(t, "delay", time.Since(began), time.Second)
		wantErr(t, <-hung, context.DeadlineExceeded)
		equal(t, "default timeout", time.Since(began), 30*time.Second)
	})
}

func TestDetectionFollowsUpgradesAndRollbacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, adminapitest.Options{})
		conditional := func() bool { return ok(client.SupportsConditionalDelete(t.Context(), fleetID))(t) }
		report := func() error { return client.ReportProviderDeleted(t.Context(), fleetID, strangerID, owner) }
		equal(t, "on Base", conditional(), false)
		wantErr(t, report(), errors.ErrUnsupported)

		server.SetMode(adminapitest.Later, 0)
		time.Sleep(5 * time.Minute)
		server.SetAccess(adminapitest.AccessDemoted)
		wantErr(t, errOf(client.SupportsConditionalDelete(t.Context(), fleetID)), adminapi.ErrUnauthorized)
		server.SetAccess(adminapitest.AccessGranted)
		equal(t, "after the upgrade", conditional(), true)
		wantErr(t, report(), adminapi.ErrRunnerNotFound)

		server.SetMode(adminapitest.Base, 0)
		ok(client.DeleteRunner(t.Context(), fleetID, server.Plant(fleetID, adminapitest.PlantOptions{Busy: true})[0].ID(), adminapi.RunnerIdle))(t)
		equal(t, "after a delete that ignored its states", conditional(), false)
	})
}
