package scenario

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/provider"
)

const (
	burstTasks    = 200
	createLatency = 300 * time.Millisecond
)

// Burst queues 200 tasks at once on a cloud that never throttles, and reports the
// virtual time until the cloud has accepted every launch, in multiples of one
// create call's latency: from cold, with the pace learned, one launch at a time,
// and the floor.
func Burst(b *testing.B, open Open) {
	var paced, serial []time.Duration
	for b.Loop() {
		paced, serial = bursts(b, open, 0, 2), bursts(b, open, 1, 1)
	}
	for unit, took := range map[string]time.Duration{"x-cold": paced[0], "x-learned": paced[1], "x-serial": serial[0], "x-floor": createLatency} {
		b.ReportMetric(float64(took)/float64(createLatency), unit)
	}
	b.ReportMetric(0, "ns/op")
}

// bursts times some bursts on one manager, each after the last one's tasks.
func bursts(b *testing.B, open Open, batchSize, rounds int) (took []time.Duration) {
	// A bubble needs a T, which a benchmark does not have.
	synctest.Test(&testing.T{}, func(t *testing.T) {
		w := newWorld(t, open)
		w.SetCreateLatency(createLatency)
		w.spec.Policy.MaxLaunchBatchSize = batchSize
		var (
			mu       sync.Mutex
			accepted = map[string]bool{}
			latest   time.Time
		)
		inner := w.spec.Provider
		w.spec.Provider = &spy{inner, func(ctx context.Context, req provider.CreateRequest) (provider.Machine, error) {
			outer := req
			req.OnAccepted = func() {
				mu.Lock()
				if !accepted[req.RunnerID] {
					accepted[req.RunnerID], latest = true, time.Now()
				}
				mu.Unlock()
				outer.Accept()
			}
			m, err := inner.Create(ctx, req)
			if err == nil {
				req.Accept()
			}
			return m, err
		}}
		w.start()
		time.Sleep(5 * time.Second)

		for round := 1; round <= rounds; round++ {
			began := time.Now()
			w.server.QueueTasks(FleetID, burstTasks, adminapitest.TaskSpec{Duration: 5 * time.Second})
			w.manager.Wake()
			if !eventually(func() bool { return w.succeeded() == round*burstTasks }) {
				return
			}
			mu.Lock()
			took = append(took, latest.Sub(began))
			mu.Unlock()
			time.Sleep(5 * time.Second)
		}
	})
	if len(took) < rounds {
		b.Fatalf("The tasks of burst %d did not all succeed", len(took)+1)
	}
	return took
}
