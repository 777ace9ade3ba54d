package azure

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// reuseMemory outlasts the lag of a listing.
const reuseMemory = 15 * time.Minute

// group is one resource group, as all the fleets in it see it. A VM's name is
// unique in its group, so names are what launches and deletes contend for.
type group struct {
	*subscription
	name string
	// inventories holds one for each manager id.
	inventories cloud.Lazy[*inventory]

	mu sync.Mutex
	// launching holds, for each VM being launched, a channel that closes afterwards.
	launching map[string]chan struct{}
	// reusedAt holds the names under which a failed VM was removed, and when.
	reusedAt map[string]time.Time
}

func newGroup(sub *subscription, name string) *group {
	return &group{subscription: sub, name: name, launching: map[string]chan struct{}{}, reusedAt: map[string]time.Time{}}
}

// lookUp reads one VM with its power state.
func (g *group) lookUp(ctx context.Context, name string) (armcompute.VirtualMachine, error) {
	resp, err := g.vms.Get(ctx, g.name, name, &armcompute.VirtualMachinesClientGetOptions{
		Expand: new(armcompute.InstanceViewTypesInstanceView),
	})
	if err == nil && resp.Name == nil {
		err = errUnrecognised
	}
	return resp.VirtualMachine, err
}

// hold waits until no other launch uses the name, and takes it.
func (g *group) hold(ctx context.Context, name string) (release func(), err error) {
	done := make(chan struct{})
	for {
		if err := g.awaitLaunch(ctx, name); err != nil {
			return nil, err
		}
		g.mu.Lock()
		if g.launching[name] == nil {
			break
		}
		g.mu.Unlock()
	}
	defer g.mu.Unlock()
	g.launching[name] = done
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.launching, name)
		close(done)
	}, nil
}

// awaitLaunch waits for the end of the launch that uses the name, if there is one.
func (g *group) awaitLaunch(ctx context.Context, name string) error {
	if done := g.launch(name); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (g *group) launch(name string) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.launching[name]
}

// markReused notes that listings may go on showing a failed VM under a name that
// now belongs to a good one.
func (g *group) markReused(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.reusedAt, func(_ string, at time.Time) bool { return time.Since(at) > reuseMemory })
	g.reusedAt[name] = time.Now()
}

func (g *group) reused(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.reusedAt[name]) <= reuseMemory
}
