package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/internal/document"
	"github.com/superplanehq/fleet-manager/release"
)

// CheckScheduled reads every plan file that c schedules, and checks it against c. It
// is offline.
func CheckScheduled(c *config.Config) error {
	var errs []error
	for i, entry := range c.Plans {
		if slices.ContainsFunc(c.Plans[:i], func(earlier config.ScheduledPlan) bool { return earlier.File == entry.File }) {
			continue
		}
		p, err := Load(entry.File)
		if err == nil {
			_, err = p.outline(c)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// misfits gathers what keeps a plan from fitting a config.
type misfits struct {
	plan     *Plan
	problems []config.Problem
	// fleets holds the fleets that have each problem.
	fleets map[config.Problem][]string
}

func (m *misfits) add(fleetID string, line int, key, format string, args ...any) {
	p := config.Problem{Line: cmp.Or(line, m.plan.line(key)), Key: key, Message: fmt.Sprintf(format, args...)}
	if _, known := m.fleets[p]; !known {
		m.problems = append(m.problems, p)
	}
	m.fleets[p] = append(m.fleets[p], fleetID)
}

func (m *misfits) err() error {
	if len(m.problems) == 0 {
		return nil
	}
	e := &config.Error{Source: m.plan.source}
	for _, p := range m.problems {
		if fleets := m.fleets[p]; fleets[0] != "" {
			p.Message += " (for " + someOf(fleets) + ")"
		}
		e.Problems = append(e.Problems, p)
	}
	return e
}

func someOf(fleetIDs []string) string {
	const shown = 4
	if len(fleetIDs) <= shown {
		return strings.Join(fleetIDs, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(fleetIDs[:shown-1], ", "), len(fleetIDs)-shown+1)
}

// outline selects the fleets and tries every operation on the config of each, so
// that a plan that cannot work is refused before it changes anything. It is offline.
func (p *Plan) outline(c *config.Config) (Outline, error) {
	m := &misfits{plan: p, fleets: map[config.Problem][]string{}}
	o := Outline{Plan: p.name, Description: p.description}
	for _, op := range p.operations {
		o.Operations = append(o.Operations, op.Operation)
	}
	var undone []string
	for i, id := range p.selectFleets(c, m) {
		t := Target{FleetID: id, Batch: 1 + i/p.batchSize, State: StatePending}
		after, version := c, ""
		for _, op := range p.operations {
			step := Step{Operation: op.Name, State: StatePending}
			after, step.Changes = op.try(after, id, m)
			t.Steps, version = append(t.Steps, step), cmp.Or(op.version, version)
		}
		if f, _ := after.Fleet(id); version != "" && f.RunnerVersion != "" && f.RunnerVersion != version {
			undone = append(undone, id)
		}
		o.Targets = append(o.Targets, t)
	}
	if len(undone) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf(
			"sync-fleets would undo this plan's version for %s: change runnerVersion in the config file too.", someOf(undone)))
	}
	if p.setsOnlyTheConfigsVersion() {
		o.Warnings = append(o.Warnings, "The key runnerVersion changes only what sync-fleets sends: use setRunnerVersion to upgrade the fleets.")
	}
	return o, m.err()
}

func (p *Plan) setsOnlyTheConfigsVersion() bool {
	return slices.ContainsFunc(p.operations, func(op operation) bool { return op.lines["runnerversion"] > 0 }) &&
		!slices.ContainsFunc(p.operations, func(op operation) bool { return op.Kind == KindSetRunnerVersion })
}

// selectFleets returns the targets in the order of ids, or else of the config.
func (p *Plan) selectFleets(c *config.Config, m *misfits) []string {
	var known, selected []string
	for _, f := range c.Fleets {
		known = append(known, f.ID)
	}
	candidates := known
	if len(p.targets.IDs) > 0 {
		candidates = p.targets.IDs
	}
	for i, id := range candidates {
		f, ok := c.Fleet(id)
		switch {
		case !ok:
			m.add("", 0, document.Index("targets.ids", i), "the config has no fleet %q: %s", id, document.OneOf(id, known))
		case f.Labels.Has(p.targets.Labels) && strings.EqualFold(cmp.Or(p.targets.Provider, f.Provider), f.Provider) &&
			!slices.Contains(selected, id):
			selected = append(selected, id)
		}
	}
	if len(selected) == 0 && len(m.problems) == 0 {
		m.add("", 0, "targets", "matches no fleet of the config: %s", p.targets.whyNone(c.Fleets))
	}
	return selected
}

// whyNone names a label whose value no fleet has, if there is one.
func (s selector) whyNone(fleets []config.Fleet) string {
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		var values []string
		for _, f := range fleets {
			if value, ok := f.Labels[name]; ok && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		if len(values) == 0 {
			return fmt.Sprintf("none has the label %q", name)
		} else if !slices.Contains(values, s.Labels[name]) {
			return fmt.Sprintf("none has %s: %q; %s", name, s.Labels[name], document.OneOf(s.Labels[name], values))
		}
	}
	return "a fleet must meet all of ids, labels and provider"
}

// try returns the config after op, and the values that change in it.
func (op operation) try(c *config.Config, fleetID string, m *misfits) (*config.Config, []config.Change) {
	f, _ := c.Fleet(fleetID)
	path := op.path + "." + string(op.Kind)
	if prebuilt := f.ProviderConfig.Describe().Prebuilt; op.Kind == KindSetRunnerVersion && prebuilt && op.image == "" {
		m.add(fleetID, 0, path, "on %s the version is part of the image: write {version: %s, image: IMAGE}", f.Provider, op.version)
	} else if _, err := release.ParseID(op.version); op.Kind == KindSetRunnerVersion && !prebuilt && err != nil {
		m.add(fleetID, 0, path, "%v", err)
	}
	variables := op.variablesFor(f)
	if len(variables) == 0 {
		return c, nil
	}
	after, changes, err := c.With(fleetID, variables)
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		for _, p := range mistakes.Problems {
			m.add(fleetID, op.lines[strings.ToLower(p.Key)], document.Join(path, p.Key), "%s", p.Message)
		}
		return c, nil
	}
	for i, change := range changes {
		if slices.ContainsFunc(changes[:i], func(earlier config.Change) bool { return earlier.Key == change.Key }) {
			m.add(fleetID, op.lines[strings.ToLower(change.Key)], document.Join(path, change.Key), "repeated key: remove one of them")
		}
	}
	return after, changes
}

func (o Outline) fleetIDs() []string {
	ids := make([]string, len(o.Targets))
	for i, t := range o.Targets {
		ids[i] = t.FleetID
	}
	return ids
}
