package main_test

import (
	"encoding/csv"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/ops"
)

// processes returns the command lines that name a path in the user's directory.
func (u user) processes() []string {
	u.Helper()
	all, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") != "true" {
		u.Skip("ps is not installed, so leftover processes cannot be looked for")
	}
	must(u.T, err)
	return regexp.MustCompile(".*"+regexp.QuoteMeta(u.dir)+".*").FindAllString(string(all), -1)
}

func (u user) awaitNoProcess() {
	u.Helper()
	eventually(u.T, "the runners to exit", func() bool { return len(u.processes()) == 0 })
}

type status struct {
	Source    string
	Fleets    []fleet.FleetStatus
	Notices   []string
	Overrides []struct{ FleetID, Key string }
	Events    []fleet.Event
}

func (u user) status(args ...string) status {
	u.Helper()
	return decode[status](u.T, u.ok(append([]string{"status", "--json"}, args...)...))
}

// demoDir has the characters that a script, YAML or a format would trip on.
const demoDir = `it's "$HOME" %d #1`

// startDemo returns once every fleet has a runner at work. Its user has the demo's config.
func startDemo(t *testing.T) (user, *process) {
	t.Helper()
	u := newUser(t).with("FLEET_MANAGER_CONFIG_FILE=" + filepath.Join(demoDir, "fleet-manager.yaml"))
	// The runners must have gone before their directory is removed.
	t.Cleanup(u.awaitNoProcess)
	demo := u.start("demo", "--keep-running", "--dir", demoDir)
	t.Cleanup(func() {
		_ = demo.cmd.Process.Signal(syscall.SIGINT)
		select {
		case <-demo.ended:
		case <-time.After(patience):
		}
	})
	demo.prints("Fleet Manager started")
	for _, id := range []string{"demo-a", "demo-b", "demo-c"} {
		eventually(t, id+" to be busy", func() bool { return u.status(id).Fleets[0].Busy > 0 })
	}
	return u, demo
}

func TestDemoRunsTwentyTasksAndLeavesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("INSTALLATION_ADMIN_TOKEN=the-users-own", "FLEET_MANAGER_CONFIG=id: the-users-own")
	out := u.ok("demo", "--tasks", "20")
	wantMatch(t, out, "stand-in", ` #{4}`, `\n20 of 20 tasks finished, 0 machines left\n\z`)
	if len(u.files()) > 0 || len(u.processes()) > 0 {
		t.Errorf("it left %v and %v", u.files(), u.processes())
	}
}

func TestInterruptedDemoFailsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	demo := u.start("demo", "--tasks", "500")
	demo.prints(" ##")
	wantMatch(t, demo.signal(syscall.SIGINT).exits(1).stdout.String(), `^\d\d? of 500 tasks finished`)
	wantMatch(t, demo.stderr.String(), "interrupted")
	u.awaitNoProcess()
	if files := u.files(); len(files) > 0 {
		t.Errorf("it left %v", files)
	}
}

func TestKilledDemoLeavesNoProcessAndCanStartAgain(t *testing.T) {
	t.Parallel()
	u, demo := startDemo(t)
	wantMatch(t, u.fails(1, "demo", "--keep-running", "--dir", demoDir), "another demo is running")
	if len(u.processes()) == 0 {
		t.Fatal("no runner is found while the demo runs")
	}
	demo.signal(syscall.SIGKILL).exits(-1)
	u.awaitNoProcess()

	demo = u.start("demo", "--keep-running", "--dir", demoDir)
	demo.prints("Fleet Manager started")
	wantMatch(t, u.ok("sweep"), "No stray machines")
	demo.signal(syscall.SIGTERM).exits(0)
}

func TestDemoKeepsAConfigThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("fleet-manager.yaml", "id: mine")
	wantMatch(t, u.fails(1, "demo", "--keep-running", "--dir", "."), "is not a demo's")
	if u.read("fleet-manager.yaml") != "id: mine" || len(u.files()) != 1 {
		t.Errorf("the directory has changed: %v", u.files())
	}
}

func get(t *testing.T, url string) string {
	t.Helper()
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		t.Errorf("GET %s: %s, %v", url, reply.Status, err)
	}
	return string(body)
}

