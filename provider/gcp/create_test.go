package gcp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/auth"

	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/gcp"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
	"github.com/superplanehq/fleet-manager/provider/internal/gcesim"
)

func TestAcceptComesBeforeALongOperationEnds(t *testing.T) {
	simulate(t, gcesim.Options{InsertTime: 5 * time.Minute}, config(), func(t *testing.T, w *world) {
		w.sim.SetLatency(gcesim.Insert, time.Second)
		req, began := request(), time.Now()
		var accepted time.Duration
		req.OnAccepted = func() { accepted = time.Since(began) }
		w.create(req)
		equal(t, "accepted and returned after", []time.Duration{accepted, time.Since(began)}, []time.Duration{time.Second, 5 * time.Minute})
		equal(t, "calls", w.sim.Calls(), map[string]int{gcesim.Insert: 1, gcesim.Wait: 3})
	})
}

func TestErrorClasses(t *testing.T) {
	for _, tc := range []struct {
		inOperation bool
		status      int
		code        string
		class       error
		inserts     int
	}{
		{true, 503, "ZONE_RESOURCE_POOL_EXHAUSTED", provider.ErrNoCapacity, 3},
		{true, 503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", provider.ErrNoCapacity, 3},
		{false, 503, "ZONE_RESOURCE_POOL_EXHAUSTED", provider.ErrNoCapacity, 3},
		{false, 503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", provider.ErrNoCapacity, 3},
		{true, 503, "RESOURCE_POOL_EXHAUSTED", provider.ErrNoCapacity, 3},
		{true, 400, "IP_SPACE_EXHAUSTED", provider.ErrNoCapacity, 3},
		{true, 403, "QUOTA_EXCEEDED", provider.ErrQuota, 1},
		{false, 403, "quotaExceeded", provider.ErrQuota, 1},
		{false, 403, "rateLimitExceeded", provider.ErrThrottled, 1},
		{false, 429, "anything", provider.ErrThrottled, 1},
		{true, 403, "RESOURCE_OPERATION_RATE_EXCEEDED", provider.ErrThrottled, 1},
		{false, 400, "invalid", provider.ErrMisconfigured, 1},
		{false, 401, "authError", provider.ErrMisconfigured, 1},
		{false, 403, "forbidden", provider.ErrMisconfigured, 1},
		{false, 404, "notFound", provider.ErrMisconfigured, 1},
		{true, 0, "INVALID_FIELD_VALUE", provider.ErrMisconfigured, 1},
		{true, 412, "CONDITION_NOT_MET", provider.ErrMisconfigured, 1},
		{false, 503, "backendError", nil, 1},
		{true, 503, "INTERNAL_ERROR", nil, 1},
	} {
		t.Run(fmt.Sprint(tc.code, "/in operation ", tc.inOperation), func(t *testing.T) {
			simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
				f := cloudtest.Fault{Status: tc.status, Code: tc.code, Message: "Google's own words."}
				if tc.inOperation {
					w.sim.FailOperations(f, f, f)
				} else {
					w.sim.Always(gcesim.Insert, f)
				}
				req, accepted := request(), false
				req.OnAccepted = func() { accepted = true }
				_, err := w.Create(t.Context(), req)
				wantError(t, err, tc.class, tc.code+": Google's own words.")
				equal(t, "inserts", w.sim.Calls()[gcesim.Insert], tc.inserts)
				equal(t, "accepted", accepted, tc.inOperation)
			})
		})
	}
}

func TestPlacement(t *testing.T) {
	inZoneA := func(in gcesim.Instance) bool { return in.ZoneName() == gcesim.ZoneA }
	twoZones, twoSeries := zones(gcesim.ZoneA, gcesim.ZoneB), types("n2-standard-4", "n2-standard-2", "e2-standard-4")
	for name, tc := range map[string]struct {
		config   gcp.Config
		quotas   map[string]int
		stockOut func(gcesim.Instance) bool
		// tried lists the inserts of three launches.
		tried string
	}{
		"spreads over zones": {config: config(), tried: "a/e2-standard-4 b/e2-standard-4 c/e2-standard-4"},
		"remembers a full zone": {
			config: config(twoZones), stockOut: inZoneA,
			tried: "a/e2-standard-4 b/e2-standard-4 b/e2-standard-4 b/e2-standard-4",
		},
		"falls back from spot": {
			config: config(twoZones, spot), stockOut: gcesim.Instance.Spot,
			tried: "a/e2-standard-4/spot b/e2-standard-4/spot a/e2-standard-4 b/e2-standard-4 a/e2-standard-4",
		},
		"a quota skips its series": {
			config: config(twoZones, twoSeries), quotas: map[string]int{"N2_CPUS": 4},
			tried: "a/n2-standard-4 b/n2-standard-4 a/e2-standard-4 b/e2-standard-4",
		},
		"the spot quota skips the market": {
			config: config(twoZones, twoSeries, spot), quotas: map[string]int{"PREEMPTIBLE_CPUS": 4},
			tried: "a/n2-standard-4/spot b/n2-standard-4/spot a/n2-standard-4 b/n2-standard-4",
		},
		"passes a zone without the type": {
			config: config(arm, zones(gcesim.ZoneC, gcesim.ZoneA)),
			tried:  "c/t2a-standard-4 a/t2a-standard-4 a/t2a-standard-4 a/t2a-standard-4",
		},
		"passes a mistyped zone": {
			config: config(zones("us-central1-z", gcesim.ZoneA)),
			tried:  "a/e2-standard-4 a/e2-standard-4 a/e2-standard-4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{Quotas: tc.quotas}, tc.config, func(t *testing.T, w *world) {
				w.sim.StockOut(tc.stockOut)
				for range 3 {
					w.create(request())
				}
				equal(t, "inserts", w.tried(), strings.Fields(tc.tried))
				equal(t, "machines", len(w.list()), 3)
			})
		})
	}
}

