package pace_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
)

const latency = 300 * time.Millisecond

// A limit says whether a call is allowed now.
type limit func() bool

func unlimited() bool { return true }

func bucket(burst int, perSecond float64) limit {
	return rate.NewLimiter(rate.Limit(perSecond), burst).Allow
}

// fixedWindow allows n calls in each period, and saves none for the next.
func fixedWindow(n int, period time.Duration) limit {
	used := map[time.Time]int{}
	return func() bool {
		window := time.Now().Truncate(period)
		used[window]++
		return used[window] <= n
	}
}

// cloud applies its limit as a call arrives, and answers after its latency.
type cloud struct {
	latency time.Duration

	mu        sync.Mutex
	allows    limit
	throttled int
}

func newCloud(allows limit, latency time.Duration) *cloud {
	return &cloud{allows: allows, latency: latency}
}

func (c *cloud) create() bool {
	defer time.Sleep(c.latency)
	c.mu.Lock()
	defer c.mu.Unlock()
	allowed := c.allows()
	if !allowed {
		c.throttled++
	}
	return allowed
}

// launch uses a lane as a fleet does: it waits for one new slot at a time, and
// repeats each throttled call. It returns how long n launches took.
func (c *cloud) launch(lane *pace.Lane, n int) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	for range n {
		slot, _ := lane.Acquire(context.Background(), false)
		wg.Go(func() {
			for !c.create() {
				slot.Throttled()
				slot, _ = lane.Acquire(context.Background(), true)
			}
			slot.Accepted()
		})
	}
	wg.Wait()
	return time.Since(began)
}

func within(t *testing.T, what string, took, reference time.Duration, times float64) {
	t.Helper()
	if got := float64(took) / float64(reference); got > times {
		t.Errorf("%s took %v, which is %.2f times %v; want at most %v times", what, took, got, reference, times)
	}
}
