package command

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

func (a *app) printJobs(jobs []plan.Job) {
	table := terminal.NewTable("JOB", "PLAN", "TRIGGER", "STATE", "AGE", "TARGETS")
	for _, j := range jobs {
		table.Row(j.ID, j.Plan, j.Trigger, j.State, terminal.Age(j.CreatedAt, time.Now()), targetCounts(j))
	}
	table.Print(a.Stdout)
}

func targetCounts(j plan.Job) string {
	var counts []string
	for _, state := range plan.States() {
		if n := j.Count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(counts, ", ")
}

func (a *app) printJob(j plan.Job) {
	a.say("Job %s of plan %s: %s%s (%s)", j.ID, j.Plan, j.State, cellIf(j.Cancelling, ", being cancelled"), targetCounts(j))
	a.say("")
	table := terminal.NewTable("BATCH", "FLEET", "OPERATION", "STATE", "CHANGES")
	for _, t := range j.Targets {
		for _, step := range t.Steps {
			var changes []string
			for _, c := range step.Changes {
				changes = append(changes, fmt.Sprintf("%s: %s -> %s", c.Key, oneLine(c.Before), oneLine(c.After)))
			}
			table.Row(t.Batch, t.FleetID, step.Operation, step.State, strings.Join(changes, ", "))
		}
	}
	table.Print(a.Stdout)
	for _, t := range j.Targets {
		a.printTrouble(t)
	}
	if j.Message != "" && j.Count(plan.StateFailed) == 0 {
		a.say("")
		a.say("%s", j.Message)
	}
	// The warnings are about the plan's changes, and would have a bad version put in the config.
	if !j.State.Done() || slices.ContainsFunc(j.Targets, hasChanged) {
		printWarnings(a.Stdout, j.Warnings)
	}
}

func hasChanged(t plan.Target) bool {
	return slices.ContainsFunc(t.Steps, func(s plan.Step) bool { return s.State == plan.StateSuccess })
}

// printTrouble says why a target failed, or what it waits for.
func (a *app) printTrouble(t plan.Target) {
	if !t.State.Done() && t.Message != "" {
		a.say("")
		a.say("%s: %s", t.FleetID, t.Message)
	}
	for _, step := range t.Steps {
		if step.State == plan.StateFailed {
			a.say("")
			a.say("%s failed at %s: %s", t.FleetID, step.Operation, step.Message)
			if step.Console != "" {
				fmt.Fprint(a.Stdout, terminal.Indent(step.Console))
			}
		}
	}
}
