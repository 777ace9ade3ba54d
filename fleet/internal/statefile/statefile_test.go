package statefile_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/superplanehq/fleet-manager/fleet/internal/statefile"
)

type note struct {
	Text  string  `json:"text"`
	Score float64 `json:"score"`
}

func newFile(t *testing.T, content ...string) statefile.File[note] {
	t.Helper()
	f := statefile.File[note]{Path: filepath.Join(t.TempDir(), "note.json"), Kind: "note", Version: 2}
	for _, c := range content {
		if err := os.WriteFile(f.Path, []byte(c), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestWriteMakesItsDirectoryAndAPrivateFile(t *testing.T) {
	f := newFile(t)
	f.Path = filepath.Join(filepath.Dir(f.Path), "a", "b", "note.json")
	if err := f.Write(note{Text: "hello"}); err != nil {
		t.Fatal(err)
	}
	if got, err := f.Read(); err != nil || got.Text != "hello" {
		t.Errorf("Read = %v, %v", got, err)
	}
	if info, err := os.Stat(f.Path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("Stat = %v, %v; want mode 0600", info, err)
	}
	if err := errors.Join(f.Remove(), f.Remove()); err != nil {
		t.Errorf("Remove, twice: %v", err)
	}
	if left, _ := os.ReadDir(filepath.Dir(f.Path)); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestMissingFile(t *testing.T) {
	f := newFile(t)
	if _, err := f.Read(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Read: %v", err)
	}
	if got, err := f.Load(); err != nil || got != (note{}) {
		t.Errorf("Load = %v, %v", got, err)
	}
}

func TestOlderFormatSavedByAnEditorOpens(t *testing.T) {
	f := newFile(t, "\ufeff{\"kind\":\"note\",\r\n\"version\":1,\"data\":{\"text\":\"old\"}}\r\n")
	if got, err := f.Load(); err != nil || got.Text != "old" {
		t.Errorf("Load = %v, %v", got, err)
	}
}

func TestDamagedFileIsSetAsideOnlyByLoad(t *testing.T) {
	for name, content := range map[string]string{
		"empty":      "",
		"cut off":    `{"kind":"note","version":2,"data":{"te`,
		"other kind": `{"kind":"job","version":1,"data":{}}`,
		"no version": `{"kind":"note","data":{}}`,
		"no data":    `{"kind":"note","version":2}`,
		"wrong type": `{"kind":"note","version":2,"data":{"text":"half","score":"x"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFile(t, content)
			if got, err := f.Read(); !errors.Is(err, statefile.ErrDamaged) || got != (note{}) {
				t.Errorf("Read = %v, %v", got, err)
			}
			wantContent(t, f.Path, content)

			_, err := f.Load()
			aside, _ := filepath.Glob(f.Path + ".damaged-*")
			if !errors.Is(err, statefile.ErrDamaged) || len(aside) != 1 || !strings.Contains(err.Error(), aside[0]) {
				t.Fatalf("Load: %v; set aside: %v", err, aside)
			}
			wantContent(t, aside[0], content)
			if _, err := f.Load(); err != nil {
				t.Errorf("second Load: %v", err)
			}
		})
	}
}

func TestEveryDamagedFileIsKept(t *testing.T) {
	f := newFile(t)
	for range 3 {
		if err := os.WriteFile(f.Path, []byte("?"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _ = f.Load()
	}
	if aside, _ := filepath.Glob(f.Path + ".damaged-*"); len(aside) != 3 {
		t.Errorf("set aside: %v; want 3", aside)
	}
}

func TestNewerFormatIsLeftUntouched(t *testing.T) {
	const content = `{"kind":"note","version":3,"data":[1]}`
	f := newFile(t, content)
	_, readErr := f.Read()
	_, loadErr := f.Load()
	for _, err := range []error{readErr, loadErr, f.Write(note{})} {
		if !errors.Is(err, statefile.ErrNewer) {
			t.Errorf("got %v, want ErrNewer", err)
		}
	}
	wantContent(t, f.Path, content)
}

func TestFailedWriteKeepsTheOldValue(t *testing.T) {
	f := newFile(t, `{"kind":"note","version":2,"data":{"text":"kept"}}`)
	if err := f.Write(note{Score: math.NaN()}); err == nil || !strings.Contains(err.Error(), f.Path) {
		t.Errorf("Write: %v; want an error that names the file", err)
	}
	if got, err := f.Read(); err != nil || got.Text != "kept" {
		t.Errorf("Read = %v, %v", got, err)
	}
}

func TestReaderNeverSeesAPartialWrite(t *testing.T) {
	f := newFile(t)
	long := note{Text: strings.Repeat("x", 1<<16)}
	if err := f.Write(long); err != nil {
		t.Fatal(err)
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for range 10 {
			if err := f.Write(long); err != nil {
				t.Error(err)
			}
		}
	})
	for range 50 {
		if got, err := f.Read(); err != nil || got != long {
			t.Fatalf("read %d bytes, %v", len(got.Text), err)
		}
	}
}
