package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/superplanehq/fleet-manager/fleet"
)

// SetOverrides changes some of a fleet's values, all or none, and keeps them in
// stateDir. Origin names the change for RevertOverrides; a repeat with the same origin
// replaces it. A result with mistakes gives an *Error.
func (l *Live) SetOverrides(ctx context.Context, fleetID, origin string, variables []Variable) error {
	return l.changeOverrides(ctx, func(c *Config) (*Config, error) {
		next, _, err := c.with(fleetID, origin, variables)
		return next, err
	})
}

// RevertOverrides undoes the last SetOverrides of a fleet if it had this origin, so
// that the values before it are back in force. Otherwise it changes nothing. If the
// result cannot be stored it is in force all the same, and the call should be repeated.
func (l *Live) RevertOverrides(ctx context.Context, fleetID, origin string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.readyToWrite(ctx); err != nil {
		return err
	}
	c := l.Config()
	i := c.indexOf(fleetID)
	if i < 0 {
		return nil
	}
	plain, err := c.rebuild(i, c.without(func(o override) bool { return o.FleetID == fleetID }))
	if err != nil {
		return err
	}
	next := plain.withMost(i, c.without(func(o override) bool { return o.FleetID != fleetID || o.Origin == origin }))
	// A full disk must not keep a bad value in force.
	return errors.Join(l.store(next.overrides), l.enforce(ctx, next, openTimeout))
}

// ClearOverrides puts the file's values back in force for the given keys of a fleet,
// and the keys inside them, or for all its keys if none is given. It returns the
// overrides that it ended.
func (l *Live) ClearOverrides(ctx context.Context, fleetID string, keys ...string) ([]Override, error) {
	selected := func(id, key string) bool {
		return id == fleetID && (len(keys) == 0 || slices.ContainsFunc(keys, func(k string) bool {
			return strings.HasPrefix(strings.ToLower(key)+".", strings.ToLower(k)+".")
		}))
	}
	var cleared []Override
	err := l.changeOverrides(ctx, func(c *Config) (*Config, error) {
		i := c.indexOf(fleetID)
		if i < 0 {
			return nil, fmt.Errorf("%w: %q", fleet.ErrUnknownFleet, fleetID)
		}
		cleared = slices.DeleteFunc(c.Overrides(), func(o Override) bool { return !selected(o.FleetID, o.Key) })
		next, err := c.rebuild(i, c.without(func(o override) bool { return selected(o.FleetID, o.Key) }))
		if err != nil {
			return nil, fmt.Errorf("the remaining overrides would be invalid, so clear them too: %w", err)
		}
		return next, nil
	})
	if err != nil {
		return nil, err
	}
	return cleared, nil
}

func (c *Config) without(drop func(override) bool) []override {
	return slices.DeleteFunc(slices.Clone(c.overrides), drop)
}

func (l *Live) changeOverrides(ctx context.Context, change func(*Config) (*Config, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.readyToWrite(ctx); err != nil {
		return err
	}
	old := l.Config()
	next, err := change(old)
	if err != nil {
		return err
	}
	// Stored first: a value that is in force must survive a restart.
	if err := l.store(next.overrides); err != nil {
		return fmt.Errorf("store the overrides: %w", err)
	}
	if err := l.enforce(ctx, next, openTimeout); err != nil {
		return errors.Join(err, l.store(old.overrides))
	}
	return nil
}

func (l *Live) readyToWrite(ctx context.Context) error {
	if l.Config().StateDir == "" || l.options.DryRun {
		return errors.New("overrides need a stateDir, and a manager that is not a dry run")
	}
	l.followOverrides(ctx)
	return nil
}

func (l *Live) store(overrides []override) error {
	if err := overrideFile(l.Config().StateDir).Write(overrideList{overrides}); err != nil {
		return err
	}
	l.stored = overrides
	return nil
}

func (o override) equal(other override) bool {
	return o.sameKey(other) && o.Origin == other.Origin && o.SetAt.Equal(other.SetAt)
}
