package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// errCancelled is the cause with which a job's work is ended on request.
var errCancelled = errors.New("the job was cancelled")

// enqueue stores a new job behind all others.
func (x *Executor) enqueue(id string, trigger Trigger, p *Plan, outline Outline) (Job, error) {
	j := &run{record: record{
		Job:  Job{ID: id, Outline: outline, Trigger: trigger, State: StateInProgress, CreatedAt: time.Now().UTC()},
		Text: p.text, ConfigVersions: map[string]string{},
	}}
	for _, t := range outline.Targets {
		if f, _ := x.live.Config().Fleet(t.FleetID); f.RunnerVersion != "" {
			j.ConfigVersions[t.FleetID] = f.RunnerVersion
		}
	}
	if err := j.open(); err != nil {
		return Job{}, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.putLast(j); err != nil {
		return Job{}, err
	}
	x.log.Info("Job started", "job_id", id, "plan", outline.Plan, "trigger", trigger, "targets", len(outline.Targets), "warnings", outline.Warnings)
	return j.Job.clone(), nil
}

// putLast saves j as the newest job, in place of any with its id. If that fails,
// nothing changes. The caller holds x.mu.
func (x *Executor) putLast(j *run) error {
	if len(x.jobs) > 0 {
		j.Order = x.jobs[len(x.jobs)-1].Order + 1
	}
	if err := x.save(j); err != nil {
		return err
	}
	x.jobs = append(slices.DeleteFunc(x.jobs, func(old *run) bool { return old.Job.ID == j.Job.ID }), j)
	return nil
}

// find returns a job. The caller holds x.mu.
func (x *Executor) find(id string) (*run, error) {
	i := slices.IndexFunc(x.jobs, func(j *run) bool { return j.Job.ID == id })
	if i < 0 {
		return nil, unknownJob(id)
	}
	return x.jobs[i], nil
}

func (x *Executor) job(id string) (Job, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	j, err := x.find(id)
	if err != nil {
		return Job{}, false
	}
	return j.Job.clone(), true
}

func (x *Executor) cancel(id string) (Job, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	j, err := x.find(id)
	if err != nil {
		return Job{}, err
	}
	if j.Job.State.Done() {
		return Job{}, fmt.Errorf("job %s has ended already, as %s", id, j.Job.State)
	}
	j.Job.Cancelling = true
	_ = x.save(j) // A full disk must not keep a job from stopping.
	for _, cancel := range j.workers {
		cancel(errCancelled)
	}
	return j.Job.clone(), nil
}

// resume queues again the steps of a job that have not succeeded.
func (x *Executor) resume(id string) (Job, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	old, err := x.find(id)
	switch {
	case err != nil:
		return Job{}, err
	case old.Job.Cancelling:
		return Job{}, fmt.Errorf("job %s is still being cancelled: try again when it has ended", id)
	case !old.Job.State.Done():
		return old.Job.clone(), nil
	case old.Job.State == StateSuccess:
		return Job{}, fmt.Errorf("job %s has succeeded, so nothing is left to do", id)
	}
	j := &run{record: old.record}
	j.Job = old.Job.clone()
	if err := j.open(); err != nil {
		return Job{}, err
	}
	j.Job.State, j.Job.Message, j.Job.FinishedAt = StateInProgress, "", time.Time{}
	for i := range j.Job.Targets {
		t := &j.Job.Targets[i]
		if t.State != StateSuccess {
			t.State, t.Message, t.FinishedAt = StatePending, "", time.Time{}
		}
		for n, s := range t.Steps {
			if s.State != StateSuccess {
				t.Steps[n] = Step{Operation: s.Operation, State: StatePending, Changes: s.Changes}
			}
		}
	}
	if err := x.putLast(j); err != nil {
		return Job{}, err
	}
	x.log.Info("Job resumed", "job_id", id, "plan", j.Job.Plan)
	return j.Job.clone(), nil
}

// prune drops the oldest finished jobs. The caller holds x.mu.
func (x *Executor) prune() {
	finished := 0
	for i, j := range slices.Backward(x.jobs) {
		if !j.Job.State.Done() {
			continue
		}
		if finished++; finished > keptJobs && x.dir.job(j.Job.ID).Remove() == nil {
			x.jobs = slices.Delete(x.jobs, i, i+1)
		}
	}
}
