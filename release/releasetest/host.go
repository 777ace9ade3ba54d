// Package releasetest is an in-memory host of runner releases, for tests and
// demonstrations.
package releasetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"
)

// File is one file of an archive, or of a release.
type File struct {
	Name    string
	Content []byte
}

// Host serves releases at any URL whose path ends in VERSION/FILE, so it fits
// both layouts of a base URL. It is safe for concurrent use.
type Host struct {
	mu       sync.RWMutex
	releases map[string][]File
}

// NewHost returns a host with no releases.
func NewHost() *Host { return &Host{releases: map[string][]File{}} }

// Add publishes a release, or replaces it. Both archives hold the given files,
// as executables; with none given, an install.sh and a runner that do nothing.
// It panics if a file's name cannot be stored in an archive.
func (h *Host) Add(version string, files ...File) {
	if len(files) == 0 {
		script := fmt.Appendf(nil, "#!/bin/sh\n# %q\n", version)
		files = []File{{"install.sh", script}, {"runner", script}}
	}
	amd64, err := pack(files)
	if err != nil {
		panic(fmt.Sprintf("releasetest: pack %s: %v", version, err))
	}
	// Another time in the gzip header gives the second archive a digest of its
	// own, so that mixing them up shows, without compressing twice.
	const gzipTimeOffset = 4
	arm64 := slices.Clone(amd64)
	arm64[gzipTimeOffset]++

	archives := []File{{"runner-linux-amd64.tar.gz", amd64}, {"runner-linux-arm64.tar.gz", arm64}}
	var sums []byte
	for _, a := range archives {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(a.Content), a.Name)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.releases[version] = append(archives, File{"checksums.txt", sums})
}

// Replace serves other content for one file of a release, and leaves the rest as
// it is. That is how to tamper with an archive.
func (h *Host) Replace(version string, file File) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := slices.DeleteFunc(h.releases[version], func(f File) bool { return f.Name == file.Name })
	h.releases[version] = append(others, file)
}

// Files returns what is served for a release. Their content must not be changed.
func (h *Host) Files(version string) []File {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Clone(h.releases[version])
}

// ServeHTTP answers with a release's file, or 404.
func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	dir, name := path.Split(r.URL.Path)
	for _, f := range h.Files(path.Base(dir)) {
		if f.Name == name {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(f.Content))
			return
		}
	}
	http.NotFound(w, r)
}

func pack(files []File) ([]byte, error) {
	var out bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(zipped)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.Name, Mode: 0o755, Size: int64(len(f.Content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.Content); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	if err := zipped.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
