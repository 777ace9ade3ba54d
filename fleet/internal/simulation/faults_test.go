package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

var (
	errDropped = errors.New("connection reset")
	errCrashed = errors.New("the process has crashed")
)

// weather is the odds of each fault at present, in percent.
type weather struct {
	adminLoss, cloudLoss, late   int
	crash, bootFailure, slowBoot int
	refusal                      error
}

type faults struct {
	mu  sync.Mutex
	now weather
}

func (f *faults) get() weather {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}

func (f *faults) set(change func(*weather)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.now)
}

// A process is a manager that can crash. After that none of its calls has any effect.
type process struct {
	*rig.Process
	crashed atomic.Bool
	cancel  context.CancelFunc
}

type processKey struct{}

func processOf(ctx context.Context) *process { return ctx.Value(processKey{}).(*process) }

func (s *sim) start() *process {
	p := &process{}
	ctx := context.WithValue(context.Background(), processKey{}, p)
	ctx, p.cancel = context.WithCancel(ctx)
	p.Process = s.Run(ctx, s.opts, s.specs, s.limits...)
	return p
}

// maybeCrash is called after a write has had its effect.
func (s *sim) maybeCrash(p *process) bool {
	if s.luck.percent(s.faults.get().crash) && !p.crashed.Swap(true) {
		s.sum.crashes.Add(1)
		p.cancel()
	}
	return p.crashed.Load()
}

func (s *sim) restartCrashed() {
	for i, p := range s.running {
		if p.crashed.Load() {
			p.Stop()
			s.past, s.running[i] = append(s.past, p), s.start()
		}
	}
}

