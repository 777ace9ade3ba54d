package main

import (
	"context"
	"testing"

	"go.uber.org/goleak"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	providertest.Run(t, func(t *testing.T) providertest.Harness {
		host := newHypervisor(8, func(ctx context.Context, _ map[string]string) { <-ctx.Done() })
		return providertest.Harness{
			Provider: vmProvider{host},
			PowerOff: func(m provider.Machine) {
				vms, _ := host.list(t.Context())
				vms[m.ID].powerOff()
			},
		}
	})
}

func Example() {
	main()
	// Output: 5 of 5 tasks finished, 0 machines left
}
