package aws_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest/scenario"
	"github.com/superplanehq/fleet-manager/provider/internal/ec2sim"
	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
)

const runLatency = 300 * time.Millisecond

// A limitedBurst is some tasks at once, on an account whose RunInstances is limited.
type limitedBurst struct {
	name         string
	tasks, burst int
	perSecond    float64
	// most is the multiple of the floor that the launches may take.
	most float64
}

func limitedBursts() []limitedBurst {
	return []limitedBurst{
		{name: "default", tasks: 200, burst: 5, perSecond: 2, most: 1.15},
		{name: "raised", tasks: 100, burst: 5, perSecond: 10, most: 1.3},
	}
}

// floor is the wait for the last launch's turn, and then its call.
func (l limitedBurst) floor() time.Duration {
	return time.Duration(float64(l.tasks-l.burst)/l.perSecond*float64(time.Second)) + runLatency
}

// measure returns the virtual time until EC2 has accepted a launch for each task, or
// ten times the floor if it has not by then, and the throttled calls for each launch.
func (l limitedBurst) measure(t *testing.T, batchSize int) (took time.Duration, throttled float64) {
	synctest.Test(t, func(t *testing.T) {
		server, releases := adminapitest.NewServer(adminapitest.Options{}), releasetest.NewHost()
		server.AddFleet(scenario.FleetID, scenario.Version)
		releases.Add(scenario.Version)
		sim := ec2sim.New(ec2sim.Options{
			Limits: map[string]*cloudtest.Bucket{ec2sim.Run: cloudtest.NewBucket(l.burst, l.perSecond)},
			OnBoot: scenario.NewGuests(t, server, 45*time.Second).Boot,
		})
		sim.SetLatency(ec2sim.Run, runLatency)
		resolver, err := release.NewResolver(release.Options{BaseURL: "http://127.0.0.1:2", HTTPClient: cloudtest.Client(releases)})
		if err != nil {
			t.Fatal(err)
		}
		reconciler, err := fleet.NewReconciler(
			fleet.Options{ManagerID: scenario.ManagerID, Server: server, Releases: resolver},
			fleet.Spec{ID: scenario.FleetID, Provider: mustNew(t, config(), options(sim)), Policy: fleet.Policy{MaxLaunchBatchSize: batchSize}})
		if err != nil {
			t.Fatal(err)
		}

		server.QueueTasks(scenario.FleetID, l.tasks, adminapitest.TaskSpec{Duration: adminapitest.Forever})
		began := time.Now()
		var running sync.WaitGroup
		running.Go(func() { _ = reconciler.Run(t.Context()) }) // a failure shows as launches that never came
		t.Cleanup(running.Wait)
		done := func() bool { return sim.Live() == l.tasks && reconciler.Status().Launching == 0 }
		for ; !done() && took < 10*l.floor(); took = time.Since(began) {
			time.Sleep(10 * time.Millisecond)
		}
		throttled = float64(sim.Calls()[ec2sim.Run]-l.tasks) / float64(l.tasks)
	})
	return took, throttled
}

func TestLaunchesKeepUpWithTheRateLimit(t *testing.T) {
	for _, l := range limitedBursts() {
		took, throttled := l.measure(t, 0)
		if times := took.Seconds() / l.floor().Seconds(); times < 1 || times > l.most || throttled > 0.5 {
			t.Errorf("%s limit: %.2f times the floor with %.2f throttled calls a launch; want 1 to %v, and at most 0.5", l.name, times, throttled, l.most)
		}
	}
}

func BenchmarkRateLimit(b *testing.B) {
	for _, l := range limitedBursts() {
		b.Run(l.name, func(b *testing.B) {
			for b.Loop() {
				for batchSize, suffix := range []string{"", "-serial"} {
					took, throttled := l.measure(&testing.T{}, batchSize) // a bubble needs a T
					b.ReportMetric(took.Seconds(), "s"+suffix)
					b.ReportMetric(throttled, "throttled/launch"+suffix)
				}
			}
			b.ReportMetric(l.floor().Seconds(), "s-floor")
			b.ReportMetric(0, "ns/op")
		})
	}
}
