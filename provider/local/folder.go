package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// What a machine's folder holds.
const (
	marksFile   = "machine.json"
	powerFile   = "power"
	exitFile    = "exit"
	consoleFile = "console.log"
	homeDir     = "home"
	tempDir     = "tmp"
)

// folder is the path of one machine's folder, which is named after its runner.
type folder string

// marks is the content of marksFile.
type marks struct {
	Owner         provider.Owner `json:"owner"`
	RunnerVersion string         `json:"runnerVersion"`
	CreatedAt     time.Time      `json:"createdAt"`
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// fill writes a new machine's files, and returns its open power switch.
func (f folder) fill(req provider.CreateRequest) (*os.File, error) {
	data, err := json.Marshal(marks{Owner: req.Owner, RunnerVersion: req.RunnerVersion, CreatedAt: time.Now().UTC()})
	if err == nil {
		err = errors.Join(
			os.WriteFile(f.path(marksFile), data, 0o600),
			os.WriteFile(f.path(consoleFile), nil, 0o600),
			os.Mkdir(f.path(homeDir), 0o700),
			os.Mkdir(f.path(tempDir), 0o700),
		)
	}
	if err != nil {
		return nil, err
	}
	return f.makeSwitch()
}

// read fails with fs.ErrNotExist if there is no such machine.
func (f folder) read() (provider.Machine, error) {
	on, err := f.poweredOn()
	if err != nil {
		return provider.Machine{}, err
	}
	data, err := os.ReadFile(f.path(marksFile))
	if err != nil {
		return provider.Machine{}, err
	}
	// A power cut can leave the file empty. Such a machine is stopped and nobody's,
	// and must not fail every listing from then on.
	var saved marks
	if err := json.Unmarshal(data, &saved); err != nil && on {
		return provider.Machine{}, fmt.Errorf("%s is damaged; end that runner and remove its folder: %w", f.path(marksFile), err)
	}
	id := filepath.Base(string(f))
	m := provider.Machine{
		ID: id, RunnerID: id, Owner: saved.Owner, RunnerVersion: saved.RunnerVersion,
		CreatedAt: saved.CreatedAt, State: provider.StateRunning,
	}
	if !on {
		m.State, m.Detail = provider.StateStopped, "the runner was killed"
		if status, _ := os.ReadFile(f.path(exitFile)); len(status) > 0 {
			m.Detail = "the runner exited with status " + strings.TrimSpace(string(status))
		}
	}
	return m, nil
}

func (f folder) console() (string, error) {
	file, err := os.Open(f.path(consoleFile))
	if err != nil {
		return "", err
	}
	defer file.Close()
	// Read more than is returned, so that a token across the cut is still redacted.
	const window = 128 << 10
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	tail, err := io.ReadAll(io.NewSectionReader(file, max(0, size-window), window))
	return cloud.ConsoleTail(string(tail)), err
}

// scratch makes an empty folder from which a rename can reach the rest of Dir.
func (p *Provider) scratch() (string, error) {
	for _, dir := range []string{machinesDir, releasesDir, scratchDir} {
		if err := os.MkdirAll(filepath.Join(p.cfg.Dir, dir), 0o700); err != nil {
			return "", err
		}
	}
	root := filepath.Join(p.cfg.Dir, scratchDir)
	prune(root, 2*downloadTimeout) // left by a process that was killed
	return os.MkdirTemp(root, "")
}

// prune removes what it can of the entries of dir that are older than age.
func prune(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = removeTree(filepath.Join(dir, entry.Name()))
		}
	}
}

// discard removes the folder of a machine that is off. The marks go last, so a
// machine stays listed for as long as any of its files is left.
func (f folder) discard() error {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != marksFile {
			if err := removeTree(f.path(entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(string(f))
}

// removeTree also removes read-only folders, such as a task's Go module cache.
func removeTree(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(root)
}
