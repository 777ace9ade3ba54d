package config

import (
	"cmp"
	"strings"
	"time"
	_ "time/tzdata" // The manager's image has no zone data.
)

// TimeZone is the name of a zone in the IANA database, such as "Europe/Berlin".
type TimeZone string

// Location returns the zone. It is UTC for a name that Load would refuse.
func (z TimeZone) Location() *time.Location {
	location, _ := z.load()
	return location
}

func (z TimeZone) load() (*time.Location, bool) {
	// "Local" would make a config mean something else on each host.
	location, err := time.LoadLocation(string(z))
	if err != nil || z == "Local" {
		return time.UTC, false
	}
	return location, true
}

func (b *builder) timeZone(path string, z *TimeZone) *time.Location {
	*z = TimeZone(cmp.Or(strings.TrimSpace(string(*z)), "UTC"))
	location, ok := z.load()
	if !ok {
		b.Errorf(path, "unknown time zone: use an IANA name with its capitals, such as Europe/Berlin or UTC")
	}
	return location
}

// wallClock returns what clocks in location show at t, as a time in UTC.
func wallClock(t time.Time, location *time.Location) time.Time {
	_, offset := t.In(location).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstInstant returns the first moment at which clocks in location show wall or
// later: the first of the two when they go back, and the jump when they skip it.
func firstInstant(wall time.Time, location *time.Location) time.Time {
	withOffsetOf := func(t time.Time) time.Time {
		return wall.Add(t.Sub(wallClock(t, location))).In(location)
	}
	before, after := withOffsetOf(wall.Add(-day)), withOffsetOf(wall.Add(day))
	for _, at := range []time.Time{before, after} {
		if wallClock(at, location).Equal(wall) {
			return at
		}
	}
	jump, _ := before.ZoneBounds()
	return jump
}
