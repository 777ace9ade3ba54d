package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/internal/statefile"
)

// lateStart is how long after its time a plan that is new to the config still runs. An
// older entry may have run under another stateDir or file name.
const lateStart = time.Hour

type scheduleList struct {
	Schedules []schedule `json:"schedules"`
}

// schedule is how far one of the config's plans has been dealt with.
type schedule struct {
	scheduleKey
	// Through is the time up to which runs have been started, or merged into one.
	Through time.Time `json:"through"`
	// Job is the last job that was started.
	Job string `json:"job,omitempty"`
	// Fleets are those that the time to live has yet to destroy.
	Fleets []string `json:"fleets,omitempty"`
}

// scheduleKey leaves the time to live out, so that it can be extended.
type scheduleKey struct {
	File     string          `json:"file"`
	At       string          `json:"at,omitempty"`
	Cron     string          `json:"cron,omitempty"`
	TimeZone config.TimeZone `json:"timeZone"`
}

func (k scheduleKey) jobID(at time.Time, trigger Trigger) string {
	return jobID(at, fmt.Sprintln(k.File, k.At, k.Cron, k.TimeZone, trigger))
}

// scheduler starts the config's plans. A run's job has an id that follows from its
// time, and is saved before the schedule is, so a restart neither loses nor doubles it.
type scheduler struct {
	*Executor
	// plans are those of the config when it was last checked.
	plans     []config.ScheduledPlan
	schedules []*schedule
	// unusable is set if the file cannot be read, and so must not be written.
	unusable bool
	unsaved  bool
	// pausedUntil spaces out attempts after a failed write.
	pausedUntil time.Time
}

func (x *Executor) newScheduler() *scheduler {
	list, err := x.dir.schedules().Load()
	s := &scheduler{Executor: x, unusable: err != nil && !errors.Is(err, statefile.ErrDamaged)}
	if s.unusable {
		x.warn("No plan will run on schedule: " + err.Error())
	} else if err != nil {
		x.warn("Runs that were due while the manager was down are lost: " + err.Error())
	}
	for i := range list.Schedules {
		s.schedules = append(s.schedules, &list.Schedules[i])
	}
	return s
}

// due is a run whose time has come.
type due struct {
	at    time.Time
	start func() error
}

func (s *scheduler) tick(now time.Time) {
	if s.unusable || now.Before(s.pausedUntil) {
		return
	}
	s.follow(s.live.Config(), now)
	var runs []due
	for i, entry := range s.plans {
		state := s.schedules[i]
		if at := latestDue(entry, state.Through, now); !at.IsZero() {
			// A run waits for the one before it, so that runs do not pile up.
			if last, ok := s.job(state.Job); !ok || last.State.Done() {
				runs = append(runs, due{at, func() error { return s.startPlan(state, at) }})
			}
		} else if end := state.Through.Add(entry.TTL); entry.TTL > 0 && len(state.Fleets) > 0 && !end.After(now) {
			runs = append(runs, due{end, func() error { return s.startDestroy(state) }})
		}
	}
	slices.SortStableFunc(runs, func(a, b due) int { return a.at.Compare(b.at) })
	var err error
	if len(runs) > 0 {
		// One at a time: a run may make a time to live due, which has its place in the order.
		s.unsaved, err = true, runs[0].start()
	}
	if err == nil && s.unsaved {
		err = s.saveSchedules()
	}
	if err != nil {
		s.log.Error(err, "Could not keep the schedules; trying again in a minute")
		s.pausedUntil = now.Add(time.Minute)
	}
}