func (s *sim) delay(ctx context.Context) error {
	d := s.luck.within(20 * time.Millisecond)
	if s.luck.percent(s.faults.get().late) {
		d = s.luck.within(25 * time.Second)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sim) beforeAdminCall(ctx context.Context, c adminapitest.Call) error {
	p := processOf(ctx)
	s.watch.sent(s, p, c)
	err := s.delay(ctx)
	switch {
	case err != nil:
	case p.crashed.Load():
		err = errCrashed
	case s.luck.percent(s.faults.get().adminLoss):
		err = errDropped
	}
	s.watch.arrived(s, p, c, err == nil)
	if s.hostile && c.Operation == adminapitest.OpDeleteRunner {
		if r, _ := s.Server.Runner(c.RunnerID); r.State == adminapi.RunnerIdle && s.aimed.Add(1) <= aimedTasks {
			s.Server.QueueTask(c.FleetID, adminapitest.TaskSpec{Duration: time.Minute})
		}
	}
	return err
}

func (s *sim) afterAdminCall(ctx context.Context, c adminapitest.Call) error {
	if c.Operation == adminapitest.OpCreateRunner {
		s.checkCeilings(c.FleetID)
	}
	if c.Operation.Writes() && s.maybeCrash(processOf(ctx)) {
		return errCrashed
	}
	if s.luck.percent(s.faults.get().adminLoss) {
		return errDropped
	}
	return s.delay(ctx)
}

func (s *sim) cloudCall(ctx context.Context, c providertest.Call) (f providertest.Fault) {
	p, w := processOf(ctx), s.faults.get()
	writes := c.Op == providertest.OpCreate || c.Op == providertest.OpDelete
	switch {
	case p.crashed.Load():
		f.Err = errCrashed
	case c.Op == providertest.OpCreate && w.refusal != nil:
		f.Err = fmt.Errorf("%w: as the cloud put it", w.refusal)
	case s.luck.percent(w.cloudLoss):
		f.Err = errDropped
	case s.luck.percent(w.cloudLoss):
		f.LoseReply = true
	case writes && w.crash > 0:
		time.AfterFunc(time.Nanosecond, func() { s.maybeCrash(p) })
	}
	if s.luck.percent(w.late) {
		f.ReplyDelay = s.luck.within(40 * time.Second)
	}
	return f
}

func (s *sim) boot(provider.CreateRequest, provider.Machine) rig.Boot {
	w, b := s.faults.get(), rig.Boot{After: 5*time.Second + s.luck.within(40*time.Second)}
	switch {
	case s.luck.percent(w.bootFailure):
		b.Hang = s.luck.percent(30)
		b.PowerOff = true
	case s.luck.percent(w.slowBoot):
		b.After = s.luck.within(12 * time.Minute)
	}
	return b
}

// stir makes one thing happen.
func (s *sim) stir() {
	d := s.plan
	i := d.upTo(len(s.specs))
	id := s.specs[i].ID
	switch roll := d.upTo(100); {
	case roll < 32:
		spec := adminapitest.TaskSpec{Duration: time.Second + d.within(oneOf(d, 20*time.Second, 4*time.Minute))}
		s.tasks = append(s.tasks, s.Server.QueueTasks(id, oneOf(d, 1, 1, 1, 2, 5, 15), spec)...)
	case roll < 40:
		for _, task := range s.Server.Tasks(id, adminapi.TaskQueued) {
			if s.luck.percent(70) {
				s.Server.WithdrawTask(task.ID)
			}
		}
	case roll < 58:
		s.faults.set(func(w *weather) {
			*w = weather{
				adminLoss: oneOf(d, 0, 0, 5, 30), cloudLoss: oneOf(d, 0, 0, 10, 60), late: oneOf(d, 0, 0, 3, 15),
				crash: oneOf(d, 0, 0, 3, 20), bootFailure: oneOf(d, 0, 0, 0, 20, 100), slowBoot: oneOf(d, 0, 0, 15),
				refusal: oneOf(d, nil, nil, nil, nil, nil, provider.ErrNoCapacity, provider.ErrQuota, provider.ErrThrottled),
			}
		})
	case roll < 70:
		s.harmMachine(d.upTo(1000), d.upTo(4))
	case roll < 77:
		s.Server.SetAccess(oneOf(d, adminapitest.AccessGranted, adminapitest.AccessGranted, adminapitest.AccessGranted,
			adminapitest.AccessRevoked, adminapitest.AccessDemoted))
	case roll < 84:
		s.Server.EditFleet(id, adminapi.FleetUpdate{Enabled: new(d.percent(70))})
	case roll < 87:
		s.Server.EditFleet(id, adminapi.FleetUpdate{RunnerVersion: new(fmt.Sprintf("v1.%d.0", d.upTo(3)))})
	case roll < 90:
		s.specs[i].Provider = s.Cloud.WithInfo(provider.Info{Image: fmt.Sprint("image-", d.upTo(3))})
		for _, p := range s.running {
			if err := p.SetFleets(s.specs, s.limits...); err != nil {
				s.t.Fatal(err)
			}
		}
	case roll < 93:
		s.stopOne()
		s.running = append(s.running, s.start())
	case s.overlap && len(s.running) == 1:
		s.running = append(s.running, s.start())
	case len(s.running) == 2:
		s.stopOne()
	}
}

func (s *sim) stopOne() {
	s.running[0].Stop()
	s.past, s.running = append(s.past, s.running[0]), s.running[1:]
}

func (s *sim) harmMachine(which, how int) {
	ours := slices.DeleteFunc(s.Cloud.Machines(), func(m provider.Machine) bool { return s.watch.foreign[m.RunnerID] })
	if len(ours) == 0 || s.noCleanup {
		return
	}
	m := ours[which%len(ours)]
	switch runner := s.Runner(m.ID); {
	case how == 0 && runner != nil:
		runner.Hang()
		return
	case how == 1:
		s.Cloud.Vanish(m.ID)
	case m.Spot:
		s.Cloud.Reclaim(m.ID)
	default:
		s.Cloud.PowerOff(m.ID)
	}
	s.Kill(m.ID)
}

// calmDown ends every fault, and leaves one manager.
func (s *sim) calmDown() {
	s.faults.set(func(w *weather) { *w = weather{} })
	s.Server.SetAccess(adminapitest.AccessGranted)
	for _, spec := range s.specs {
		s.Server.EditFleet(spec.ID, adminapi.FleetUpdate{Enabled: new(true)})
	}
	rig.Pass(time.Second)
	s.restartCrashed()
	if len(s.running) == 2 {
		s.stopOne()
	}
}

// plantNeighbours adds what the manager must leave alone, and a few runners of its own.
func (s *sim) plantNeighbours() {
	id, foreign := s.specs[0].ID, map[string]bool{}
	s.watch.foreign = foreign
	if s.plan.percent(50) {
		foreign[s.Plant(rig.ManagerID+"-2", id, adminapitest.PlantOptions{})[0].RunnerID] = true
	}
	if s.plan.percent(15) {
		tags := map[string]string{adminapi.ManagerTag: rig.ManagerID}
		foreign[s.Server.Plant(id, adminapitest.PlantOptions{Reusable: true, Tags: tags})[0].ID()] = true
	}
	if s.plan.percent(30) { // a second installation uses our id
		const stranger = "00000000-0000-4000-8000-000000000000"
		s.Cloud.Plant(provider.Machine{Owner: provider.Owner{ManagerID: rig.ManagerID, FleetID: id}, RunnerID: stranger})
		foreign[stranger] = true
	}
	if n := s.plan.upTo(4); n > 0 {
		s.Plant(rig.ManagerID, id, adminapitest.PlantOptions{Count: n, Busy: s.plan.percent(50), TaskDuration: 3 * time.Minute})
	}
}
