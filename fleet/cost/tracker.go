package cost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/statefile"
)

const (
	sampleEvery = 5 * time.Second
	saveEvery   = time.Minute
)

// ReasonStateFile is the reason of the warning that a Tracker publishes when it
// cannot read or write one of its files.
const ReasonStateFile fleet.Reason = "state_file"

// Source is what a Tracker needs of a *fleet.Manager. This interface never grows.
type Source interface {
	Status() fleet.Status
	Publish(fleet.Event)
}

// Options configures a Tracker. Its zero value counts machine time in memory.
type Options struct {
	// Price returns what one machine of a fleet costs for an hour, or false if that
	// is not known. It is asked every few seconds, so a new price applies from then
	// on. It must not call the Tracker.
	Price func(fleetID string) (hourly float64, ok bool)
	// Currency, such as "USD", is shown beside estimates.
	Currency string
	// StateDir, if set, keeps the figures across restarts, under "cost". Only one
	// Tracker may use it at a time.
	StateDir string
	// Reports says when to publish a fleet.EventCostReport for each fleet that had
	// machines, and one without a fleet for the total.
	Reports Schedule
	// Location is the time zone in which days begin; nil means UTC.
	Location *time.Location
}

// Tracker adds up the machine time and the cost of a manager's fleets.
type Tracker struct {
	source Source
	opts   Options

	// Only Run uses these.
	progress progress
	failing  map[string]bool

	mu        sync.Mutex
	books     map[string]*book
	meters    map[string]meter
	sampledAt time.Time
}

// meter is what the last sample saw of a fleet.
type meter struct {
	time   fleet.MachineTime
	price  float64
	priced bool
}

// NewTracker checks opts. It touches no file until Run.
func NewTracker(source Source, opts Options) (*Tracker, error) {
	if source == nil {
		return nil, errors.New("cost: no source; pass the fleet.Manager")
	}
	if _, ok := opts.Reports.period(time.Time{}); !ok && cmp.Or(opts.Reports, ScheduleNo) != ScheduleNo {
		return nil, fmt.Errorf("cost: %q is not a schedule for reports; use no, daily, weekly or monthly", opts.Reports)
	}
	opts.Location = cmp.Or(opts.Location, time.UTC)
	return &Tracker{source: source, opts: opts, failing: map[string]bool{}, books: map[string]*book{}}, nil
}

// Run counts until ctx ends, saves, and returns nil. Call it once, and end it
// after the manager has stopped. Trouble with a file is published as a warning,
// and counting goes on in memory.
func (t *Tracker) Run(ctx context.Context) error {
	t.restore()
	var savedAt time.Time
	for {
		now := t.sample()
		t.turnDay(now)
		if now.Sub(savedAt) >= saveEvery && t.save() {
			savedAt = now
		}
		select {
		// Samples fall on round times, so that none straddles midnight.
		case <-time.After(sampleEvery - time.Duration(time.Now().UnixNano())%sampleEvery):
		case <-ctx.Done():
			t.sample()
			t.save()
			return nil
		}
	}
}

// Report returns the figures up to this moment. It may be called concurrently.
func (t *Tracker) Report(q Query) Report {
	t.sample()
	t.mu.Lock()
	defer t.mu.Unlock()
	var daily []Usage
	for _, month := range slices.Sorted(maps.Keys(t.books)) {
		if q.covers(month) {
			daily = append(daily, t.books[month].ledger.rows()...)
		}
	}
	return q.report(daily)
}

func (t *Tracker) day(at time.Time) string { return at.In(t.opts.Location).Format(time.DateOnly) }

// sample books the machine time since the last sample, and returns the time.
func (t *Tracker) sample() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	day := t.day(cmp.Or(t.sampledAt, now))
	meters := map[string]meter{}
	for _, f := range t.source.Status().Fleets {
		before := t.meters[f.ID]
		m := meter{time: f.MachineTime}
		if m.price, m.priced = t.price(f.ID); !m.priced && f.Removed {
			// Its price left the config with it, and its machines still cost that.
			m.price, m.priced = before.price, before.priced
		}
		meters[f.ID] = m
		if u := m.since(before.time, t.opts.Currency); u.Duration() > 0 {
			u.FleetID, u.Day = f.ID, day
			b := t.book(day[:len(monthLayout)])
			b.ledger.add(u)
			b.dirty = true
		}
	}
	t.meters, t.sampledAt = meters, now
	return now
}

func (t *Tracker) price(fleetID string) (float64, bool) {
	if t.opts.Price == nil {
		return 0, false
	}
	price, ok := t.opts.Price(fleetID)
	return price, ok && price >= 0 && !math.IsInf(price, 0)
}

func (m meter) since(before fleet.MachineTime, currency string) Usage {
	d := fleet.MachineTime{
		Booting: m.time.Booting - before.Booting,
		Idle:    m.time.Idle - before.Idle,
		Busy:    m.time.Busy - before.Busy,
		Wasted:  m.time.Wasted - before.Wasted,
	}
	if min(d.Booting, d.Idle, d.Busy, d.Wasted) < 0 {
		d = m.time // The fleet was removed and added again, and counts from zero.
	}
	u := Usage{MachineTime: d}
	if !m.priced {
		u.Unpriced = u.Duration()
		return u
	}
	u.Estimate = &Estimate{
		Currency: currency,
		Booting:  d.Booting.Hours() * m.price,
		Idle:     d.Idle.Hours() * m.price,
		Busy:     d.Busy.Hours() * m.price,
		Wasted:   d.Wasted.Hours() * m.price,
	}
	return u
}

// warn publishes the first of a run of failures of one file.
func (t *Tracker) warn(file string, err error) {
	if err != nil && !t.failing[file] {
		t.source.Publish(fleet.Event{
			Kind:    fleet.EventWarning,
			Reason:  ReasonStateFile,
			Message: fmt.Sprintf("Cost figures may be incomplete, or lost at a restart: %v. Scaling is not affected.", err),
		})
	}
	// A damaged file has been set aside, so the next failure is news.
	t.failing[file] = err != nil && !errors.Is(err, statefile.ErrDamaged)
}
