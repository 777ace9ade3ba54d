package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/fleet/plan"
)

const quickPlan = "{targets: {ids: [a]}, operations: [{setVariables: {maxCapacity: 5}}]}"

func scheduled(plans string) string {
	return "\nstateDir: state\nfleets: [{id: a, aws: {ami: old}}]\nplans: [" + plans + "]"
}

func (w *world) sleepUntil(utc string) {
	at, err := time.Parse("2006-01-02 15:04", utc)
	must(w.t, err)
	time.Sleep(time.Until(at))
}

// history returns each job's plan, trigger, time of start and state, oldest first.
func (w *world) history() []string {
	jobs, err := w.client().Jobs()
	must(w.t, err)
	var lines []string
	for _, j := range slices.Backward(jobs) {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", j.Plan, j.Trigger, j.CreatedAt.Format("01-02 15:04"), j.State))
	}
	return lines
}

func TestRunIsNeitherLostNorDoubledAtAClockChange(t *testing.T) {
	// In 2000, Berlin's clocks changed at 01:00 UTC on 26 March and on 29 October.
	for day, want := range map[string]string{"2000-03-26": "p schedule 03-26 01:00 success", "2000-10-29": "p schedule 10-29 00:30 success"} {
		inWorld(t, scheduled(`{file: p.yaml, cron: "30 2 * * *", timeZone: Europe/Berlin}`), func(w *world) {
			w.write("p.yaml", quickPlan)
			for _, window := range [][2]string{{"00:29", "00:31"}, {"00:59", "01:01"}, {"01:29", "01:31"}} {
				w.sleepUntil(day + " " + window[0])
				w.start()
				w.sleepUntil(day + " " + window[1])
				w.stop()
			}
			equal(w.t, w.history(), []string{want})
		})
	}
}

func TestRunsMissedInDowntimeAreMadeUpOnceAndInOrder(t *testing.T) {
	inWorld(t, scheduled(`{file: up.yaml, cron: "0 6 * * mon"}, {file: down.yaml, cron: "0 20 * * fri"}, {file: p.yaml, cron: "* * * * *"}`), func(w *world) {
		w.write("up.yaml", onA("{deploy: true}"))
		w.write("down.yaml", onA("{destroy: true}"))
		w.write("p.yaml", quickPlan)
		w.start()
		w.stop()
		equal(w.t, w.history(), nil)
		w.sleepUntil("2003-01-07 12:00") // a Tuesday
		w.start()
		equal(w.t, w.history(), []string{"down schedule 01-07 12:00 success", "up schedule 01-07 12:00 success", "p schedule 01-07 12:00 success"})
		equal(w.t, w.server.Fleet("a").Enabled, true)
	})
}

func TestScheduleKilledAfterEachWriteRunsOnceAndEndsOnce(t *testing.T) {
	atEachWrite(t, scheduled(`{file: p.yaml, at: "2000-01-01 09:00:15", ttl: 5s, timeZone: Asia/Tokyo}`), 12, func(w *world, c *crash) bool {
		w.write("p.yaml", quickPlan)
		w.start()
		time.Sleep(15 * time.Second)
		crashed := c.restart(func() {})
		equal(w.t, w.history(), []string{"p schedule 01-01 00:00 success", "p ttl 01-01 00:00 success"})
		equal(w.t, w.server.Fleet("a").Enabled, false)
		return crashed
	})
}

func TestSchedulesFollowTheConfig(t *testing.T) {
	inWorld(t, scheduled(""), func(w *world) {
		w.write("p.yaml", quickPlan)
		w.start()
		const plans = `{file: p.yaml, at: "1999-12-31 22:00"}, {file: p.yaml, at: "1999-12-31 23:59", ttl: %s}`
		w.configure(scheduled(fmt.Sprintf(plans, "2m")))
		time.Sleep(10 * time.Second)
		w.configure(scheduled(fmt.Sprintf(plans, "4m")))
		w.sleepUntil("2000-01-01 00:04")
		equal(w.t, w.history(), []string{"p schedule 01-01 00:00 success", "p ttl 01-01 00:03 success"})
	})
}

func TestScheduledPlanThatCannotRunLeavesAFailedJob(t *testing.T) {
	inWorld(t, scheduled(`{file: p.yaml, cron: "* * * * *"}`), func(w *world) {
		w.write("p.yaml", "{targets: {ids: [b]}, operations: [{destroy: true}]}")
		contains(w.t, plan.CheckScheduled(w.config()), `the config has no fleet "b"`)
		w.start()
		time.Sleep(time.Minute)
		w.write("p.yaml", quickPlan)
		time.Sleep(time.Minute)
		equal(w.t, w.history(), []string{"p schedule 01-01 00:01 failed", "p schedule 01-01 00:02 success"})
		failed := w.executor.Jobs()[1]
		contains(w.t, failed.Message, `no fleet "b"`)
		_, err := w.client().Resume(w.t.Context(), failed.ID)
		contains(w.t, err, "run the plan file again")
	})
}
