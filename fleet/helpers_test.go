package fleet_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/internal/rig"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

const forever = adminapitest.Forever

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inWorld runs a test in virtual time.
func inWorld(t *testing.T, opts rig.Options, test func(*testing.T, *rig.World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, rig.New(t, opts)) })
}

// inBothModes runs a test against a Base and a Later server.
func inBothModes(t *testing.T, opts rig.Options, test func(*testing.T, *rig.World)) {
	t.Helper()
	for _, mode := range []adminapitest.Mode{adminapitest.Base, adminapitest.Later} {
		opts.Server.Mode = mode
		t.Run(mode.String(), func(t *testing.T) { inWorld(t, opts, test) })
	}
}

func later() rig.Options { return rig.Options{Server: adminapitest.Options{Mode: adminapitest.Later}} }

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func wantAtMost[T ~int | ~int64 | ~float64](t *testing.T, what string, got, most T) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %v, want at most %v", what, got, most)
	}
}

func wantCause(t *testing.T, p *rig.Process, cause fleet.Cause) {
	t.Helper()
	if s := p.Fleet(); s.Cause != cause {
		t.Errorf("cause: got %s (%s), want %s", s.Cause, s.Message, cause)
	}
}

// failing makes every call of one kind fail with err.
func failing(op providertest.Op, err error) providertest.Hook {
	return func(_ context.Context, c providertest.Call) (f providertest.Fault) {
		if c.Op == op {
			f.Err = fmt.Errorf("%w: the cloud's own words", err)
		}
		return f
	}
}

// before runs f ahead of every admin call of one kind.
func before(op adminapitest.Operation, f func(adminapitest.Call) error) adminapitest.Hooks {
	return adminapitest.Hooks{Before: func(_ context.Context, c adminapitest.Call) error {
		if c.Operation != op {
			return nil
		}
		return f(c)
	}}
}
