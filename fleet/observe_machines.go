package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/provider"
)

func (k *keeper) sawMachines(listed []provider.Machine, began moment) {
	v, now := &k.view, time.Now()
	for _, pm := range listed {
		// The provider's filter is not trusted with what may be deleted.
		if pm.Owner != k.owner() || pm.RunnerID == "" {
			continue
		}
		if pm.State == provider.StateDeleted && v.byID[pm.RunnerID] == nil {
			continue // these linger for an hour, and there is nothing to do about them
		}
		if k.successors(pm) {
			continue
		}
		r := k.runner(pm.RunnerID)
		m := r.machine(pm.ID)
		if m == nil {
			m = &machine{}
			r.machines = append(r.machines, m)
		} else if m.known.after(began) {
			continue // the listing is older than the machine
		}
		m.listedAt = began.at
		k.sawMachine(r, m, pm)
	}

	for _, r := range v.runners {
		switch {
		case len(r.machines) > 0:
			r.unlistedSince = time.Time{}
		case r.unlistedSince.IsZero():
			r.unlistedSince = now
		}
		for _, m := range r.machines {
			if !m.listedAt.Equal(began.at) && began.after(m.known) {
				m.missed(began, now)
				// Some clouds show an eviction only as a deletion that nobody asked for. A
				// machine that powered itself off would now be listed as deleted instead.
				if m.gone && m.Spot && m.State == provider.StateDeleting && !m.deleted.happened() && (r.lostReported || r.endReason == ReasonMachineStopped) {
					k.reclaimed(r)
				}
			}
		}
	}
	v.machinesRead = began
}

// successors reports whether a machine was made by whoever has taken a leaving fleet
// over in the same place. Cleaning those up too would never end.
func (k *keeper) successors(pm provider.Machine) bool {
	if r := k.view.byID[pm.RunnerID]; !k.leaving || r != nil && (r.launch != nil || len(r.machines) > 0) {
		return false
	}
	return k.view.machinesRead.after(k.left) && (pm.CreatedAt.IsZero() || !pm.CreatedAt.Before(k.left.at))
}

func (r *runner) machine(id string) *machine {
	if i := slices.IndexFunc(r.machines, func(m *machine) bool { return m.ID == id }); i >= 0 {
		return r.machines[i]
	}
	return nil
}

func (k *keeper) sawMachine(r *runner, m *machine, pm provider.Machine) {
	// A listing may say less than Create did.
	pm.Image, pm.Spot = cmp.Or(pm.Image, m.Image), pm.Spot || m.Spot
	if pm.Detail != "" {
		pm.Detail = bootstrap.Redact(pm.Detail, r.token())
	}
	if m.ID == "" && r.state == adminapi.RunnerTerminated {
		r.owesReport = true
	}
	if pm != m.Machine { // equal strings from each new listing would pin the memory around them
		pm.Owner, pm.RunnerID = k.owner(), r.id
		m.Machine = pm
	}
	m.missingSince, m.gone = time.Time{}, false
	switch {
	case !pm.State.Down():
		m.downSince = time.Time{}
	case m.downSince.IsZero():
		m.downSince = time.Now()
	}
	if pm.Reclaimed && !m.deleting && !m.deleted.happened() {
		k.reclaimed(r)
	}
}

// missed notes that a complete listing lacked the machine.
func (m *machine) missed(began moment, now time.Time) {
	if m.missingSince.IsZero() {
		m.missingSince = now
	}
	twice := began.at.Sub(m.missingSince) >= goneAfter
	wasListed := !m.listedAt.IsZero()
	if m.deleted.happened() {
		m.gone = m.gone || began.after(m.deleted) && (wasListed || twice)
		return
	}
	m.gone = twice && (wasListed || now.Sub(m.known.at) >= listLag)
}

// forgettable reports whether nothing is left to do or to learn about a runner.
func (v *view) forgettable(r *runner) bool {
	if r.doing != noAction || r.beingLaunched() || r.owesAutopsy {
		return false
	}
	switch {
	case r.state == adminapi.RunnerTerminated:
		return r.all((*machine).finished) && (!r.owesReport || v.reportsUnwanted)
	case r.unknown:
		return r.all(func(m *machine) bool { return !m.deleting && (m.gone || m.finished()) })
	default:
		// One of ours is read once more even with no machine: the server may want news of it.
		return r.absent && len(r.machines) == 0 && r.launch == nil && (!r.tagged || v.reportsUnwanted)
	}
}
