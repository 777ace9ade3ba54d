package docker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/superplanehq/fleet-manager/provider/docker"
	"github.com/superplanehq/fleet-manager/release"
)

func ExampleNew() {
	containers, err := docker.New(context.Background(), docker.Config{
		Image:        "registry.example.com/runner:v1.2.3",
		Architecture: release.AMD64,
		Volumes:      []string{"build-cache:/cache"},
		CPUs:         2,
		Memory:       "4g",
	}, docker.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(containers.Describe().Image)
	// Output: registry.example.com/runner:v1.2.3
}
