package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/sync/errgroup"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

const (
	// maxLookups bounds the VMs read one by one for a listing, well under Resource
	// Manager's burst of 250 reads. The rest have their turn in later listings.
	maxLookups      = 100
	parallelLookups = 16
	// forbiddenMemory is how long a forbidden status listing is left alone.
	forbiddenMemory = 10 * time.Minute
)

// lookup is when a VM was last read on its own, and whether it was running.
type lookup struct {
	at      time.Time
	running bool
}

// readStatuses returns the status of each VM. A group's listing has no power
// states. They come from a listing of the whole subscription, and where that is
// forbidden or has gaps, from the VMs one by one. What cannot be read is unknown.
func (inv *inventory) readStatuses(ctx context.Context, vms []armcompute.VirtualMachine) []status {
	statuses := make([]status, len(vms))
	if len(vms) == 0 {
		return statuses
	}
	listed := inv.listStatuses(ctx)
	var doubtful []int
	for i, vm := range vms {
		s := listed[strings.ToLower(value(vm.ID))]
		s.provisioning = cmp.Or(s.provisioning, statusOf(vm).provisioning)
		switch name := value(vm.Name); {
		case inv.launching.Held(name) && s.power != "running":
			// The launch may be about to replace a failed VM with one in another zone.
			s = status{provisioning: "creating"}
		case inv.reused(name) && s.state() != provider.StateRunning:
			// The listing may still show the failed VM that had the name before.
			s, doubtful = status{}, append(doubtful, i)
		case s.power == "" && !s.changing():
			s.viewed, doubtful = false, append(doubtful, i)
		}
		statuses[i] = s
	}
	inv.lookUpEach(ctx, vms, statuses, doubtful)
	return statuses
}

// listStatuses returns what it can get of the subscription's listing.
func (inv *inventory) listStatuses(ctx context.Context) map[string]status {
	if time.Since(inv.statusesForbiddenAt) < forbiddenMemory {
		return nil
	}
	listed, err := inv.statuses.get(ctx, inv.name+"/"+inv.owner.ManagerID, func() (map[string]status, error) {
		byID := map[string]status{}
		return byID, each(ctx, inv.vms.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: new("true")}),
			func(page armcompute.VirtualMachinesClientListAllResponse) []*armcompute.VirtualMachine {
				return page.Value
			},
			func(vm armcompute.VirtualMachine) { byID[strings.ToLower(value(vm.ID))] = statusOf(vm) })
	})
	if forbidden(err) {
		inv.statusesForbiddenAt = time.Now()
	}
	return listed
}

// lookUpEach reads the doubtful VMs afresh, those that have waited longest first.
// One that has to wait counts as running if it was at its last turn.
func (inv *inventory) lookUpEach(ctx context.Context, vms []armcompute.VirtualMachine, statuses []status, doubtful []int) {
	last := func(i int) lookup { return inv.lookups[value(vms[i].Name)] }
	slices.SortStableFunc(doubtful, func(a, b int) int { return last(a).at.Compare(last(b).at) })

	// However many reads hang, they hold the listing up only as long as one does.
	ctx, cancel := context.WithTimeout(ctx, cloud.CallTimeout)
	defer cancel()
	var reads errgroup.Group
	reads.SetLimit(parallelLookups)
	results := make([]lookup, len(doubtful))
	for turn, i := range doubtful {
		if turn >= maxLookups {
			if results[turn] = last(i); last(i).running {
				statuses[i].power = "running"
			}
			continue
		}
		reads.Go(func() error {
			if vm, err := inv.lookUp(ctx, value(vms[i].Name)); err == nil {
				vms[i], statuses[i] = vm, statusOf(vm)
			}
			results[turn] = lookup{at: time.Now(), running: statuses[i].power == "running"}
			return nil
		})
	}
	_ = reads.Wait() // a failed read leaves the state unknown

	inv.lookups = make(map[string]lookup, len(doubtful))
	for turn, i := range doubtful {
		inv.lookups[value(vms[i].Name)] = results[turn]
	}
}
