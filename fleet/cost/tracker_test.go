package cost_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/cost"
)

func TestTimeIsPricedAsItPasses(t *testing.T) {
	// Each case gives the price in the first and in the second hour.
	none := math.NaN()
	for want, prices := range map[string][2]float64{
		"unknown":       {none, -1},
		"0.00":          {0, 0},
		"0.0040":        {0.002, 0.002},
		"4.00":          {1, 3},
		"at least 3.00": {none, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			p := start(t, cost.Options{Price: func(string) (float64, bool) {
				if time.Since(began) <= time.Hour {
					return prices[0], true
				}
				return prices[1], true
			}})
			pass(2 * time.Hour)
			wantTotal(t, p.Report(cost.Query{}), 2*time.Hour, want)
		})
	}
}

func TestRemovedFleetKeepsItsLastPrice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		p := start(t, cost.Options{Price: func(string) (float64, bool) { return 2, time.Since(began) <= time.Hour }})
		pass(time.Hour)
		p.change(func() { p.removed = true })
		pass(time.Hour)
		wantTotal(t, p.Report(cost.Query{}), 2*time.Hour, "4.00")
	})
}

func TestFleetThatIsAddedAgainCountsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, cost.Options{})
		pass(time.Hour)
		p.change(func() { p.added = time.Now() })
		pass(time.Hour)
		wantTotal(t, p.Report(cost.Query{}), 2*time.Hour, "unknown")
	})
}

func TestDaysFollowTheTimeZoneThroughAClockChange(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 28, 22, 0, 0, 0, berlin)))
		p := runFor(t, 26*time.Hour, cost.Options{Location: berlin, Reports: cost.ScheduleDaily})
		r := p.Report(cost.Query{Daily: true})
		if len(r.Fleets) != 3 || r.From != "2026-03-28" || r.To != "2026-03-30" {
			t.Fatalf("report: %+v", r)
		}
		for i, want := range []time.Duration{2 * time.Hour, 23 * time.Hour, time.Hour} {
			if got := r.Fleets[i].Duration(); got != want {
				t.Errorf("%s has %v, want %v", r.Fleets[i].Day, got, want)
			}
		}
		wantMessages(t, p.published(fleet.EventCostReport, "ci"), "2026-03-28: 2.00 machine hours", "2026-03-29: 23.00 machine hours")
	})
}

func wantMessages(t *testing.T, got []string, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) {
			t.Errorf("got %q, want %q in it", got[i], want[i])
		}
	}
}

func TestEachScheduleReportsItsPeriodOnceAcrossRestarts(t *testing.T) {
	for schedule, want := range map[cost.Schedule][]string{
		"":                   nil,
		cost.ScheduleNo:      nil,
		cost.ScheduleDaily:   {"for 2026-05-31: 1.00 machine hours (0.00 booting, 0.00 idle, 1.00 busy, 0.00 wasted), estimated cost 2.00."},
		cost.ScheduleWeekly:  {"for 2026-05-25 to 2026-05-31: 1.00 machine hours"},
		cost.ScheduleMonthly: {"for 2026-05-01 to 2026-05-31: 1.00 machine hours"},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2026, 5, 31, 23, 0, 0, 0, time.UTC))) // A Sunday.
			opts := cost.Options{StateDir: t.TempDir(), Reports: schedule, Price: fixedPrice(2)}
			var ofFleet, ofAll []string
			for _, d := range []time.Duration{59 * time.Minute, 2 * time.Minute, time.Minute} {
				p := runFor(t, d, opts)
				ofFleet = append(ofFleet, p.published(fleet.EventCostReport, "ci")...)
				ofAll = append(ofAll, p.published(fleet.EventCostReport, "")...)
			}
			wantMessages(t, ofFleet, want...)
			wantMessages(t, ofAll, want...)
		})
	}
}

func TestReportThatFellDueDuringDowntimeComesAtTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := cost.Options{StateDir: t.TempDir(), Reports: cost.ScheduleDaily}
		runFor(t, time.Minute, opts)
		time.Sleep(3 * day)
		wantMessages(t, runFor(t, 0, opts).published(fleet.EventCostReport, ""), "for 2000-01-01: 0.02 machine hours")
		wantMessages(t, runFor(t, 0, opts).published(fleet.EventCostReport, ""))
	})
}

func TestUnknownScheduleIsRefused(t *testing.T) {
	if _, err := cost.NewTracker(&process{}, cost.Options{Reports: "hourly"}); err == nil || !strings.Contains(err.Error(), "daily") {
		t.Errorf("got %v, want an error that lists the schedules", err)
	}
}
