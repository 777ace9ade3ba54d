package providertest_test

import (
	"context"
	"fmt"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

// A lost reply leaves a machine behind, which the repeated request finds.
func ExampleMemory() {
	ctx := context.Background()
	cloud := providertest.NewMemory(providertest.MemoryOptions{
		Hook: func(context.Context, providertest.Call) providertest.Fault {
			return providertest.Fault{LoseReply: true}
		},
	})
	req := provider.CreateRequest{Owner: provider.Owner{ManagerID: "ci", FleetID: "linux"}, RunnerID: "r1"}
	_, err := cloud.Create(ctx, req)
	fmt.Println(err)

	cloud.SetHook(nil)
	m, _ := cloud.Create(ctx, req)
	fmt.Println(m.State, len(cloud.Machines()))
	// Output:
	// connection lost before the reply
	// running 1
}
