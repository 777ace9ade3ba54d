package ops_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
	"github.com/superplanehq/fleet-manager/release"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const managerID, fleetID, version = "prod", "linux", "v1.2.3"

var (
	_ ops.Server = (*adminapi.Client)(nil)

	ours    = adminapi.Ownership{ManagerID: managerID, Provider: "memory"}
	errDown = errors.New("the network is down")
)

// world is a server and a cloud with one configured fleet. It fails its test when a
// running machine is deleted under a live runner.
type world struct {
	*testing.T
	server *adminapitest.Server
	cloud  *providertest.Memory
	opts   ops.Options
	// onStart is what a new machine does.
	onStart func(provider.CreateRequest, provider.Machine)
}

func inWorld(t *testing.T, server adminapitest.Options, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, server: adminapitest.NewServer(server), onStart: func(provider.CreateRequest, provider.Machine) {}}
		w.server.AddFleet(fleetID, version)
		w.useCloud(providertest.MemoryOptions{})
		test(w)
	})
}

func inBothModes(t *testing.T, test func(*world)) {
	t.Helper()
	for _, mode := range []adminapitest.Mode{adminapitest.Base, adminapitest.Later} {
		t.Run(mode.String(), func(t *testing.T) { inWorld(t, adminapitest.Options{Mode: mode, ClockOffset: time.Hour}, test) })
	}
}

func (w *world) useCloud(opts providertest.MemoryOptions) {
	opts.Info.Architecture, opts.DeleteLag = release.AMD64, 10*time.Second
	opts.OnStart = func(req provider.CreateRequest, m provider.Machine) { w.onStart(req, m) }
	opts.OnDelete = func(m provider.Machine) {
		if r, known := w.server.Runner(m.RunnerID); known && r.State != adminapi.RunnerTerminated && !m.State.Down() {
			w.Errorf("machine %s was deleted under a runner that is %s", m.ID, r.State)
		}
	}
	w.cloud = providertest.NewMemory(opts)
	w.opts = ops.Options{ManagerID: managerID, Server: w.server, Releases: releases{}, Fleets: []fleet.Spec{{ID: fleetID, Provider: w.cloud}}}
}

func (w *world) operator() *ops.Operator {
	w.Helper()
	o, err := ops.New(w.opts)
	w.wantErr(err, nil)
	return o
}

// host plants a machine of ours for a runner.
func (w *world) host(fleetID, runnerID string) provider.Machine {
	return w.cloud.Plant(provider.Machine{ID: runnerID, Owner: provider.Owner{ManagerID: managerID, FleetID: fleetID}, RunnerID: runnerID})
}

// plant adds runners of ours, each on a machine that has the runner's id.
func (w *world) plant(fleetID string, opts adminapitest.PlantOptions) []*adminapitest.Runner {
	opts.Ownership = ours
	runners := w.server.Plant(fleetID, opts)
	for _, r := range runners {
		w.host(fleetID, r.ID())
	}
	return runners
}

func (w *world) pending(fleetID string) string {
	grant, err := w.server.CreateRunner(w.Context(), fleetID, adminapi.CreateRunnerRequest{Ephemeral: true, Ownership: ours})
	w.wantErr(err, nil)
	return grant.Runner.ID
}

func (w *world) state(runnerID string) adminapi.RunnerState {
	r, _ := w.server.Runner(runnerID)
	return r.State
}

// failServer makes the calls of one operation fail for a while.
func (w *world) failServer(op adminapitest.Operation, d time.Duration) {
	until := time.Now().Add(d)
	w.server.SetHooks(adminapitest.Hooks{Before: func(_ context.Context, c adminapitest.Call) error {
		if c.Operation == op && time.Now().Before(until) {
			return errDown
		}
		return nil
	}})
}

// faultCloud gives the next calls of one kind the given faults, in order.
func (w *world) faultCloud(op providertest.Op, faults ...providertest.Fault) {
	var mu sync.Mutex
	w.cloud.SetHook(func(_ context.Context, c providertest.Call) (f providertest.Fault) {
		mu.Lock()
		defer mu.Unlock()
		if c.Op == op && len(faults) > 0 {
			f, faults = faults[0], faults[1:]
		}
		return f
	})
}

func (w *world) writes() int {
	counts := w.cloud.Counts()
	return counts.CreateCalls + counts.DeleteCalls + w.server.Requests(adminapitest.OpCreateFleet, adminapitest.OpUpdateFleet,
		adminapitest.OpCreateRunner, adminapitest.OpDeleteRunner, adminapitest.OpReportProviderDeleted)
}

func (w *world) want(what string, got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) wantErr(got, want error) {
	w.Helper()
	if !errors.Is(got, want) {
		w.Fatalf("error = %v, want %v", got, want)
	}
}

func (w *world) wantErrText(got error, want string) {
	w.Helper()
	if got == nil || !strings.Contains(got.Error(), want) {
		w.Errorf("error = %v, want one with %q", got, want)
	}
}

// wantReported checks that a server that takes such reports has had one.
func (w *world) wantReported(runnerID string) {
	w.Helper()
	later, _ := w.server.SupportsConditionalDelete(w.Context(), fleetID)
	r, _ := w.server.Runner(runnerID)
	w.want("the machine was reported gone", !r.ProviderDeletedAt.IsZero(), later)
}

// releases has only the one version.
type releases struct{}

func (releases) Resolve(_ context.Context, v string, arch release.Architecture) (release.Artifact, error) {
	if v != version {
		return release.Artifact{}, errors.New("no such release")
	}
	return release.Artifact{Version: v, URL: "https://releases.test/" + string(arch)}, nil
}
