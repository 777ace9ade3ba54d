package docs_test

import (
	"context"
	"log"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/provider/docker"
	"github.com/superplanehq/fleet-manager/release"
)

// The README's program. It needs a server and an engine, so it is only compiled.
func Example() {
	if err := keepFleet(context.Background(), "https://superplane.example.com", "TOKEN", "registry.example.com/runner:v1.2.3"); err != nil {
		log.Fatal(err)
	}
}

func keepFleet(ctx context.Context, url string, token bootstrap.Token, image string) error {
	server, err := adminapi.NewClient(adminapi.Options{BaseURL: url, Token: token})
	if err != nil {
		return err
	}
	containers, err := docker.New(ctx, docker.Config{Image: image, Architecture: release.AMD64}, docker.Options{})
	if err != nil {
		return err
	}
	reconciler, err := fleet.NewReconciler(
		fleet.Options{ManagerID: "ci", Server: server},
		fleet.Spec{ID: "linux-small", Provider: containers, Policy: fleet.Policy{WarmCapacity: 1, MaxCapacity: 8}})
	if err != nil {
		return err
	}
	return reconciler.Run(ctx)
}
