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
	// launching holds the name of each VM being launched.
	launching cloud.Holds

	mu sync.Mutex
	// reusedAt holds the names under which a failed VM was removed, and when.
	reusedAt map[string]time.Time
}

func newGroup(sub *subscription, name string) *group {
	return &group{subscription: sub, name: name, reusedAt: map[string]time.Time{}}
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
