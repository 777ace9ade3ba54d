package telemetry_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manager is a Source whose events wait until they are taken, so that a test sees
// any slowness of the subscriber.
type manager struct {
	fleets []fleet.FleetStatus
	events chan fleet.Event
}

func (m *manager) Status() fleet.Status { return fleet.Status{ManagerID: "prod", Fleets: m.fleets} }

func (m *manager) Subscribe(ctx context.Context, _ int) <-chan fleet.Event {
	context.AfterFunc(ctx, func() { close(m.events) })
	return m.events
}

type running struct {
	*manager
	handler http.Handler
	stop    func()
}

func start(t *testing.T, opts telemetry.Options, fleets ...fleet.FleetStatus) running {
	t.Helper()
	m := &manager{fleets: fleets, events: make(chan fleet.Event)}
	tel, err := telemetry.New(m, opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- tel.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return running{m, tel.Handler(), stop}
}

func (r running) scrape() string {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func launched() fleet.Event {
	return fleet.Event{
		ID: "event-1", Time: time.Unix(1000, 0), Kind: fleet.EventLaunched, Reason: fleet.ReasonTaskQueued,
		FleetID: "ci", RunnerID: "runner-1", Message: "Launched.", Duration: 3 * time.Second,
	}
}

// receiver keeps what was sent to each URL. It is also a transport that
// reaches it at any address, with no socket.
type receiver struct {
	// answer, if set, replies in place of a plain success.
	answer http.HandlerFunc

	mu      sync.Mutex
	bodies  map[string][]byte
	headers http.Header
}

func (c *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	c.mu.Lock()
	if c.bodies == nil {
		c.bodies = map[string][]byte{}
	}
	// Protobuf messages merge when they are concatenated.
	c.bodies[r.URL.String()], c.headers = append(c.bodies[r.URL.String()], body...), r.Header
	c.mu.Unlock()
	if c.answer != nil {
		c.answer(w, r)
	}
}

func (c *receiver) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func (c *receiver) client() *http.Client { return &http.Client{Transport: c} }

func (c *receiver) decode(t *testing.T, url string, into proto.Message) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := proto.Unmarshal(c.bodies[url], into); err != nil || len(c.bodies[url]) == 0 {
		t.Fatalf("%s got %d bytes: %v", url, len(c.bodies[url]), err)
	}
}

// capture returns a logger, and a function that returns what it has been told.
func capture() (logr.Logger, func() string) {
	var mu sync.Mutex
	var lines strings.Builder
	logger := funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		lines.WriteString(line + "\n")
	}, funcr.Options{})
	return logger, func() string {
		mu.Lock()
		defer mu.Unlock()
		return lines.String()
	}
}
