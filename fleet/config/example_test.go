package config_test

import (
	"fmt"

	"github.com/superplanehq/fleet-manager/fleet/config"
)

func ExampleParse() {
	// A program passes the factories that it wants to link, such as docker.Factory.
	options := config.Options{Providers: factories(nil), Path: "fleet-manager.yaml"}
	_, err := config.Parse([]byte(`id: ci
superplaneUrl: https://superplane.example.com
installationAdminTokenFile: /run/secrets/token
fleets:
  - id: linux
    warmCapcity: 2
    idleTimeout: -5m
    docker:
      image: runner:1
`), options)
	fmt.Println(err)
	// Output:
	// fleet-manager.yaml: line 6: fleets[0].warmCapcity: unknown key: did you mean "warmCapacity"?
	// fleet-manager.yaml: line 7: fleets[0].idleTimeout: must not be negative
}
