package docker_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"golang.org/x/sync/errgroup"

	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/docker"
)

// This program runs the Docker fleets of a config file, and follows its changes.
func ExampleFactory() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := runConfigFile(ctx, "fleet-manager.yaml"); err != nil {
		log.Print(err)
	}
}

func runConfigFile(ctx context.Context, path string) error {
	cfg, err := config.Load(config.Options{
		Providers: []provider.Factory{docker.Factory(docker.Options{Getenv: os.Getenv})},
		Path:      path,
		Getenv:    os.Getenv,
	})
	if err != nil {
		return err
	}
	live, err := config.NewLive(cfg, config.LiveOptions{})
	if err != nil {
		return err
	}
	manager, err := fleet.NewManager(live.FleetOptions())
	if err != nil {
		return err
	}
	if err := live.Attach(ctx, manager); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return live.Run(ctx) })
	group.Go(func() error { return manager.Run(ctx) })
	return group.Wait()
}
