package azure_test

import (
	"fmt"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/azure"
	"github.com/superplanehq/fleet-manager/release"
)

// A config is checked and given its defaults offline. Pass it to New, with the
// zero Options for the default credentials, to get the provider of a fleet.
func Example() {
	const group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/runners/providers/"
	config := azure.Config{
		SubscriptionID:         "00000000-0000-0000-0000-000000000000",
		ResourceGroup:          "runners",
		Location:               "westeurope",
		Zones:                  []string{"1", "2", "3"},
		Architecture:           release.AMD64,
		ImageID:                group + "Microsoft.Compute/galleries/ci/images/runner/versions/1.0.0",
		SubnetID:               group + "Microsoft.Network/virtualNetworks/ci/subnets/runners",
		NetworkSecurityGroupID: group + "Microsoft.Network/networkSecurityGroups/egress-only",
		IdentityID:             group + "Microsoft.ManagedIdentity/userAssignedIdentities/runner",
	}
	if err := config.Complete(provider.Fleet{Machine: provider.MachineConfig{Spot: true}}); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(config.VMSize, config.DiskSizeGB, config.SecurityType)
	// Output: Standard_D2ds_v4 30 TrustedLaunch
}
