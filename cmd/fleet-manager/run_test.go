package main_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

func TestRunLogsJSONAndASignalLeavesMachinesRunning(t *testing.T) {
	t.Parallel()
	for signal, args := range map[syscall.Signal][]string{syscall.SIGTERM: nil, syscall.SIGINT: {"run"}} {
		in := newInstallation(t)
		in.server.QueueTask("ci", adminapitest.TaskSpec{})
		manager := in.start(args...)
		manager.prints(`"event":"launched"`)
		manager.signal(signal).exits(0)

		_, machines := in.machines()
		if len(machines) != 1 || machines[0].State.Down() {
			t.Fatalf("after %v the machines are %+v", signal, machines)
		}
		m := machines[0]
		if !slices.ContainsFunc(manager.log(), func(l logLine) bool {
			return !l.Time.IsZero() && l.Level == "INFO" && l.FleetID == "ci" && l.Provider == "local" &&
				l.RunnerID == m.RunnerID && l.ResourceID == m.ID && l.Reason == "task_queued"
		}) || manager.stderr.String() != "" {
			t.Errorf("no line has the launch of %+v, or stderr is not empty", m)
		}
	}
}

func TestFailureToStartIsOneErrorLine(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	for want, top := range map[string]string{
		`config.yaml: line 7.*did you mean "stateDir(?s:.*)line 8`: "stateDri: x\nhttp: {requestTimeout: soon}",
		"status.listen: .*address already in use":                  "stateDir: state\nstatus: {listen: '" + occupy(t) + "'}",
		"no-such-token": "status: {listen: '" + occupy(t) + "', tokenFile: no-such-token}",
	} {
		in.configure(top, "")
		log := in.start().exits(1).log()
		if len(log) != 1 || log[0].Level != "ERROR" {
			t.Fatalf("the log is %+v", log)
		}
		wantMatch(t, log[0].Error, want)
	}
	if len(in.files()) != 1 || in.server.Requests() != 0 {
		t.Errorf("it left %v, and made %d requests", in.files(), in.server.Requests())
	}
}

func TestRefusedTokenIsLoggedOnceAndEndsNothing(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.configure("reconciliation: {interval: 50ms, errorRetryInterval: 50ms}", "warmCapacity: 1")
	in.server.SetAccess(adminapitest.AccessRevoked)
	manager := in.start("--log-level", "debug")
	manager.prints(`(?s)("status":401.*){20}`)
	in.server.SetAccess(adminapitest.AccessGranted)
	in.awaitMachines(1)

	log := manager.signal(syscall.SIGTERM).exits(0).log()
	errors := slices.DeleteFunc(slices.Clone(log), func(l logLine) bool { return l.Level != "ERROR" })
	if len(errors) == 0 || len(errors) > 4 || !strings.Contains(errors[0].Error, "401") {
		t.Errorf("the errors are %+v", errors)
	}
	if !slices.ContainsFunc(log, func(l logLine) bool { return l.Level == "DEBUG" }) || strings.Contains(manager.stdout.String(), adminToken) {
		t.Error("the log has no DEBUG line, or has the token")
	}
}

func TestOldConfigIsSilentWritesNothingAndOpensNoPort(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.write("config.yaml", fmt.Sprintf("id: prod\nsuperplaneUrl: %s\nreconciliation: {interval: 50ms}\nfleets: [{id: ci, provider: docker, docker: {image: runner, architecture: %s}}]",
		in.url, runtime.GOARCH))
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); strings.HasSuffix(r.URL.Path, "/events") {
			<-r.Context().Done()
		}
		fmt.Fprint(w, "[]")
	}))
	t.Cleanup(engine.Close)
	manager := in.with("INSTALLATION_ADMIN_TOKEN="+adminToken, "DOCKER_HOST=tcp://"+engine.Listener.Addr().String()).start()
	eventually(t, "many passes", func() bool { return in.server.Requests(adminapitest.OpGetCapacity) > 20 })

	if ports := listeningSockets(t, manager.cmd.Process.Pid); ports != 0 {
		t.Errorf("it listens on %d sockets", ports)
	}
	if log := manager.signal(syscall.SIGTERM).exits(0).log(); len(log) != 2 {
		t.Errorf("want only the start and the stop, got %+v", log)
	}
	if files := in.files(); len(files) != 1 {
		t.Errorf("it left %v", files)
	}
}

