package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/telemetry"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func Example() {
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet("ci", "v1.0.0")
	server.QueueTasks("ci", 3, adminapitest.TaskSpec{})
	manager, err := fleet.NewManager(fleet.Options{ManagerID: "prod", Server: server})
	if err != nil {
		log.Fatal(err)
	}
	machines := providertest.NewMemory(providertest.MemoryOptions{Info: provider.Info{Prebuilt: true}})
	if err := manager.SetFleets([]fleet.Spec{{ID: "ci", Provider: machines}}); err != nil {
		log.Fatal(err)
	}

	tel, err := telemetry.New(manager, telemetry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = tel.Run(ctx) })
	defer running.Wait()
	defer stop()

	if err := manager.RunOnce(ctx); err != nil {
		log.Print(err)
	}
	scrape := httptest.NewRecorder()
	tel.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "fleet_manager_queued_tasks") {
			fmt.Print(line)
		}
	}
	// Output: fleet_manager_queued_tasks{fleet="ci"} 3
}
