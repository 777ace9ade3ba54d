package azure_test

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/azure"
	"github.com/superplanehq/fleet-manager/provider/internal/azuresim"
	"github.com/superplanehq/fleet-manager/provider/internal/cloudtest"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func TestConformance(t *testing.T) {
	const tick = 5 * time.Millisecond
	clouds := map[string]func(*azuresim.Options) func(*azuresim.Cloud){
		"calm": func(*azuresim.Options) func(*azuresim.Cloud) { return func(*azuresim.Cloud) {} },
		"rough": func(o *azuresim.Options) func(*azuresim.Cloud) {
			*o = azuresim.Options{
				ProvisionTime: 2 * tick, DeleteTime: 2 * tick, ListLag: 6 * tick, PageSize: 1,
				CreateLimit: cloudtest.NewBucket(1, 40), IgnoreIfNoneMatch: true,
			}
			return func(sim *azuresim.Cloud) {
				sim.Inject(azuresim.PutVM, cloudtest.LostReply())
				sim.Inject(azuresim.DeleteVM, cloudtest.LostReply())
				sim.Inject(azuresim.ListVMs, cloudtest.Fault{}, cloudtest.Fault{Status: 500, Code: "InternalServerError"})
				sim.StockOut(azuresim.Offer{Zone: "1"})
				sim.SetLimit(azuresim.SpotCores, 2)
				sim.Forbid(azuresim.ListStatuses)
			}
		},
	}
	for name, shape := range clouds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			providertest.Run(t, func(t *testing.T) providertest.Harness {
				var options azuresim.Options
				spoil := shape(&options)
				sim := azuresim.New(options)
				t.Cleanup(sim.Close)
				spoil(sim)
				server := httptest.NewServer(sim)
				t.Cleanup(server.Close)
				p, err := azure.New(t.Context(), config(zones("1", "2"), spot, func(c *azure.Config) { c.BootDiagnostics = true }),
					azure.Options{Credentials: signedIn{}, Endpoint: server.URL, HTTPClient: server.Client(), PollInterval: tick})
				if err != nil {
					t.Fatal(err)
				}
				return providertest.Harness{Provider: p, PowerOff: func(m provider.Machine) { sim.PowerOff(m.ID) }}
			})
		})
	}
}
