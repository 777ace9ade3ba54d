package s3store_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
	"github.com/superplanehq/fleet-manager/release/s3store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bucket is an S3 bucket on loopback.
type bucket struct {
	*s3store.Store
	server  *httptest.Server
	backend *s3mem.Backend
	s3      http.Handler

	mu sync.Mutex
	// intercept may answer a request in place of S3, and then returns true.
	intercept func(http.ResponseWriter, *http.Request) bool
	puts      []*http.Request
}

func newBucket(t *testing.T) *bucket {
	t.Helper()
	b := &bucket{backend: s3mem.New()}
	must(t, b.backend.CreateBucket("releases"))
	b.s3 = gofakes3.New(b.backend).Server()
	b.server = httptest.NewServer(b)
	t.Cleanup(b.server.Close)

	var err error
	b.Store, err = s3store.New(t.Context(), "s3://releases/", s3store.Options{
		Credentials: credentials.NewStaticCredentialsProvider("id", "secret", ""),
		Endpoint:    b.server.URL,
		HTTPClient:  b.server.Client(),
	})
	must(t, err)
	return b
}

// ServeHTTP takes one request at a time, so that a conditional write is atomic.
func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Method == http.MethodPut {
		b.puts = append(b.puts, r.Clone(r.Context()))
	}
	if b.intercept == nil || !b.intercept(w, r) {
		b.s3.ServeHTTP(w, r)
	}
}

func (b *bucket) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.intercept = intercept
}

// refuse answers one kind of request for one file with a status.
func (b *bucket) refuse(method, name string, status int) {
	b.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == method && path.Base(r.URL.Path) == name
		if refused {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
		}
		return refused
	})
}

// takePuts returns the writes that were tried since the last call.
func (b *bucket) takePuts() []*http.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	puts := b.puts
	b.puts = nil
	return puts
}

// verify downloads a release as a machine would.
func (b *bucket) verify(t *testing.T, version string) ([]release.Artifact, error) {
	t.Helper()
	resolver, err := release.NewResolver(release.Options{BaseURL: b.server.URL + "/releases/runner", HTTPClient: b.server.Client()})
	must(t, err)
	return resolver.Verify(t.Context(), version)
}

// build writes a release whose runner has the given content.
func build(t *testing.T, runner string) release.PublishOptions {
	t.Helper()
	opts := release.PublishOptions{Version: "v1.0.0", Dir: t.TempDir()}
	host := releasetest.NewHost()
	host.Add(opts.Version, releasetest.File{Name: "install.sh"}, releasetest.File{Name: "runner", Content: []byte(runner)})
	for _, file := range host.Files(opts.Version) {
		must(t, os.WriteFile(filepath.Join(opts.Dir, file.Name), file.Content, 0o644))
	}
	return opts
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
