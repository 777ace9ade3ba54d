package release_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/superplanehq/fleet-manager/release"
)

// hungStore is empty and never answers a write, nor a read if reads is set.
type hungStore struct{ reads bool }

func (s hungStore) Open(ctx context.Context, _ string) (io.ReadCloser, error) {
	if !s.reads {
		return nil, fs.ErrNotExist
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func (hungStore) Create(ctx context.Context, _ release.Object) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestPublishGivesUpOnAHungStore(t *testing.T) {
	opts := release.PublishOptions{Version: "v1.0.0", Dir: t.TempDir()}
	for _, file := range hostWith(opts.Version).Files(opts.Version) {
		if err := os.WriteFile(filepath.Join(opts.Dir, file.Name), file.Content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		for _, store := range []hungStore{{reads: true}, {reads: false}} {
			_, err := release.Publish(t.Context(), store, opts)
			wantIs(t, err, context.DeadlineExceeded)
		}
	})
}
