// Command docker keeps one SuperPlane fleet supplied with containers until it is
// interrupted. It links no cloud SDK and no exporter.
//
//	export INSTALLATION_ADMIN_TOKEN=...
//	go run ./examples/docker -url http://localhost:8000 -fleet linux -image runner:dev -network host
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/provider/docker"
	"github.com/superplanehq/fleet-manager/release"
)

type settings struct {
	url, managerID, fleetID, image, network string
	token                                   bootstrap.Token
}

func main() {
	s := settings{token: bootstrap.Token(os.Getenv("INSTALLATION_ADMIN_TOKEN"))}
	flag.StringVar(&s.url, "url", "", "base URL of the SuperPlane server")
	flag.StringVar(&s.managerID, "id", "example", "id that marks this manager's containers")
	flag.StringVar(&s.fleetID, "fleet", "", "id of the fleet on the server")
	flag.StringVar(&s.image, "image", "", "image whose entrypoint is the runner")
	flag.StringVar(&s.network, "network", "", "network from which containers reach the server")
	flag.Parse()
	if err := run(s); err != nil {
		log.Fatal(err)
	}
}

func run(s settings) error {
	if s.url == "" || s.fleetID == "" || s.image == "" || s.token == "" {
		return errors.New("give -url, -fleet and -image, and set INSTALLATION_ADMIN_TOKEN")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	server, err := adminapi.NewClient(adminapi.Options{BaseURL: s.url, Token: s.token})
	if err != nil {
		return err
	}
	containers, err := docker.New(ctx,
		docker.Config{Image: s.image, Architecture: release.Architecture(runtime.GOARCH), Network: s.network},
		docker.Options{Getenv: os.Getenv})
	if err != nil {
		return err
	}
	reconciler, err := fleet.NewReconciler(
		fleet.Options{ManagerID: s.managerID, Server: server},
		fleet.Spec{ID: s.fleetID, Provider: containers, Policy: fleet.Policy{MaxCapacity: 4}})
	if err != nil {
		return err
	}

	events := reconciler.Subscribe(ctx, 100)
	go func() {
		for e := range events {
			fmt.Printf("%s (%s): %s\n", e.Kind, e.Reason, e.Message)
		}
	}()
	return reconciler.Run(ctx)
}