// follow lines the schedules up with the config's plans.
func (s *scheduler) follow(c *config.Config, now time.Time) {
	if slices.Equal(c.Plans, s.plans) && len(s.plans) == len(s.schedules) {
		return
	}
	if err := CheckScheduled(c); err != nil {
		s.warn("A scheduled plan will fail unless its file is fixed: " + err.Error())
	}
	var schedules []*schedule
	for _, entry := range c.Plans {
		key := scheduleKey{entry.File, entry.At, entry.Cron, entry.TimeZone}
		state := &schedule{scheduleKey: key, Through: now}
		if i := slices.IndexFunc(s.schedules, func(old *schedule) bool { return old.scheduleKey == key }); i >= 0 {
			state = s.schedules[i]
		} else if entry.At != "" {
			if state.Through = now.Add(-lateStart); entry.Next(state.Through).IsZero() {
				s.warn(fmt.Sprintf("The plan %s will not run: its time, %s, had long passed when it was added.", entry.File, entry.At))
			}
		}
		schedules = append(schedules, state)
	}
	s.plans, s.schedules, s.unsaved = c.Plans, schedules, true
}

// latestDue returns the last time in (after, now] at which entry is due, or zero. It
// looks back in growing strides, since a long downtime may hold very many.
func latestDue(entry config.ScheduledPlan, after, now time.Time) time.Time {
	isDue := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	latest := entry.Next(after)
	if !isDue(latest) {
		return time.Time{}
	}
	for stride := time.Minute; stride > 0 && now.Add(-stride).After(latest); stride *= 2 {
		if recent := entry.Next(now.Add(-stride)); isDue(recent) {
			latest = recent
		}
	}
	for next := entry.Next(latest); isDue(next); next = entry.Next(next) {
		latest = next
	}
	return latest
}

func (s *scheduler) startPlan(state *schedule, at time.Time) error {
	job, err := s.startOnce(state.jobID(at, TriggerSchedule), TriggerSchedule, state.File, func() (*Plan, error) { return Load(state.File) })
	if err != nil {
		return err
	}
	state.Through, state.Job = at.UTC(), job.ID
	if state.At != "" {
		state.Fleets = job.fleetIDs()
	}
	return nil
}

func (s *scheduler) startDestroy(state *schedule) error {
	fleets := slices.DeleteFunc(slices.Clone(state.Fleets), func(id string) bool {
		_, configured := s.live.Config().Fleet(id)
		return !configured
	})
	if len(fleets) > 0 {
		targets, err := json.Marshal(selector{IDs: fleets})
		if err != nil {
			return err
		}
		text := fmt.Appendf(nil, `{"description": "The time to live has ended.", "targets": %s, "batchSize": %d, "operations": [{"destroy": true}]}`,
			targets, len(fleets))
		// Its id follows from the run that it ends, and so survives a change of ttl.
		id := state.jobID(state.Through, TriggerTTL)
		if _, err := s.startOnce(id, TriggerTTL, state.File, func() (*Plan, error) { return Parse(state.File, text) }); err != nil {
			return err
		}
	}
	state.Fleets = nil
	return nil
}

// startOnce starts a job unless it exists. A plan that cannot run leaves a failed job,
// so that it shows where people look.
func (s *scheduler) startOnce(id string, trigger Trigger, file string, load func() (*Plan, error)) (Job, error) {
	if job, exists := s.job(id); exists {
		return job, nil
	}
	p, err := load()
	if err == nil {
		var outline Outline
		if outline, err = p.outline(s.live.Config()); err == nil {
			return s.enqueue(id, trigger, p, outline)
		}
	}
	now := time.Now().UTC()
	j := &run{record: record{Job: Job{
		ID: id, Outline: Outline{Plan: nameOfFile(file), Operations: []Operation{}, Targets: []Target{}},
		Trigger: trigger, State: StateFailed, Message: sentence(err), CreatedAt: now, FinishedAt: now,
	}}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.putLast(j); err != nil {
		return Job{}, err
	}
	s.warn(fmt.Sprintf("The scheduled plan %s could not run: %s", j.Job.Plan, j.Job.Message))
	return j.Job, nil
}

func (s *scheduler) saveSchedules() error {
	var list scheduleList
	for _, state := range s.schedules {
		list.Schedules = append(list.Schedules, *state)
	}
	if err := s.dir.schedules().Write(list); err != nil {
		return err
	}
	s.unsaved = false
	s.log.V(2).Info("State saved")
	return nil
}
