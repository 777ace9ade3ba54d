// Command provider shows a provider of your own: provider.go is the part to copy,
// and main_test.go holds it to the conformance suite. The program runs five tasks
// on it, against an in-memory SuperPlane.
//
//	go run ./examples/provider
package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
)

const tasks = 5

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	superplane := adminapitest.NewServer(adminapitest.Options{})
	superplane.AddFleet("linux", "dev")
	superplane.QueueTasks("linux", tasks, adminapitest.TaskSpec{Duration: 100 * time.Millisecond})
	web := httptest.NewServer(superplane.Handler())
	defer web.Close()
	server, err := adminapi.NewClient(adminapi.Options{BaseURL: web.URL, Token: adminapitest.AdminToken})
	if err != nil {
		return err
	}

	host := newHypervisor(8, runStandInRunner)
	reconciler, err := fleet.NewReconciler(
		fleet.Options{ManagerID: "example", Server: server},
		fleet.Spec{ID: "linux", Provider: vmProvider{host}})
	if err != nil {
		return err
	}

	// Single passes suit a program that has to end. A service calls Run.
	for {
		if err := reconciler.RunOnce(ctx); err != nil {
			return err
		}
		vms, err := host.list(ctx)
		if finished := superplane.CountTasks("linux", adminapi.TaskSucceeded); err != nil || (finished == tasks && len(vms) == 0) {
			fmt.Printf("%d of %d tasks finished, %d machines left\n", finished, tasks, len(vms))
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func runStandInRunner(ctx context.Context, env map[string]string) {
	adminapitest.RunRunner(ctx, adminapitest.RunnerOptions{
		LookupEnv: func(name string) (string, bool) { value, ok := env[name]; return value, ok },
	})
}