func TestKeepsProbingWhenEveryZoneIsFull(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		w.sim.StockOut(func(gcesim.Instance) bool { return true })
		req := request()
		_, err := w.Create(t.Context(), req)
		wantError(t, err, provider.ErrNoCapacity, "does not have enough resources")
		w.sim.StockOut(func(in gcesim.Instance) bool { return in.ZoneName() != gcesim.ZoneB })
		equal(t, "zone", w.create(req).Zone, gcesim.ZoneB)
	})
}

func TestRepeatAfterAnUnknownOutcomeMakesOneMachine(t *testing.T) {
	inject := func(action string, f cloudtest.Fault) func(*gcesim.Server) {
		return func(sim *gcesim.Server) { sim.Inject(action, f) }
	}
	late := func(status int, code string) func(*gcesim.Server) {
		return func(sim *gcesim.Server) { sim.FailOperations(cloudtest.Fault{Status: status, Code: code}) }
	}
	for name, tc := range map[string]struct {
		spoil func(*gcesim.Server)
		class error
		text  string
	}{
		"lost reply":          {inject(gcesim.Insert, cloudtest.LostReply()), nil, "EOF"},
		"500 after the work":  {inject(gcesim.Insert, cloudtest.Fault{Applied: true, Status: 500, Code: "internalError"}), nil, "internalError"},
		"hung insert":         {inject(gcesim.Insert, cloudtest.Fault{Applied: true, Hang: true}), nil, "deadline exceeded"},
		"proxy's page":        {inject(gcesim.Insert, cloudtest.Fault{Page: "<html>Sign in</html>"}), nil, "launch"},
		"proxy's JSON":        {inject(gcesim.Insert, cloudtest.Fault{Page: "{}"}), nil, "proxy"},
		"forbidden wait":      {inject(gcesim.Wait, forbidden), nil, "wait for operation-"},
		"failed operation":    {late(503, "INTERNAL_ERROR"), nil, "INTERNAL_ERROR"},
		"throttled operation": {late(403, "RESOURCE_OPERATION_RATE_EXCEEDED"), provider.ErrThrottled, "RATE_EXCEEDED"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
				tc.spoil(w.sim)
				req := request()
				_, err := w.Create(t.Context(), req)
				wantError(t, err, tc.class, tc.text)

				w.sim.Inject(gcesim.Insert, throttled)
				_, err = w.Create(t.Context(), req)
				wantError(t, err, provider.ErrThrottled, "Rate Limit")

				m := w.create(req)
				equal(t, "zone", m.Zone, gcesim.ZoneA)
				equal(t, "listed", w.only().ID, m.ID)
				equal(t, "reads, which only a new request id needs", w.sim.Calls()[gcesim.Get], 0)
			})
		})
	}
}

func TestRefusedRepeatLooksForTheInstanceBeforeMovingOn(t *testing.T) {
	for _, first := range []cloudtest.Fault{cloudtest.LostReply(), {Drop: true}} {
		simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
			w.sim.Inject(gcesim.Insert, first, cloudtest.Fault{Status: 400, Code: "IP_SPACE_EXHAUSTED"})
			req := request()
			_, err := w.Create(t.Context(), req)
			wantError(t, err, nil, "EOF")
			m := w.create(req)
			equal(t, "listed", w.only().ID, m.ID)
			equal(t, "stayed in its zone", m.Zone == gcesim.ZoneA, first.Applied)
		})
	}
}

func TestWaitRidesOutItsOwnFailures(t *testing.T) {
	simulate(t, gcesim.Options{}, config(), func(t *testing.T, w *world) {
		w.sim.Inject(gcesim.Wait, throttled, outage, cloudtest.LostReply(), cloudtest.Fault{Hang: true}, cloudtest.Fault{Page: "{}"})
		w.create(request())
		equal(t, "calls", w.sim.Calls(), map[string]int{gcesim.Insert: 1, gcesim.Wait: 6})
	})
}

