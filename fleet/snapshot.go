package fleet

import (
	"maps"
	"slices"
	"time"
)

// stuckAfter is how long a loop may go without turning and still be called alive.
const stuckAfter = time.Minute

func (k *keeper) status() FleetStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	v, l, now := &k.view, &k.ledger, time.Now()
	s := FleetStatus{
		ID: k.id, Provider: k.info.Name, Labels: maps.Clone(k.spec.Labels), Removed: k.leaving,
		Cause: l.diagnosis.cause, Since: l.diagnosis.since, Message: l.diagnosis.message,
		Alive:     k.run != nil && now.Sub(k.run.turned) < stuckAfter,
		Ready:     v.rowRead.happened() && v.counts.began.happened() && v.machinesRead.happened(),
		CountedAt: l.countedAt,
		Queued:    v.counts.RunnableTasks, Pending: v.counts.PendingRunners, Idle: v.counts.IdleRunners, Busy: v.counts.BusyRunners,
		Launching:    v.launching,
		WarmCapacity: l.warm, MaxCapacity: l.limit, RunnerVersion: v.row.RunnerVersion, Image: k.info.Image,
		Outdated: k.last.outdated, Rollout: k.rollout.summary,
	}
	if s.Cause == "" {
		s.Cause, s.Message = CauseUnreachable, errNotRead.Error()
	}
	s.Advice = s.Cause.Advice()
	if s.Queued > 0 {
		s.OldestTaskAge = max(0, v.age(v.tasks.queuedAt, now))
	}
	if k.onDemand(now) {
		s.OnDemandUntil = k.launches.onDemandUntil
	}
	for _, r := range v.runners {
		for _, m := range r.machines {
			if m.billed() {
				s.Machines++
			}
		}
	}
	k.totals.fill(&s)
	return s
}

func (k *keeper) runners() []RunnerStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	var all []RunnerStatus
	for _, r := range k.view.runners {
		s := RunnerStatus{
			ID: r.id, State: r.state, RunnerVersion: r.version, Hostname: r.hostname,
			CreatedAt: r.createdAt, RegisteredAt: r.registeredAt, Ours: r.ours(),
		}
		for _, m := range r.machines {
			if m.billed() {
				s.Machines = append(s.Machines, m.Machine)
			}
		}
		if r.live() && !r.absent || len(s.Machines) > 0 {
			all = append(all, s)
		}
	}
	return all
}

func (k *keeper) recentEvents() []Event {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.ledger.events)
}
