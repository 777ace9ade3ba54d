package local_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestDownloadRemovesReleasesUnusedFor30Days(t *testing.T) {
	b := newBench(t, untilTold)
	age := func(name string, days int) string {
		dir := filepath.Join(b.cfg.Dir, "releases", name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(dir, time.Time{}, time.Now().AddDate(0, 0, -days)); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	b.launch("first")
	used := age(b.artifact.SHA256, 40)
	b.launch("second")
	stale, recent := age("stale", 31), age("recent", 29)

	next := newBench(t, "# another release\n"+untilTold)
	next.cfg.Dir = b.cfg.Dir
	next.Provider = next.open()
	next.launch("third")
	for dir, want := range map[string]bool{used: true, recent: true, stale: false} {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: got %v, want it kept: %t", dir, err, want)
		}
	}
}
