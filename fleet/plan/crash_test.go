package plan_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

// crash kills a manager just after its n-th write: of a job, a schedule, the overrides
// or a fleet's row. Whatever it stores while it winds down is thrown away.
type crash struct {
	w        *world
	mu       sync.Mutex
	left     int
	snapshot string
	// updated holds the fleets whose rows were written after the crash.
	updated []string
}

func crashAfterWrite(w *world, n int) *crash {
	c := &crash{w: w, left: n}
	w.log = funcr.New(func(_, line string) {
		if strings.Contains(line, "State saved") {
			c.wrote("")
		}
	}, funcr.Options{Verbosity: 2})
	w.server.SetHooks(adminapitest.Hooks{After: func(_ context.Context, call adminapitest.Call) error {
		if call.Operation == adminapitest.OpUpdateFleet {
			c.wrote(call.FleetID)
		}
		return nil
	}})
	attached := false
	w.onSetFleets = func() {
		if attached {
			c.wrote("")
		}
		attached = true
	}
	return c
}

func (c *crash) wrote(fleetID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left--; c.left < 0 {
		c.updated = append(c.updated, fleetID)
	} else if c.left == 0 {
		c.w.kill()
		c.snapshot = filepath.Join(c.w.dir, "snapshot")
		for _, pattern := range []string{"*.json", "jobs/[^.]*.json"} {
			files, _ := filepath.Glob(filepath.Join(c.w.dir, "state", pattern))
			for _, file := range files {
				data, _ := os.ReadFile(file)
				c.w.write(filepath.Join("snapshot", strings.TrimPrefix(file, filepath.Join(c.w.dir, "state"))), string(data))
			}
		}
	}
}

// restart starts a manager from what was stored at the crash, if there was one.
func (c *crash) restart(before func()) (crashed bool) {
	w := c.w
	w.stop()
	if c.snapshot == "" {
		return false
	}
	must(w.t, os.RemoveAll(filepath.Join(w.dir, "state")))
	must(w.t, os.Rename(c.snapshot, filepath.Join(w.dir, "state")))
	before()
	w.log = logr.Discard()
	w.start()
	return true
}

// atEachWrite tells a story again and again, with a crash one write later each time.
func atEachWrite(t *testing.T, settings string, atLeast int, story func(w *world, c *crash) (crashed bool)) {
	t.Helper()
	n := 0
	for crashed := true; crashed && !t.Failed(); {
		n++
		inWorld(t, settings, func(w *world) { crashed = story(w, crashAfterWrite(w, n)) })
	}
	if t.Failed() || n <= atLeast {
		t.Errorf("stopped at write %d", n)
	}
}

func TestJobKilledAfterEachWriteResumes(t *testing.T) {
	const twoFleets = "\nstateDir: state\ndefaults: {labels: {tier: ci}, docker: {image: old}}\nfleets: [{id: a, warmCapacity: 1}, {id: b}]"
	for name, tc := range map[string]struct {
		operations, states, versions string
		overrides                    []string
	}{
		"success": {
			"{destroy: true}, {deploy: true}, {setRunnerVersion: {version: v1.4.0, image: new}}, {setVariables: {maxCapacity: 4}}",
			"success: success success", "v1.4.0 v1.4.0",
			[]string{`a docker.image="new"`, "a maxCapacity=4", `b docker.image="new"`, "b maxCapacity=4"},
		},
		"rollback": {
			"{setVariables: {docker.image: new}}, {setRunnerVersion: {version: v1.4.0, image: broken}}",
			"failed: failed skipped", "v1.0.0 v1.0.0", []string{`a docker.image="new"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachWrite(t, twoFleets, 15, func(w *world, c *crash) bool {
				w.start()
				task := w.server.QueueTask("a", adminapitest.TaskSpec{Duration: 3 * time.Second})
				// The command may be cut off too, so the job is found by listing.
				if job, err := w.client().Submit(w.t.Context(), parse(w.t, onAll(1, tc.operations))); err == nil {
					_, _ = w.client().Follow(w.t.Context(), job.ID, nil)
				}
				var stored []plan.Job
				list := func() { stored, _ = w.client().Jobs() }
				list()
				crashed := c.restart(list)
				if len(stored) != 1 {
					w.t.Fatalf("%d jobs are stored", len(stored))
				}
				job := w.follow(stored[0])
				equal(w.t, states(job), tc.states)
				equal(w.t, w.versions(), tc.versions)
				equal(w.t, w.overrides(), tc.overrides)
				equal(w.t, w.taskState(task), adminapi.TaskSucceeded)
				w.stop()
				for i, target := range stored[0].Targets {
					if target.State.Done() && slices.Contains(c.updated, target.FleetID) {
						w.t.Errorf("the finished fleet %s was changed again", target.FleetID)
					}
					// A canary's id is in its step's message.
					for n, step := range target.Steps {
						if step.State.Done() {
							equal(w.t, job.Targets[i].Steps[n], step)
						}
					}
				}
				return crashed
			})
		})
	}
}
