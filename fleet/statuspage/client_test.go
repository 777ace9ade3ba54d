package statuspage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/cost"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
)

// serve runs a page on a loopback port, and returns the address.
func serve(t *testing.T, source statuspage.Source, opts statuspage.Options) (address string, stop func()) {
	t.Helper()
	listener, page := must(net.Listen("tcp", "127.0.0.1:0")), must(statuspage.New(source, opts))
	return listener.Addr().String(), background(t, func(ctx context.Context) error { return page.Serve(ctx, listener) })
}

func manyFleets(n int) []fleet.FleetStatus {
	fleets := make([]fleet.FleetStatus, n)
	for i := range fleets {
		fleets[i] = fleet.FleetStatus{ID: fmt.Sprintf("fleet-%03d", i), Provider: "aws", Cause: fleet.CauseOK, Busy: i, CountedAt: time.Now()}
	}
	return fleets
}

func TestClientReadsWhatThePageServes(t *testing.T) {
	source := script(append(manyFleets(100), fleet.FleetStatus{ID: "a&b=c/d #"})...)
	source.runners, source.events = []fleet.RunnerStatus{{ID: "runner-1"}}, []fleet.Event{{ID: "event-1"}}
	address, _ := serve(t, source, statuspage.Options{
		Token: "secret", Version: "v1.2.3", Notices: func() []string { return []string{"reload rejected"} },
		Cost: func(q cost.Query) cost.Report {
			return cost.Report{From: fmt.Sprint(q.From.Format(time.DateOnly), q.To.IsZero(), q.Daily)}
		},
	})
	_, port, _ := net.SplitHostPort(address)
	for _, address := range []string{address, ":" + port, "0.0.0.0:" + port, "[::]:" + port, "http://" + address + "/"} {
		status, err := must(statuspage.NewClient(statuspage.ClientOptions{Address: address, Token: "secret"})).Status(t.Context())
		if diff := cmp.Diff(source.Status(), status.Status); err != nil || diff != "" || status.Version != "v1.2.3" || len(status.Notices) != 1 {
			t.Errorf("%s: %v, version %q, notices %q\n%s", address, err, status.Version, status.Notices, diff)
		}
	}

	client := must(statuspage.NewClient(statuspage.ClientOptions{Address: address, Token: "secret"}))
	if got, err := client.Runners(t.Context(), "a&b=c/d #"); err != nil || !cmp.Equal(got, source.runners) {
		t.Errorf("Runners = %v, %v", got, err)
	}
	if got, err := client.Events(t.Context(), "fleet-001"); err != nil || !cmp.Equal(got, source.events) {
		t.Errorf("Events = %v, %v", got, err)
	}
	late := time.Date(2026, 3, 1, 23, 0, 0, 0, time.FixedZone("west", -8*3600))
	if got, err := client.Cost(t.Context(), cost.Query{From: late, Daily: true}); err != nil || got.From != "2026-03-01true true" {
		t.Errorf("Cost = %v, %v", got, err)
	}
}

func TestClientSaysWhyItFailed(t *testing.T) {
	status := func(address string) error {
		_, err := must(statuspage.NewClient(statuspage.ClientOptions{Address: address, Token: "marker"})).Status(t.Context())
		return err
	}
	address, stop := serve(t, script(), statuspage.Options{Token: "secret"})
	if err := status(address); !errors.Is(err, statuspage.ErrUnauthorized) {
		t.Errorf("with the wrong token: %v", err)
	}
	stop()
	if err := status(address); !errors.Is(err, statuspage.ErrUnreachable) {
		t.Errorf("after the stop: %v", err)
	}

	for body, code := range map[string]int{"{}": 200, "<html>": 200, "bad token marker": 502} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}))
		if err := status(other.URL); err == nil || !strings.Contains(err.Error(), other.URL) || strings.Contains(err.Error(), "marker") {
			t.Errorf("from a server that says %q: %v", body, err)
		}
		other.Close()
	}
	if _, err := statuspage.NewClient(statuspage.ClientOptions{Address: "9090"}); err == nil {
		t.Error("a bare port was accepted")
	}
}

func TestServeReturnsItsListenersError(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	_ = listener.Close()
	if err := must(statuspage.New(script(), statuspage.Options{})).Serve(t.Context(), listener); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
