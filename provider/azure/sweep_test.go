package azure_test

import (
	"testing"

	"github.com/google/uuid"

	"github.com/superplanehq/fleet-manager/adminapi/adminapitest"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/azuresim"
)

func TestOneSweepReapsALeftoverNIC(t *testing.T) {
	inWorld(t, realistic, config(), func(t *testing.T, w *world) {
		retired := provider.Owner{ManagerID: owner.ManagerID, FleetID: "retired"}
		server := adminapitest.NewServer(adminapitest.Options{})
		server.AddFleet(owner.FleetID, "v1.2.3")
		server.AddFleet(retired.FleetID, "v1.2.3")
		runners := server.Plant(retired.FleetID, adminapitest.PlantOptions{Count: 2, Busy: true})
		runners[0].Finish()
		for name, runnerID := range map[string]string{"ended": runners[0].ID(), "busy": runners[1].ID(), "unknown": uuid.NewString()} {
			w.AddNIC(azuresim.NIC{Name: name, Tags: marks(retired, runnerID)})
		}

		leftAfter := func(opts ops.SweepOptions) (names []string) {
			w.restart(config())
			operator, err := ops.New(ops.Options{ManagerID: owner.ManagerID, Server: server, Fleets: []fleet.Spec{{ID: owner.FleetID, Provider: w.p}}})
			if err == nil {
				_, err = operator.Sweep(t.Context(), opts)
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, nic := range w.NICs() {
				names = append(names, nic.Name)
			}
			return names
		}
		equal(t, "after --delete", leftAfter(ops.SweepOptions{Delete: true}), []string{"busy", "unknown"})
		equal(t, "after --delete --unknown", leftAfter(ops.SweepOptions{Delete: true, Unknown: true}), []string{"busy"})
	})
}
