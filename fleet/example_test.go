package fleet_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

// One pass launches a machine for each queued task, and the spares.
func ExampleReconciler_RunOnce() {
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet("linux", "v1.0.0")
	server.QueueTasks("linux", 3, adminapitest.TaskSpec{})
	cloud := providertest.NewMemory(providertest.MemoryOptions{})

	r, err := fleet.NewReconciler(
		fleet.Options{ManagerID: "ci", Server: server},
		fleet.Spec{ID: "linux", Provider: cloud, Policy: fleet.Policy{WarmCapacity: 2}},
	)
	if err != nil {
		log.Fatal(err)
	}
	if err := r.RunOnce(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(cloud.Machines()), "machines; tasks wait for:", r.Status().Cause)
	// Output: 5 machines; tasks wait for: booting
}

// Every action arrives as an event with its reason.
func ExampleManager_Subscribe() {
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet("linux", "v1.0.0")
	server.QueueTask("linux", adminapitest.TaskSpec{})

	m, err := fleet.NewManager(fleet.Options{ManagerID: "ci", Server: server})
	if err != nil {
		log.Fatal(err)
	}
	if err := m.SetFleets([]fleet.Spec{{ID: "linux", Provider: providertest.NewMemory(providertest.MemoryOptions{})}}); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	events := m.Subscribe(ctx, 100)
	go func() {
		e := <-events
		fmt.Println(e.FleetID, e.Kind, e.Reason)
		stop()
	}()
	if err := m.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: linux launched task_queued
}
