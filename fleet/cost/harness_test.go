package cost_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/cost"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const day = 24 * time.Hour

// process is one run of a manager with a Tracker. Its fleet "ci" has one machine
// that is always busy.
type process struct {
	*cost.Tracker
	stop func()

	mu      sync.Mutex
	added   time.Time
	removed bool
	events  []fleet.Event
}

func start(t *testing.T, opts cost.Options) *process {
	t.Helper()
	p := &process{added: time.Now()}
	var err error
	if p.Tracker, err = cost.NewTracker(p, opts); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- p.Run(ctx) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(p.stop)
	synctest.Wait()
	return p
}

// runFor runs a process from start to stop.
func runFor(t *testing.T, d time.Duration, opts cost.Options) *process {
	t.Helper()
	p := start(t, opts)
	pass(d)
	p.stop()
	return p
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *process) Status() fleet.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fleet.Status{ManagerID: "prod", Fleets: []fleet.FleetStatus{
		{ID: "ci", Removed: p.removed, MachineTime: fleet.MachineTime{Busy: time.Since(p.added)}},
	}}
}

func (p *process) Publish(e fleet.Event) {
	p.change(func() { p.events = append(p.events, e) })
}

func (p *process) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
}

func (p *process) published(kind fleet.EventKind, fleetID string) (messages []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.events {
		if e.Kind == kind && e.FleetID == fleetID {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func fixedPrice(hourly float64) func(string) (float64, bool) {
	return func(string) (float64, bool) { return hourly, true }
}

func wantTotal(t *testing.T, r cost.Report, duration time.Duration, estimate string) {
	t.Helper()
	if r.Total.Duration() != duration || r.Total.EstimateText() != estimate {
		t.Errorf("total is %v costing %s; want %v costing %s", r.Total.Duration(), r.Total.EstimateText(), duration, estimate)
	}
}
