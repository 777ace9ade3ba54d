package gcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/gcp"
	"github.com/superplanehq/fleet-manager/release"
)

func ExampleNew() {
	p, err := gcp.New(context.Background(), gcp.Config{
		ProjectID:    "my-project",
		Zones:        []string{"europe-west4-a", "europe-west4-b"},
		Image:        "projects/my-project/global/images/family/runner",
		Architecture: release.AMD64,
		Subnetwork:   "projects/my-project/regions/europe-west4/subnetworks/runners",
		MachineTypes: []string{"n2-standard-4", "n2d-standard-4"},
		Machine:      provider.MachineConfig{Spot: true},
	}, gcp.Options{
		Credentials: credentialsFrom(goodToken), // leave out for Application Default Credentials
	})
	if err != nil {
		log.Fatal(err)
	}
	// Give p to a fleet.Spec.
	fmt.Println(p.Describe().Account)
	// Output: gcp/my-project/europe-west4
}
