package pace_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// takeAll returns the slots that are free now.
func takeAll(lane *pace.Lane) (slots []*pace.Slot) {
	for slot := lane.TryAcquire(); slot != nil; slot = lane.TryAcquire() {
		slots = append(slots, slot)
	}
	return slots
}

func TestBurstDoublesFromColdAndIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, lane := newCloud(unlimited, latency), pace.New().Lane()
		within(t, "200 from cold", c.launch(lane, 200), 6*latency, 1)
		time.Sleep(time.Hour)
		within(t, "200 more", c.launch(lane, 200), 2*latency, 1)
	})
}

func TestTrickleTeachesNothing(t *testing.T) {
	lane := pace.New().Lane()
	for range 100 {
		lane.TryAcquire().Accepted()
	}
	if got := len(takeAll(lane)); got != pace.FirstWindow {
		t.Errorf("%d slots are free, want %d", got, pace.FirstWindow)
	}
}

func TestPaceSettlesOnABucketsRate(t *testing.T) {
	for _, c := range []struct {
		launches, burst int
		perSecond, most float64
	}{
		{200, 5, 2, 1.15},
		{100, 5, 10, 1.3},
		{100, 1, 2, 1.5},
		{50, 5, 0.5, 1.15},
		{300, 100, 5, 1.15},
		{1000, 50, 50, 1.3},
	} {
		for _, call := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 100 * time.Millisecond, latency, time.Second} {
			bubble(t, fmt.Sprintf("%d then %v a second, in calls of %v", c.burst, c.perSecond, call), func(t *testing.T) {
				cloud := newCloud(bucket(c.burst, c.perSecond), call)
				floor := time.Duration(float64(c.launches-c.burst)/c.perSecond*float64(time.Second)) + call
				most := c.most
				if call > latency {
					most += 0.2 // each lesson takes a call's time to arrive
				}
				within(t, "the burst", cloud.launch(pace.New().Lane(), c.launches), floor, most)
				if cloud.throttled > c.launches/2 {
					t.Errorf("%d calls were throttled for %d launches", cloud.throttled, c.launches)
				}
			})
		}
	}
}

func TestFixedOneMinuteWindowIsUsedUp(t *testing.T) {
	for _, perMinute := range []int{20, 60, 200} {
		bubble(t, fmt.Sprint(perMinute, " a minute"), func(t *testing.T) {
			c := newCloud(fixedWindow(perMinute, time.Minute), latency)
			within(t, "five windows' worth", c.launch(pace.New().Lane(), 5*perMinute), 5*time.Minute, 1)
			if c.throttled > 5*perMinute*3/2 {
				t.Errorf("%d calls were throttled for %d launches", c.throttled, 5*perMinute)
			}
		})
	}
}

func TestPaceRecoversAfterAThrottleEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ends := time.Now().Add(5 * time.Minute)
		c, lane := newCloud(func() bool { return time.Now().After(ends) }, latency), pace.New().Lane()
		c.launch(lane, 200)
		within(t, "200 launches after the end", time.Since(ends), 30*time.Second, 1)
		if c.throttled > 5*60*2/3 {
			t.Errorf("%d calls were throttled in five minutes", c.throttled)
		}
		within(t, "the next 200", c.launch(lane, 200), 8*latency, 1)
	})
}

func TestPaceRecoversWithOneLaunchAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ends := time.Now().Add(time.Minute)
		c, lane := newCloud(func() bool { return time.Now().After(ends) }, latency), pace.New().Lane()
		for range 200 {
			c.launch(lane, 1)
		}
		within(t, "200 launches after the end", time.Since(ends), 200*latency, 1.5)
	})
}

func TestLanesShareAThrottledAccountFairly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, p := newCloud(bucket(5, 2), latency), pace.New()
		var wg sync.WaitGroup
		wg.Go(func() { c.launch(p.Lane(), 500) })
		time.Sleep(20 * time.Second)
		for range 2 {
			// Each gets a third of two launches a second.
			wg.Go(func() { within(t, "20 launches beside 500", c.launch(p.Lane(), 20), 30*time.Second, 1.15) })
		}
		wg.Wait()
	})
}

func TestRepeatsGoFirstAndEachKindInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := pace.New().Lane()
		held := takeAll(lane)
		served := make(chan string, 4)
		for _, name := range []string{"new 1", "repeat 1", "new 2", "repeat 2"} {
			go func() {
				slot, _ := lane.Acquire(t.Context(), name[0] == 'r')
				served <- name
				slot.Release()
			}()
			synctest.Wait()
		}
		held[0].Release()
		got := []string{<-served, <-served, <-served, <-served}
		if want := []string{"repeat 1", "repeat 2", "new 1", "new 2"}; !slices.Equal(got, want) {
			t.Errorf("Served %q, want %q", got, want)
		}
	})
}

func TestHungLaneStopsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pace.New()
		hung := p.Lane()
		takeAll(hung)
		go func() { _, _ = hung.Acquire(t.Context(), true) }()
		synctest.Wait()
		within(t, "10 launches beside the hung ones", newCloud(unlimited, latency).launch(p.Lane(), 10), 10*latency, 1)
	})
}

func TestSlotsAreNeitherLostNorMadeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := pace.New().Lane()
		held := takeAll(lane)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range 20 { // once the context has ended, a slot and the end race
			slot, err := lane.Acquire(ctx, false)
			if err == nil {
				slot.Release()
			} else if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			for _, slot := range held {
				slot.Release()
			}
		}
		if got := len(takeAll(lane)); got != pace.FirstWindow {
			t.Errorf("%d slots are free, want %d", got, pace.FirstWindow)
		}
	})
}

func TestThrottleInsideAnAcceptedOperationSlowsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := pace.New().Lane()
		slot := lane.TryAcquire()
		slot.Accepted()
		slot.Throttled()
		if lane.TryAcquire() != nil {
			t.Error("A slot is free straight after a throttle")
		}
	})
}
