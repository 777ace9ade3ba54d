package release_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/superplanehq/fleet-manager/release"
	"github.com/superplanehq/fleet-manager/release/releasetest"
)

func TestDownloadHandsOverOnlyAMatch(t *testing.T) {
	archive := hostWith("v1.0.0").Files("v1.0.0")[0].Content
	for name, c := range map[string]struct {
		status   int
		encoding string
		body     []byte
		want     string
	}{
		"good":             {status: 200, body: archive},
		"labelled as gzip": {status: 200, body: archive, encoding: "gzip"},
		"tampered":         {status: 200, body: bytes.Repeat([]byte("x"), len(archive)), want: "checksum mismatch"},
		"cut off":          {status: 200, body: archive[:20], want: "unexpected EOF"},
		"private":          {status: 403, body: archive, want: "without credentials"},
		"host down":        {status: 503, body: archive, want: "HTTP 503"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", strconv.Itoa(len(archive)))
				w.Header().Set("Content-Encoding", c.encoding)
				w.WriteHeader(c.status)
				_, _ = w.Write(c.body)
			}))
			defer server.Close()
			path, want := filepath.Join(t.TempDir(), "runner.tar.gz"), []byte("older file")
			if err := os.WriteFile(path, want, 0o644); err != nil {
				t.Fatal(err)
			}

			artifact := release.Artifact{Version: "v1.0.0", URL: server.URL, SHA256: fmt.Sprintf("%x", sha256.Sum256(archive))}
			wantError(t, release.Download(t.Context(), nil, artifact, path), c.want)
			if c.want == "" {
				want = archive
			}
			got, _ := os.ReadFile(path)
			if entries, _ := os.ReadDir(filepath.Dir(path)); !bytes.Equal(got, want) || len(entries) != 1 {
				t.Errorf("the file holds %q, and its folder %v", got, entries)
			}
		})
	}
}

func TestVerify(t *testing.T) {
	const version = "v1.0.0"
	for name, c := range map[string]struct {
		spoil  func(*releasetest.Host)
		passed int
		want   string
	}{
		"good": {func(*releasetest.Host) {}, 2, ""},
		"one tampered": {func(h *releasetest.Host) {
			h.Replace(version, releasetest.File{Name: amd64Name, Content: []byte("x")})
		}, 1, amd64Name + ": checksum mismatch"},
		"one unlisted": {func(h *releasetest.Host) {
			first, _, _ := bytes.Cut(h.Files(version)[2].Content, []byte("\n"))
			h.Replace(version, releasetest.File{Name: "checksums.txt", Content: first})
		}, 1, "a line for " + arm64Name},
		"enclosing folder": {func(h *releasetest.Host) {
			h.Add(version, releasetest.File{Name: "dist/install.sh"}, releasetest.File{Name: "dist/runner"})
		}, 0, "no executable install.sh"},
		"dot prefix": {func(h *releasetest.Host) {
			h.Add(version, releasetest.File{Name: "./install.sh"}, releasetest.File{Name: "./runner"})
		}, 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			host := hostWith(version)
			r := resolverFor(t, "https://r.test", host.ServeHTTP)
			_, err := r.Resolve(t.Context(), version, release.AMD64) // Verify must not trust the cache
			wantError(t, err, "")
			c.spoil(host)
			passed, err := r.Verify(t.Context(), version)
			wantError(t, err, c.want)
			if len(passed) != c.passed {
				t.Errorf("passed %v, want %d", passed, c.passed)
			}
		})
	}
}
