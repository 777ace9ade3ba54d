package main_test

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/superplanehq/fleet-manager/fleet/plan"
)

func wantTargets(t *testing.T, job plan.Job, want ...plan.State) {
	t.Helper()
	var got []plan.State
	for _, target := range job.Targets {
		got = append(got, target.State)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the targets are %v, want %v", got, want)
	}
}

func (u user) awaitVersions(version string) {
	u.Helper()
	eventually(u.T, "every fleet to be on "+version, func() bool { return strings.Count(u.ok("status"), " "+version+" ") == 3 })
}

func TestGoodReleaseReachesEveryFleetAndABadOneStopsAtTheFirst(t *testing.T) {
	t.Parallel()
	u, demo := startDemo(t)
	good := filepath.Join(demoDir, "demo-plan.yaml")
	wantMatch(t, u.ok("plan", "preview", good), `^3 +demo-c +new-version +runnerVersion +"v1.0.0" +"v1.1.0"`)
	wantMatch(t, u.ok("plan", "jobs"), "No jobs")

	wantTargets(t, decode[plan.Job](t, u.ok("plan", "run", good, "--yes", "--json")), plan.StateSuccess, plan.StateSuccess, plan.StateSuccess)
	u.awaitVersions("v1.1.0")

	bad := u.write("bad.yaml", strings.ReplaceAll(u.read(good), "v1.1.0", "v1.2.0"))
	run := u.start("plan", "run", bad).exits(1)
	wantMatch(t, run.stderr.String(), "demo-a failed", "demo-c skipped")
	wantMatch(t, run.stdout.String(), "broken on purpose")
	if strings.Contains(run.stdout.String(), "change runnerVersion") {
		t.Error("it advises putting the bad version in the config")
	}
	jobs := decode[[]plan.Job](t, u.ok("plan", "jobs", "--json"))
	wantTargets(t, jobs[0], plan.StateFailed, plan.StateSkipped, plan.StateSkipped)
	u.awaitVersions("v1.1.0")

	wantMatch(t, u.ok("plan", "jobs"), jobs[0].ID+" .* failed .* 1 failed, 2 skipped", jobs[1].ID+" .* 3 success")
	wantMatch(t, u.ok("plan", "show", jobs[0].ID), `^2 +demo-b +new-version +skipped`, "demo-a failed at new-version")
	wantMatch(t, u.ok("plan", "show", jobs[1].ID), "^Warning: .*change runnerVersion")
	wantMatch(t, u.ok("__complete", "plan", "show", ""), jobs[1].ID)
	wantMatch(t, u.ok("sync-fleets"), `"level":"WARN".*demo-a to v1.1.0`)
	wantMatch(t, demo.signal(syscall.SIGTERM).exits(0).stdout.String(), " 0 cancelled or lost$")
}

func TestOverrideShowsAndIsCleared(t *testing.T) {
	t.Parallel()
	u, _ := startDemo(t)
	u.ok("plan", "run", u.write("warm.yaml", "targets: {ids: [demo-b]}\noperations: [{name: spares, setVariables: {warmCapacity: 3}}]"))
	wantMatch(t, u.ok("status"), `^demo-b +warmCapacity +3 +job `)
	wantMatch(t, u.ok("plan", "overrides"), `^demo-b +warmCapacity +3 `)
	wantMatch(t, u.ok("validate", "--print"), `"warmCapacity": 3`, `"overrides"`)

	wantMatch(t, u.ok("plan", "clear", "demo-b", "warmCapacity"), "Cleared 1 override")
	eventually(t, "the file's value", func() bool {
		s := u.status("demo-b")
		return len(s.Overrides) == 0 && s.Fleets[0].WarmCapacity == 1
	})
}

const versionPlan = "targets: {ids: [ci]}\noperations: [{name: version, setRunnerVersion: v1.1.0}]"

func TestJobOutlivesItsCommandAndIsCancelledAndResumed(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.release("v1.1.0", "exec sleep 600") // its canary never registers
	in.configure("stateDir: state", "")
	in.start().prints("Fleet Manager started")
	awaitVersion := func(version string) {
		eventually(t, version, func() bool { return in.server.Fleet("ci").RunnerVersion == version })
	}

	run := in.start("plan", "run", in.write("plan.yaml", versionPlan))
	eventually(t, "progress", func() bool { return strings.Contains(run.stderr.String(), "in_progress") })
	awaitVersion("v1.1.0")
	id := decode[[]plan.Job](t, in.ok("plan", "jobs", "--json"))[0].ID
	wantMatch(t, run.signal(syscall.SIGINT).exits(1).stderr.String(), "interrupted.*plan cancel "+id)
	wantMatch(t, in.ok("plan", "show", id), ": in_progress")

	wantTargets(t, decode[plan.Job](t, in.ok("plan", "cancel", id, "--json")), plan.StateCancelled)
	awaitVersion("v1.0.0")

	resumed := in.start("plan", "resume", id)
	awaitVersion("v1.1.0")
	in.ok("plan", "cancel", id)
	wantMatch(t, resumed.exits(1).stdout.String(), ": cancelled")
}

func TestPlanWithoutStateDirOrManagerSaysSoAndChangesNothing(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	file := in.write("plan.yaml", versionPlan)
	for want, top := range map[string]string{"has no stateDir": "", "no manager is running": "stateDir: state"} {
		in.configure(top, "")
		wantMatch(t, in.fails(1, "plan", "run", file, "--yes"), want)
		wantMatch(t, in.fails(1, "plan", "clear", "ci"), want)
	}
	if len(in.files()) != 2 || in.server.Requests() != 0 {
		t.Errorf("it left %v, and made %d requests", in.files(), in.server.Requests())
	}
	wantMatch(t, in.fails(1, "plan", "preview", in.write("typo.yaml", versionPlan+"\nbatchSiez: 1")), "typo.yaml: line 3.*batchSize")
}