func TestEndlessOperationHasADeadline(t *testing.T) {
	simulate(t, gcesim.Options{InsertTime: time.Hour}, config(), func(t *testing.T, w *world) {
		began := time.Now()
		_, err := w.Create(t.Context(), request())
		wantError(t, err, nil, "wait for operation-")
		equal(t, "is a deadline", errors.Is(err, context.DeadlineExceeded), true)
		equal(t, "waited", time.Since(began), 10*time.Minute)
	})
}

func TestRateLimitIsReturnedAtOnce(t *testing.T) {
	simulate(t, gcesim.Options{InsertsPerMinute: 5}, config(), func(t *testing.T, w *world) {
		var wg sync.WaitGroup
		began := time.Now()
		for range 8 {
			wg.Go(func() {
				if _, err := w.Create(t.Context(), request()); err != nil && (!errors.Is(err, provider.ErrThrottled) || time.Since(began) > 0) {
					t.Errorf("Create after %v: %v", time.Since(began), err)
				}
			})
		}
		wg.Wait()
		equal(t, "inserts and instances", []int{len(w.sim.Inserts()), len(w.sim.Instances())}, []int{8, 5})
	})
}

func TestNameAlreadyTaken(t *testing.T) {
	simulate(t, gcesim.Options{}, config(zones(gcesim.ZoneA)), func(t *testing.T, w *world) {
		ours, foreign, leaving := request(), request(), request()
		w.sim.Add(gcesim.ZoneA, legacyInstance(owner, ours.RunnerID))
		w.sim.Add(gcesim.ZoneA, legacyInstance(provider.Owner{ManagerID: "prod-2", FleetID: "linux"}, foreign.RunnerID))
		w.sim.Add(gcesim.ZoneA, legacyInstance(owner, leaving.RunnerID))
		w.sim.SetStatus(gcesim.ZoneA+"/superplane-runner-"+leaving.RunnerID, "STOPPING")

		m := w.create(ours)
		equal(t, "the instance's own version and image", []string{m.RunnerVersion, m.Image}, []string{"v0.9.0", ""})
		_, err := w.Create(t.Context(), foreign)
		wantError(t, err, provider.ErrMisconfigured, "not this runner's")
		_, err = w.Create(t.Context(), leaving)
		wantError(t, err, nil, "still shutting down")
		equal(t, "instances", len(w.sim.Instances()), 3)
	})
}

func TestErrorThatEchoesTheRequestHoldsNoSecret(t *testing.T) {
	const userSecret = "marker-in-env"
	c := config(zones(gcesim.ZoneA), dataDisk(provider.DataDisk{SizeGB: 80, Snapshot: "cache"}), func(c *gcp.Config) {
		c.Machine.Boot.Env = bootstrap.Env{"SECRET": userSecret}
	})
	for _, f := range []cloudtest.Fault{
		{Status: 400, Code: "invalid", Echo: true},
		{Status: 500, Code: "internalError", Echo: true},
		{Status: 404, Code: "notFound", Echo: true, Message: gcesim.Snapshot},
		{Status: 400, Code: "invalid", Message: "token " + marker + ", Authorization: Bearer " + gcesim.AccessToken},
		{Status: 400, Code: "invalid", Message: "value '#!/bin/bash\nSECRET=" + userSecret + "'"},
	} {
		simulate(t, gcesim.Options{}, c, func(t *testing.T, w *world) {
			w.sim.Inject(gcesim.Insert, f)
			first, firstErr := w.Create(t.Context(), request())
			w.sim.FailOperations(f)
			second, secondErr := w.Create(t.Context(), request())
			said := fmt.Sprintf("%+v %+v %+v %+v %#[2]v %#[4]v", first, firstErr, second, secondErr)
			if strings.Contains(said, "marker") || strings.Contains(said, gcesim.AccessToken) || strings.Count(said, f.Code+":") < 2 {
				t.Errorf("Want the code %s and no secret in: %s", f.Code, said)
			}
		})
	}
}

func TestCredentialFailures(t *testing.T) {
	for status, class := range map[int]error{http.StatusBadRequest: provider.ErrMisconfigured, http.StatusServiceUnavailable: nil} {
		sim := gcesim.New(gcesim.Options{})
		o := direct(sim)
		o.Credentials = credentialsFrom(func() (*auth.Token, error) {
			return nil, &auth.Error{Response: &http.Response{StatusCode: status}, Body: []byte("invalid_grant")}
		})
		p, err := gcp.New(t.Context(), config(), o)
		if err != nil {
			t.Fatal(err)
		}
		_, err = p.Create(t.Context(), request())
		wantError(t, err, class, "invalid_grant")
		equal(t, "calls", sim.Calls(), nil)
	}
}
