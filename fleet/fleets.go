package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
	"github.com/superplanehq/fleet-manager/fleet/internal/share"
	"github.com/superplanehq/fleet-manager/provider"
)

// An account is one rate limit of one kind of provider.
type account struct{ provider, name string }

// SetFleets replaces the fleets and the limits that they share, before or during
// Run. If it fails, nothing changes.
//
// A fleet that is left out launches nothing more; its idle runners are retired, its
// tasks finish, its machines are deleted, and it is then forgotten. So is the old
// place of a fleet whose provider has a new name or Info.Location. A new Provider
// value clears the fleet's memory of failures, so pass the same one while its
// settings stand.
func (m *Manager) SetFleets(fleets []Spec, limits ...Limit) error {
	if err := validate(fleets, limits); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	current := make([]*keeper, len(fleets))
	var added []*keeper
	for i, spec := range fleets {
		spec.Labels, spec.Policy.Schedules = maps.Clone(spec.Labels), slices.Clone(spec.Policy.Schedules)
		info := provider.Describe(spec.Provider)
		at := slices.IndexFunc(m.keepers, func(k *keeper) bool { return k.id == spec.ID && k.isAt(info) })
		if at >= 0 {
			current[i] = m.keepers[at]
			current[i].update(spec, m.laneFor(info))
		} else {
			current[i] = newKeeper(m, spec, m.laneFor(info))
			added = append(added, current[i])
		}
	}

	left := slices.DeleteFunc(m.keepers, func(k *keeper) bool { return slices.Contains(current, k) })
	// A keeper that never ran has nothing to clean up that the caller knows of.
	left = slices.DeleteFunc(left, func(k *keeper) bool { return !k.leave() && m.session == nil })
	m.keepers = slices.Concat(current, left)
	slices.SortStableFunc(m.keepers, func(a, b *keeper) int { return cmp.Compare(a.id, b.id) })

	shared := make([]*share.Limit, len(limits))
	for i, limit := range limits {
		shared[i] = &share.Limit{Name: cmp.Or(limit.Name, fmt.Sprintf("limits[%d]", i)), Max: limit.MaxRunners}
		// A removed fleet's runners count until they have gone. Only SetFleets writes specs.
		for j, k := range m.keepers {
			if (j == 0 || m.keepers[j-1].id != k.id) && k.spec.Labels.Has(limit.Labels) {
				shared[i].Members = append(shared[i].Members, k.member)
			}
		}
	}
	m.shares.SetLimits(shared)
	for _, k := range added {
		m.start(k)
	}
	return nil
}

// totalsOf returns the counters that a fleet has, or new ones. The caller holds m.mu.
func (m *Manager) totalsOf(fleetID string) *totals {
	if i := slices.IndexFunc(m.keepers, func(k *keeper) bool { return k.id == fleetID }); i >= 0 {
		return m.keepers[i].totals
	}
	return newTotals()
}

func (k *keeper) isAt(info provider.Info) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.info.Name == info.Name && k.info.Location == info.Location
}

// leave turns the keeper to cleaning up, and reports whether it has ever run.
func (k *keeper) leave() (ran bool) {
	k.change(func() {
		ran = k.seq > 0
		if !k.leaving {
			k.leaving, k.left = true, k.stamp()
		}
	})
	return ran
}

// laneFor returns a lane of the account's pace. A provider that names no account
// has a pace of its own.
func (m *Manager) laneFor(info provider.Info) *pace.Lane {
	if info.Account == "" {
		return pace.New().Lane()
	}
	key := account{info.Name, info.Account}
	if m.pacers[key] == nil {
		m.pacers[key] = pace.New()
	}
	return m.pacers[key].Lane()
}

func validate(fleets []Spec, limits []Limit) error {
	var errs []error
	seen := map[string]bool{}
	for i, spec := range fleets {
		switch {
		case spec.ID == "":
			errs = append(errs, fmt.Errorf("fleets[%d] has no ID: give the fleet's id on the server", i))
		case seen[spec.ID]:
			errs = append(errs, fmt.Errorf("fleet %q is given twice: keep one", spec.ID))
		}
		seen[spec.ID] = true
		if spec.Provider == nil {
			errs = append(errs, fmt.Errorf("fleet %q has no Provider", spec.ID))
		}
		if err := spec.Policy.Validate(); err != nil {
			errs = append(errs, fmt.Errorf("fleet %q: %w", spec.ID, err))
		}
	}
	for i, limit := range limits {
		if limit.MaxRunners <= 0 {
			errs = append(errs, fmt.Errorf("limits[%d]: MaxRunners is %d: it must be at least 1", i, limit.MaxRunners))
		}
	}
	return errors.Join(errs...)
}
