package statuspage

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/fleet"
)

const (
	sampleEvery      = time.Second
	maxManagerEvents = 50
)

// resolution is one range of the charts. Times are in seconds.
type resolution struct {
	name       string
	span, step int64
}

func resolutions() [3]resolution {
	return [...]resolution{{"5m", 300, 2}, {"1h", 3600, 30}, {"24h", 86400, 600}}
}

// point is a Unix time, then the queued, pending, idle and busy counts.
type point [5]int64

func (p point) load() int64 { return p[1] + p[2] + p[3] + p[4] }

// history is what the page shows of the past. Its size is bounded for each fleet.
type history struct {
	mu     sync.Mutex
	fleets []fleetHistory
	events []fleet.Event
}

type fleetHistory struct {
	id     string
	points [3][]point
}

type historyReply struct {
	Span   int64    `json:"spanSeconds"`
	Step   int64    `json:"stepSeconds"`
	Fleets []series `json:"fleets"`
}

type series struct {
	ID     string  `json:"id"`
	Points []point `json:"points"`
}

func (h *history) sample(now time.Time, status fleet.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	past := make(map[string][3][]point, len(h.fleets))
	for _, f := range h.fleets {
		past[f.id] = f.points
	}
	h.fleets = h.fleets[:0]
	for _, f := range status.Fleets {
		points := past[f.ID]
		// Counts that cannot be read leave a gap, not a flat line.
		blind := f.Cause == fleet.CauseUnreachable || f.Cause == fleet.CauseUnauthorized
		if !f.CountedAt.IsZero() && (!blind || now.Sub(f.CountedAt) < time.Minute) {
			for i, r := range resolutions() {
				points[i] = r.add(points[i], point{now.Unix(), int64(f.Queued), int64(f.Pending), int64(f.Idle), int64(f.Busy)})
			}
		}
		h.fleets = append(h.fleets, fleetHistory{f.ID, points})
	}
}

// add keeps the busiest sample of each step, so that no range hides a burst.
func (r resolution) add(points []point, p point) []point {
	p[0] -= p[0] % r.step
	if last := len(points) - 1; last >= 0 && points[last][0] == p[0] {
		if p.load() >= points[last].load() {
			points[last] = p
		}
		return points
	}
	// Points from the future are left by a clock that was set back.
	return append(slices.DeleteFunc(points, func(old point) bool { return old[0] <= p[0]-r.span || old[0] >= p[0] }), p)
}

// read returns one range of one fleet, or of all if fleetID is empty.
func (h *history) read(rangeName, fleetID string) (historyReply, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, r := range resolutions() {
		if r.name != cmp.Or(rangeName, "5m") {
			continue
		}
		reply := historyReply{Span: r.span, Step: r.step, Fleets: []series{}}
		for _, f := range h.fleets {
			if fleetID == "" || fleetID == f.id {
				reply.Fleets = append(reply.Fleets, series{f.id, append([]point{}, f.points[i]...)})
			}
		}
		return reply, true
	}
	return historyReply{}, false
}

// keep stores an event that no fleet's list would show.
func (h *history) keep(e fleet.Event) {
	if e.FleetID != "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events[max(0, len(h.events)+1-maxManagerEvents):], e)
}

func (h *history) managerEvents() []fleet.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.events)
}
