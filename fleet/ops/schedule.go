package ops

import (
	"cmp"
	"slices"
	"time"

	"github.com/superplanehq/fleet-manager/fleet"
)

// capacitiesAt returns the warm and maximum capacity of the first open window, or
// else of the policy.
func capacitiesAt(p fleet.Policy, t time.Time) (warm, limit int) {
	for _, w := range p.Schedules {
		local := t.In(cmp.Or(w.Location, time.UTC))
		wall := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), local.Second(), 0, time.UTC)
		// Moved back by From, a window starts at the midnight of one of its days.
		moved, length := wall.Add(-w.From), w.To-w.From
		if length <= 0 {
			length += 24 * time.Hour
		}
		if moved.Sub(moved.Truncate(24*time.Hour)) < length && (len(w.Days) == 0 || slices.Contains(w.Days, moved.Weekday())) {
			return *cmp.Or(w.WarmCapacity, &p.WarmCapacity), *cmp.Or(w.MaxCapacity, &p.MaxCapacity)
		}
	}
	return p.WarmCapacity, p.MaxCapacity
}
