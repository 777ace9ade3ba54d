package azure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/provider/internal/placement"
)

const (
	snapshotAPI = "2024-03-02"
	// snapshotMemory is how long launches share one look at the snapshot.
	snapshotMemory = 30 * time.Second
)

// tryWithSnapshot is try, with an empty data disk in place of a missing snapshot.
// The snapshot itself is read, since Azure's codes for its absence in a create are
// not documented. If it cannot be read, the create is left to find out.
func (l *launch) tryWithSnapshot(ctx context.Context, a placement.Attempt) (provider.Machine, error) {
	id := cloud.Snapshot(l.config.Machine)
	if id == "" {
		return l.try(ctx, a)
	}
	// A launch that asks a second time gets a fresh answer.
	missing := func() bool {
		gone, _ := l.snapshotMissing.get(ctx, l.name, func() (bool, error) {
			_, err := l.group.read(ctx, id, snapshotAPI)
			return absent(err), nil
		})
		return gone
	}
	*a.Cold = *a.Cold || !a.Repeat && missing()
	m, err := l.try(ctx, a)
	if !*a.Cold && errors.Is(err, provider.ErrMisconfigured) && missing() {
		*a.Cold = true
		m, err = l.try(ctx, a)
	}
	if *a.Cold && err == nil {
		m.Warning = fmt.Sprintf("snapshot %s does not exist, so the data disk starts empty", id)
	}
	return m, err
}
