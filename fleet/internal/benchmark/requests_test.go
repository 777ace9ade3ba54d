package benchmark_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
)

const (
	tasksPerSecond = 20
	// A runner lives for five seconds, so the stream of tasks keeps 100 of them live.
	streamBoot, streamTask = 2 * time.Second, 3 * time.Second
	streamLive             = 100
	// streamSettles is how long until machines go, and are reported, as fast as they come.
	streamSettles = 30 * time.Second
)

// stream is what a steady stream of tasks costs.
type stream struct{ requestsPerTask, tasksPerSecond float64 }

// measureStream counts for span, beside enough long tasks to have live runners in all.
func measureStream(tb testing.TB, mode adminapitest.Mode, live, batchSize int, span time.Duration) (s stream) {
	inWorld(tb, mode, func(w *rig.World) {
		w.BootIn(streamBoot)
		plantBusy(w, live-streamLive)
		wire := startOverHTTP(tb, w, fleet.Policy{MaxLaunchBatchSize: batchSize})
		feed := func(d time.Duration) (requests int64, tasks int) {
			for range tasksPerSecond * d / time.Second {
				w.Queue(1, streamTask)
				time.Sleep(time.Second / tasksPerSecond)
			}
			return wire.requests.Load(), w.Tasks(adminapi.TaskSucceeded)
		}
		requestsBefore, tasksBefore := feed(streamSettles)
		requests, tasks := feed(span)
		served := float64(tasks - tasksBefore)
		s = stream{float64(requests-requestsBefore) / served, served / span.Seconds()}
	})
	return s
}

// fewestRequests is one to make a task's runner, one to learn that it has terminated,
// and on a Later server one to report that its machine has gone.
func fewestRequests(mode adminapitest.Mode) float64 {
	if mode == adminapitest.Later {
		return 3
	}
	return 2
}

func BenchmarkRequestsPerTask(b *testing.B) {
	for _, mode := range modes {
		for _, live := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("%v/live=%d", mode, live), func(b *testing.B) {
				for b.Loop() {
					got, base := measureStream(b, mode, live, paced, time.Minute), measureStream(b, mode, live, serial, time.Minute)
					report(b, map[string]float64{
						"requests": got.requestsPerTask, "requests-serial": base.requestsPerTask, "requests-floor": fewestRequests(mode),
						"tasks/s": got.tasksPerSecond, "tasks/s-serial": base.tasksPerSecond,
					})
				}
			})
		}
	}
}

func TestATaskCostsAtMostFiveRequests(t *testing.T) {
	for _, c := range []struct {
		mode adminapitest.Mode
		live int
	}{{adminapitest.Base, 100}, {adminapitest.Later, 100}, {adminapitest.Later, 10_000}} {
		t.Run(fmt.Sprintf("%v/live=%d", c.mode, c.live), func(t *testing.T) {
			if testing.Short() && c.live > streamLive {
				t.Skip("lists 10,000 runners many times")
			}
			got := measureStream(t, c.mode, c.live, paced, 20*time.Second)
			atMost(t, "requests for each task", got.requestsPerTask, 5)
			atMost(t, "tasks a second that are not served", tasksPerSecond-got.tasksPerSecond, 1)
		})
	}
}

// measureQuiet returns the calls in a minute of a fleet with two spares and no task.
func measureQuiet(tb testing.TB, mode adminapitest.Mode, batchSize int) (requests, listings float64) {
	const span = time.Hour
	inWorld(tb, mode, func(w *rig.World) {
		wire := startOverHTTP(tb, w, fleet.Policy{WarmCapacity: 2, MaxLaunchBatchSize: batchSize})
		rig.Pass(5 * time.Minute)
		requestsBefore, listingsBefore := wire.requests.Load(), w.Cloud.Counts().ListCalls
		rig.Pass(span)
		if got := w.Counts(); got != "0/2/0" {
			tb.Errorf("pending/idle/busy is %s, want the two spares", got)
		}
		requests = float64(wire.requests.Load()-requestsBefore) / span.Minutes()
		listings = float64(w.Cloud.Counts().ListCalls-listingsBefore) / span.Minutes()
	})
	return requests, listings
}

func BenchmarkQuietFleet(b *testing.B) {
	const longestPoll = 30 * time.Second
	for _, mode := range modes {
		b.Run(mode.String(), func(b *testing.B) {
			for b.Loop() {
				requests, listings := measureQuiet(b, mode, paced)
				serialRequests, serialListings := measureQuiet(b, mode, serial)
				report(b, map[string]float64{
					"requests/min": requests, "requests/min-serial": serialRequests, "requests/min-floor": float64(time.Minute / longestPoll),
					"listings/min": listings, "listings/min-serial": serialListings,
				})
			}
		})
	}
}

func TestAQuietFleetMakesFewCalls(t *testing.T) {
	for _, mode := range modes {
		requests, listings := measureQuiet(t, mode, paced)
		atMost(t, mode.String()+": requests a minute", requests, 8)
		atMost(t, mode.String()+": listings a minute", listings, 4)
	}
}
