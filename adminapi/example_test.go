package adminapi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
)

func ExampleClient() {
	server := adminapitest.NewServer(adminapitest.Options{})
	server.AddFleet("linux", "v1.2.3")
	server.Plant("linux", adminapitest.PlantOptions{Count: 2, Busy: true})

	client, err := adminapi.NewClient(adminapi.Options{
		BaseURL:    "https://superplane.example.com",
		Token:      adminapitest.AdminToken,
		HTTPClient: server.HTTPClient(), // Leave this out for a real server.
	})
	if err != nil {
		log.Fatal(err)
	}
	for runner, err := range client.ListRunners(context.Background(), "linux", adminapi.RunnerIdle, adminapi.RunnerBusy) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(runner.State, runner.RunnerVersion)
	}
	// Output:
	// busy v1.2.3
	// busy v1.2.3
}
