package gcp_test

import (
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
	"github.com/superplanehq/fleet-manager/provider/internal/gcesim"
)

func TestDeleteDoesNotWaitAndMayBeRepeated(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		m := w.create(request())
		began := time.Now()
		w.delete(m)
		w.delete(m)
		equal(t, "waited", time.Since(began), 0)
		equal(t, "deletes", w.sim.Calls()[gcesim.Delete], 1)
		equal(t, "state", w.only().State, provider.StateDeleting)

		w.restart(config())
		w.delete(m) // not ready, since it is leaving
		time.Sleep(time.Minute)
		w.delete(m) // not found
		equal(t, "instances", w.sim.Instances(), nil)
	})
}

func TestFailedDeleteOperationHidesNothing(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		m := w.create(request())
		w.sim.PowerOff(m.ID)
		w.sim.FailOperations(cloudtest.Fault{Status: 503, Code: "INTERNAL_ERROR", Message: "Disk is stuck."})
		w.delete(m)
		time.Sleep(time.Minute)
		equal(t, "state", w.only().State, provider.StateStopped)

		wantError(t, w.Delete(t.Context(), m), nil, "Disk is stuck.")
		time.Sleep(time.Minute)
		equal(t, "instances", w.sim.Instances(), nil)
		w.delete(m)
	})
}

func TestInstanceStillBeingMadeIsNotCalledDeleted(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		w.sim.Inject(gcesim.Insert, cloudtest.LostReply())
		_, err := w.Create(t.Context(), request())
		wantError(t, err, nil, "EOF")
		m := w.only()
		wantError(t, w.Delete(t.Context(), m), nil, "resourceNotReady")

		time.Sleep(time.Minute)
		w.delete(m)
		time.Sleep(time.Minute)
		equal(t, "instances", w.sim.Instances(), nil)
	})
}

func TestDeleteFailures(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		m := w.create(request())
		w.sim.Inject(gcesim.Delete, throttled, forbidden, cloudtest.Fault{Hang: true}, cloudtest.Fault{Page: "{}"}, cloudtest.Fault{Status: 404, Message: "No route."})
		wantError(t, w.Delete(t.Context(), m), provider.ErrThrottled, m.ID)
		wantError(t, w.Delete(t.Context(), m), provider.ErrMisconfigured, "permission")
		wantError(t, w.Delete(t.Context(), m), nil, "deadline exceeded")
		wantError(t, w.Delete(t.Context(), m), nil, "proxy")
		wantError(t, w.Delete(t.Context(), m), provider.ErrMisconfigured, "No route.")
		for _, id := range []string{"", "i-0123", gcesim.ZoneA + "/", m.ID + "/more"} {
			wantError(t, w.Delete(t.Context(), provider.Machine{ID: id}), provider.ErrMisconfigured, "ZONE/NAME")
		}
		equal(t, "state", w.only().State, provider.StateRunning)
	})
}
