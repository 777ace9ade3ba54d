package plan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/plan"
	"github.com/superplanehq/fleet-manager/provider"
)

func ExamplePlan_Preview() {
	server := adminapitest.NewServer(adminapitest.Options{Token: "token"})
	server.AddFleet("small", "v1.3.0")
	server.AddFleet("large", "v1.3.0")

	// A program passes docker.Factory here.
	docker := provider.Factory{Name: "docker", NewConfig: func() provider.Config { return &block{name: "docker"} }}
	cfg, err := config.Parse([]byte(`
id: ci
superplaneUrl: https://superplane.example.com
installationAdminToken: token
defaults: {labels: {tier: ci}, docker: {image: "runner:1.3"}}
fleets: [{id: small}, {id: large}]
`), config.Options{Providers: []provider.Factory{docker}})
	if err != nil {
		log.Fatal(err)
	}

	p, err := plan.Parse("upgrade.yaml", []byte(`
targets: {labels: {tier: ci}}
batchSize: 1
operations:
  - setRunnerVersion: {version: v1.4.0, image: "runner:1.4"}
`))
	if err != nil {
		log.Fatal(err)
	}
	outline, err := p.Preview(context.Background(), cfg, config.ClientOptions{HTTPClient: server.HTTPClient()})
	if err != nil {
		log.Fatal(err)
	}
	for _, target := range outline.Targets {
		for _, c := range target.Steps[0].Changes {
			fmt.Printf("batch %d, %s: %s %s -> %s\n", target.Batch, target.FleetID, c.Key, c.Before, c.After)
		}
	}
	// Output:
	// batch 1, small: runnerVersion "v1.3.0" -> "v1.4.0"
	// batch 1, small: docker.image "runner:1.3" -> "runner:1.4"
	// batch 2, large: runnerVersion "v1.3.0" -> "v1.4.0"
	// batch 2, large: docker.image "runner:1.3" -> "runner:1.4"
}
