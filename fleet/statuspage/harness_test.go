package statuspage_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted is a Source that says what a test tells it to.
type scripted struct {
	runners []fleet.RunnerStatus
	events  []fleet.Event
	// published is unbuffered, and only usable while the page runs.
	published chan fleet.Event

	mu     sync.Mutex
	status fleet.Status
}

func script(fleets ...fleet.FleetStatus) *scripted {
	return &scripted{status: fleet.Status{ManagerID: "prod", Running: true, Fleets: fleets}, published: make(chan fleet.Event)}
}

func (s *scripted) set(fleets ...fleet.FleetStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Fleets = fleets
}

func (s *scripted) Status() fleet.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *scripted) Runners(string) []fleet.RunnerStatus { return s.runners }
func (s *scripted) RecentEvents(string) []fleet.Event   { return s.events }

func (s *scripted) Subscribe(ctx context.Context, _ int) <-chan fleet.Event {
	context.AfterFunc(ctx, func() { close(s.published) })
	return s.published
}

// background runs a blocking function until stop is called or the test ends.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			t.Errorf("ended with %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func request(page *statuspage.Page, method, target, authorization string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	page.ServeHTTP(w, r)
	return w
}

func getJSON[T any](t *testing.T, page *statuspage.Page, target string) T {
	t.Helper()
	var reply T
	w := request(page, http.MethodGet, target, "")
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil {
		t.Fatalf("%s: %v: %d %s", target, err, w.Code, w.Body)
	}
	return reply
}
