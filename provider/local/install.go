package local

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/bootless"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/release"
)

const (
	downloadTimeout = 10 * time.Minute
	maxRunnerSize   = 1 << 30
	runnerFile      = "runner"
	// releaseLifetime is how long after its last launch a release is kept.
	releaseLifetime = 30 * 24 * time.Hour
)

// install returns the path of the artifact's runner. Releases are kept by digest,
// and of all the processes that share Dir, one downloads while the others wait.
func (p *Provider) install(ctx context.Context, a release.Artifact) (string, error) {
	if !bootless.SafeName(a.SHA256) {
		return "", fmt.Errorf("%w: the request names no archive; resolve the release first", provider.ErrMisconfigured)
	}
	dir := filepath.Join(p.cfg.Dir, releasesDir, a.SHA256)
	runner := filepath.Join(dir, runnerFile)
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // at worst, it is downloaded again
	if exists(runner) {
		return runner, nil
	}
	prune(filepath.Dir(dir), releaseLifetime)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", refusal(err)
	}

	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for the download of release %s: %w", a.Version, err)
	}
	defer lock.Close()
	if exists(runner) {
		return runner, nil
	}
	return runner, p.fetch(ctx, a, runner)
}

func (p *Provider) fetch(ctx context.Context, a release.Artifact, runner string) error {
	work, err := p.scratch()
	if err != nil {
		return refusal(err)
	}
	defer os.RemoveAll(work)
	archive, draft := filepath.Join(work, "archive"), filepath.Join(work, runnerFile)
	switch err := release.Download(ctx, p.opts.HTTPClient, a, archive); {
	case errors.Is(err, release.ErrNotFound), errors.Is(err, release.ErrChecksumMismatch):
		return fmt.Errorf("%w: %w", provider.ErrMisconfigured, err)
	case err != nil:
		return cloud.Error(nil, "download", err)
	}
	if err := extractRunner(archive, draft); err != nil {
		return refusal(fmt.Errorf("unpack release %s: %w", a.Version, err))
	}
	// A child forked while the file was open holds it open until its exec, and to
	// run the file then fails with ETXTBSY. This waits for such forks.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.Rename(draft, runner); err != nil {
		return refusal(err)
	}
	return nil
}

// extractRunner takes only the runner, so no name in the archive decides a path.
func extractRunner(archive, target string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		switch header, err := entries.Next(); {
		case errors.Is(err, io.EOF):
			return errors.New(`the archive has no file "runner" at its top level`)
		case err != nil:
			return err
		case header.Typeflag != tar.TypeReg || path.Clean(header.Name) != runnerFile:
		case header.Size > maxRunnerSize:
			return errors.New("the runner is larger than 1 GiB")
		default:
			return writeExecutable(target, entries)
		}
	}
}

func writeExecutable(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}
