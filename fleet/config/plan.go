package config

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/superplanehq/fleet-manager/fleet/internal/document"
)

// ScheduledPlan is a plan file and when the manager runs it: once at At, or by Cron.
type ScheduledPlan struct {
	File     string        `json:"file" jsonschema:"Path of the plan file. It is read when the plan is due."`
	At       string        `json:"at,omitempty" jsonschema:"When to run it once, such as 2027-03-01 08:00."`
	TTL      time.Duration `json:"ttl,omitempty" jsonschema:"How long after at the plan's targets get destroy."`
	Cron     string        `json:"cron,omitempty" jsonschema:"When to run it, as five cron fields."`
	TimeZone TimeZone      `json:"timeZone,omitempty" jsonschema:"Time zone of at and cron. Default UTC."`
}

// Next returns the first time after the given one at which the plan is due, or the
// zero time if there is none. A time of day that the clocks skip is due when they
// jump, and one that they repeat is due only the first time.
func (p ScheduledPlan) Next(after time.Time) time.Time {
	location := p.TimeZone.Location()
	if p.Cron == "" {
		if at, ok := parseAt(p.At, location); ok && at.After(after) {
			return at
		}
		return time.Time{}
	}
	schedule, err := parseCron(p.Cron)
	if err != nil {
		return time.Time{}
	}
	// The cron library loses and doubles runs at clock changes, so it is only ever
	// shown wall-clock time.
	for wall := schedule.Next(wallClock(after, location)); !wall.IsZero(); wall = schedule.Next(wall) {
		if at := firstInstant(wall, location); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

func parseAt(text string, location *time.Location) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if wall, err := time.Parse(layout, text); err == nil {
			return firstInstant(wall, location), true
		}
		if at, err := time.Parse(layout+"Z07:00", text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

func parseCron(text string) (cron.Schedule, error) {
	switch {
	case strings.Contains(text, "TZ="):
		return nil, errors.New("give the zone as timeZone")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New("@every is not supported")
	default:
		return cron.ParseStandard(text)
	}
}

func (b *builder) completePlans(c *Config) {
	if len(c.Plans) > 0 && c.StateDir == "" {
		b.Errorf("plans", "needs stateDir, where jobs are kept: set it")
	}
	seen := map[ScheduledPlan]bool{}
	for i := range c.Plans {
		p, path := &c.Plans[i], document.Index("plans", i)
		p.File, p.At, p.Cron = b.filePath(path+".file", p.File), strings.TrimSpace(p.At), strings.Join(strings.Fields(p.Cron), " ")
		b.require(path+".file", p.File, "give the path of a plan file")
		b.positive(path+".ttl", p.TTL)
		b.checkDueTime(path, *p, b.timeZone(path+".timeZone", &p.TimeZone))
		due := ScheduledPlan{File: p.File, At: p.At, Cron: p.Cron, TimeZone: p.TimeZone}
		if seen[due] {
			b.Errorf(path, "repeats an earlier entry: remove one of them")
		}
		seen[due] = true
	}
}

func (b *builder) checkDueTime(path string, p ScheduledPlan, location *time.Location) {
	switch {
	case (p.At == "") == (p.Cron == ""):
		b.Errorf(path, "set either at, to run the plan once, or cron")
	case p.At != "":
		if _, ok := parseAt(p.At, location); !ok {
			b.Errorf(path+".at", `must be a date and a time, such as "2027-03-01 08:00"`)
		}
	case p.TTL != 0:
		b.Errorf(path+".ttl", "goes only with at: to undo a cron plan, schedule a second one")
	default:
		if schedule, err := parseCron(p.Cron); err != nil {
			b.Errorf(path+".cron", `must be five cron fields, such as "0 20 * * fri": %v`, err)
		} else if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
			b.Errorf(path+".cron", "names a day that never comes")
		}
	}
}
