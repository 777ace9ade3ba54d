package ops_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func ExampleOperator_Drain() {
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet("linux", "v1.2.3")
	operator, err := ops.New(ops.Options{
		ManagerID: "prod",
		Server:    server,
		Fleets:    []fleet.Spec{{ID: "linux", Provider: providertest.NewMemory(providertest.MemoryOptions{})}},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	status, err := operator.Drain(ctx, "linux", ops.DrainOptions{Timeout: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Drained, operator.Status(ctx).Fleets[0].Cause)
	// Output: true disabled
}
