package benchmark_test

import (
	"context"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

// demandWatch notes when a reply first shows a queued task.
type demandWatch struct {
	*adminapi.Client
	seen atomic.Pointer[time.Time]
}

func (d *demandWatch) GetCapacity(ctx context.Context, fleetID string, q adminapi.CapacityQuery) (adminapi.Capacity, error) {
	c, err := d.Client.GetCapacity(ctx, fleetID, q)
	if c.RunnableTasks > c.PendingRunners {
		d.seen.CompareAndSwap(nil, new(time.Now()))
	}
	return c, err
}

// measureReaction returns, sorted, the real times from a reply that shows a task to
// the provider's Create, and those of the one request that must lie between them.
func measureReaction(b *testing.B, batchSize int) (reactions, floors []time.Duration) {
	const (
		busy      = 1000
		samples   = 21
		sideFleet = "unmanaged"
	)
	created := make(chan time.Time, samples+1)
	w := rig.New(b, rig.Options{Fleets: []string{rig.FleetID, sideFleet}, Cloud: providertest.MemoryOptions{
		Hook: func(_ context.Context, c providertest.Call) providertest.Fault {
			if c.Op == providertest.OpCreate {
				created <- time.Now()
			}
			return providertest.Fault{}
		},
	}})
	w.BootIn(0)
	plantBusy(w, busy)
	server := httptest.NewServer(w.Server.Handler())
	defer server.Close()
	watch := &demandWatch{Client: newClient(b, server.URL, nil)}
	defer watch.CloseIdleConnections()
	defer w.Run(b.Context(), fleet.Options{Server: watch}, []fleet.Spec{w.Spec(fleet.Policy{MaxLaunchBatchSize: batchSize})}).Stop()

	// The first launch also finds out what the server supports, and is left out.
	for range samples + 1 {
		time.Sleep(300 * time.Millisecond) // the last task starts, and the manager waits again
		began := time.Now()
		if _, err := watch.CreateRunner(b.Context(), sideFleet, adminapi.CreateRunnerRequest{IdempotencyKey: uuid.NewString(), Ephemeral: true}); err != nil {
			b.Fatal(err)
		}
		floors = append(floors, time.Since(began))

		watch.seen.Store(nil)
		w.Queue(1, adminapitest.Forever)
		select {
		case at := <-created:
			reactions = append(reactions, at.Sub(*watch.seen.Load()))
		case <-time.After(time.Minute):
			b.Fatal("No machine was launched for a task")
		}
	}
	return slices.Sorted(slices.Values(reactions[1:])), slices.Sorted(slices.Values(floors[1:]))
}

func BenchmarkDemandToCreate(b *testing.B) {
	percentile := func(sorted []time.Duration, p int) float64 {
		return float64(sorted[(len(sorted)-1)*p/100]) / float64(time.Millisecond)
	}
	for b.Loop() {
		got, floors := measureReaction(b, paced)
		base, _ := measureReaction(b, serial)
		report(b, map[string]float64{
			"p50-ms": percentile(got, 50), "max-ms": percentile(got, 100),
			"p50-ms-serial": percentile(base, 50), "p50-ms-floor": percentile(floors, 50),
		})
	}
}