func TestEveryCommandWorksAgainstTheDemo(t *testing.T) {
	t.Parallel()
	u, demo := startDemo(t)
	for command, patterns := range map[string][]string{
		"validate":               {"is valid: manager demo has 3 fleets"},
		"validate --print":       {`"tier": "demo"`, `"installationAdminToken": "\[redacted\]"`},
		"status":                 {`^FLEET +PROVIDER .* CAUSE`, `^demo-c +local +v1.0.0 `},
		"status demo-a":          {`registered +(warm_capacity|task_queued)`},
		"runners demo-a":         {`(idle|busy) .* 127.0.0.1 +\w+/\w+ +fleet_manager_id=demo`},
		"doctor":                 {`^demo-b +release +ok`, ` 0 failed`},
		"doctor --launch demo-a": {"registered after", "Nothing that the trial made is left"},
		"sweep --delete":         {"No stray machines"},
		"cost":                   {`^demo-a .* 0\.\d+ USD$`, "an estimate"},
		"cost --daily":           {`^\d{4}-\d\d-\d\d +demo-a `},
		"cost --to 2001-01-01":   {"No machine time"},
		"quota":                  {"not checked"},
		"permissions --json":     {`\A{}\n\z`},
		"release verify v1.1.0":  {"amd64.tar.gz +[0-9a-f]{64}", "arm64.tar.gz"},
		"sync-fleets":            {`"fleet_id":"demo-c","outcome":"unchanged"`},
		"plan jobs":              {"No jobs"},
		"plan jobs --json":       {`\A\[\]\n\z`},
		"plan overrides":         {"No overrides"},
		"__complete drain demo":  {"^demo-b$"},
	} {
		t.Run(command, func(t *testing.T) { wantMatch(t, u.in(t).ok(strings.Fields(command)...), patterns...) })
	}

	t.Run("for programs", func(t *testing.T) {
		u := u.in(t)
		if runners := decode[[]adminapi.Runner](t, u.ok("runners", "demo-b", "--json")); len(runners) == 0 || runners[0].FleetID != "demo-b" {
			t.Errorf("runners: %+v", runners)
		}
		if d := decode[ops.Diagnosis](t, u.ok("doctor", "--json")); !d.Healthy || len(d.Findings) == 0 {
			t.Errorf("doctor: %+v", d)
		}
		if rows, err := csv.NewReader(strings.NewReader(u.ok("cost", "--csv"))).ReadAll(); err != nil || len(rows) != 4 {
			t.Errorf("cost: %q, %v", rows, err)
		}
	})

	t.Run("status page", func(t *testing.T) {
		page := regexp.MustCompile(`Status page: (http://127.0.0.1:\d+/)`).FindStringSubmatch(demo.stdout.String())[1]
		for path, want := range map[string]string{"": "<html", "healthz": "", "readyz": "", "metrics": "demo-a", "status": `"cause"`, "jobs": `\[`} {
			wantMatch(t, get(t, page+path), want)
		}
		if n := listeningSockets(t, demo.cmd.Process.Pid); runtime.GOOS == "linux" && n != 2 {
			t.Errorf("the demo listens on %d sockets, want the server's and the page's", n)
		}
	})

	t.Run("dry run beside it", func(t *testing.T) {
		dry := u.in(t).start("run", "--dry-run")
		dry.prints("Fleet Manager started")
		dry.signal(syscall.SIGTERM).exits(0)
	})

	t.Run("drain and resume", func(t *testing.T) {
		u := u.in(t)
		if s := decode[ops.DrainStatus](t, u.ok("drain", "demo-b", "--timeout", "2m", "--json")); !s.Drained || s.Canceled+s.Machines != 0 {
			t.Errorf("drain: %+v", s)
		}
		wantMatch(t, u.ok("runners", "demo-b"), "has no live runner")
		eventually(t, "the cause", func() bool { return u.status("demo-b").Fleets[0].Cause == fleet.CauseDisabled })
		wantMatch(t, u.ok("status"), "What to do: .*fleet-manager resume demo-b")
		wantMatch(t, u.ok("resume", "demo-b"), "is enabled")
		eventually(t, "work", func() bool { return u.status("demo-b").Fleets[0].Busy > 0 })
	})

	t.Run("reload", func(t *testing.T) {
		u, file := u.in(t), filepath.Join(demoDir, "fleet-manager.yaml")
		u.write(file, u.read(file)+"    paused: true\n")
		demo.signal(syscall.SIGHUP)
		eventually(t, "the pause", func() bool { return u.status("demo-c").Fleets[0].Cause == fleet.CausePaused })
	})

	wantMatch(t, demo.signal(syscall.SIGINT).exits(0).stdout.String(), "Config reloaded", `^[1-9]\d* tasks finished, 0 cancelled or lost$`)
	u.awaitNoProcess()
	if machines, _ := os.ReadDir(filepath.Join(u.dir, demoDir, "demo-runners", "machines")); len(machines) > 0 {
		t.Errorf("it left %v", machines)
	}
	wantMatch(t, u.ok("cost"), `^demo-a .* USD$`) // from stateDir
}