// listeningSockets counts a process's TCP ports. Without /proc it finds none.
func listeningSockets(t *testing.T, pid int) (n int) {
	t.Helper()
	var own []string
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, fd := range descriptors {
		target, _ := os.Readlink(fd)
		own = append(own, target)
	}
	for _, table := range []string{"tcp", "tcp6"} {
		rows, _ := os.ReadFile("/proc/net/" + table)
		for row := range strings.Lines(string(rows)) {
			const listening = "0A"
			if f := strings.Fields(row); f[3] == listening && slices.Contains(own, "socket:["+f[9]+"]") {
				n++
			}
		}
	}
	return n
}

func TestDryRunWritesNothingAnywhere(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	var writes atomic.Int32
	in.server.SetHooks(adminapitest.Hooks{Before: func(_ context.Context, c adminapitest.Call) error {
		if c.Operation.Writes() {
			writes.Add(1)
		}
		return nil
	}})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { writes.Add(1) }))
	t.Cleanup(collector.Close)
	in.configure(fmt.Sprintf("stateDir: state\nstatus: {listen: '%s'}\ntelemetry: {otlp: {endpoint: '%s'}}", occupy(t), collector.URL), "warmCapacity: 2")

	manager := in.start("run", "--dry-run")
	manager.prints(`"reason":"warm_capacity".*"dry_run":true`)
	manager.signal(syscall.SIGTERM).exits(0)
	if folders, _ := os.ReadDir(in.runners); writes.Load() != 0 || len(in.files()) != 1 || len(folders) != 0 {
		t.Errorf("%d writes, files %v, and %v in the provider's folder", writes.Load(), in.files(), folders)
	}
}

func TestTelemetryFollowsTheConfig(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	var got sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got.Store(r.URL.Path+" "+r.Header.Get("X-Key"), true)
	}))
	t.Cleanup(collector.Close)
	in.configure(fmt.Sprintf("telemetry: {otlp: {endpoint: '%s', headers: {X-Key: k}, traces: false, interval: 1s}}", collector.URL), "warmCapacity: 1")

	manager := in.start()
	for _, want := range []string{"/v1/metrics k", "/v1/logs k"} {
		eventually(t, want, func() bool { _, ok := got.Load(want); return ok })
	}
	manager.signal(syscall.SIGTERM).exits(0)
	if _, ok := got.Load("/v1/traces k"); ok {
		t.Error("traces were sent")
	}
}

func TestWaitForToken(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.configure("installationAdminTokenFile: token", "warmCapacity: 1")
	in.write("config.yaml", strings.Replace(in.read("config.yaml"), "installationAdminToken: ", "# ", 1))
	stopped := in.start("run", "--wait-for-token")
	stopped.prints("Waiting for the admin token")
	stopped.signal(syscall.SIGTERM).exits(0)

	manager := in.start("run", "--wait-for-token")
	manager.prints("Waiting for the admin token.*no such file")
	in.write("token", "not-yet-valid\n")
	manager.prints("Waiting for the admin token.*401")
	in.write("token", adminToken+"\n")
	in.awaitMachines(1)
	if out := manager.signal(syscall.SIGTERM).exits(0).stdout.String(); strings.Contains(out, "ERROR") {
		t.Error("waiting was logged as an error")
	}
}

func TestReload(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	manager := in.start()
	manager.prints("Fleet Manager started")
	manager.signal(syscall.SIGHUP).prints("Config reloaded")

	in.configure("", "warmCapacity: many")
	manager.prints(`"level":"ERROR".*last good one.*"error":.*warmCapacity`)
	in.server.QueueTask("ci", adminapitest.TaskSpec{})
	in.awaitMachines(1)

	in.configure("", "warmCapacity: 2")
	in.awaitMachines(3)
	manager.signal(syscall.SIGTERM).exits(0)
}
