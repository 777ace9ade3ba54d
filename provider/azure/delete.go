package azure

import (
	"context"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/superplanehq/fleet-manager/provider"
)

// Delete implements [provider.Provider]. It waits for any launch that is using the
// machine's name, starts the removal, and does not wait for that. Deleting a
// leftover network interface never touches a VM.
func (p *Provider) Delete(ctx context.Context, m provider.Machine) error {
	nic, leftover := strings.CutPrefix(m.ID, nicPrefix)
	vm := m.ID
	if leftover {
		vm = vmName(m.RunnerID)
	}
	if nic == "" {
		return fmt.Errorf("%w: the machine to delete has no id", provider.ErrMisconfigured)
	}
	if err := p.group.launching.Wait(ctx, vm); err != nil {
		return fmt.Errorf("delete %s: %w", m.ID, err)
	}
	var err error
	if leftover {
		_, err = p.group.nics.BeginDelete(ctx, p.group.name, nic, nil)
	} else {
		err = p.group.deleteVM(ctx, vm)
	}
	switch {
	case err == nil, absent(err):
		return nil
	case faultOf(err).mentions("NicReservedForAnotherVm", "NicInUse"):
		// Nothing is misconfigured: Azure lets go of the NIC within minutes.
		return fmt.Errorf("delete %s: Azure still holds it for a VM (%s)", m.ID, faultOf(err).Code)
	default:
		return explain("delete "+m.ID, err)
	}
}

// deleteVM starts removing a VM, without a guest shutdown.
func (g *group) deleteVM(ctx context.Context, name string) error {
	_, err := g.vms.BeginDelete(ctx, g.name, name, &armcompute.VirtualMachinesClientBeginDeleteOptions{ForceDeletion: new(true)})
	if absent(err) {
		return nil
	}
	return err
}
