package gcp

import (
	"context"
	"fmt"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

const spotMetric = "PREEMPTIBLE_CPUS"

// cpuMetric names the regional quota that a machine type counts against.
func cpuMetric(machineType string) string {
	switch s := series(machineType); s {
	case "e2", "n1", "f1", "g1", "custom":
		return "CPUS"
	default:
		return strings.ToUpper(s) + "_CPUS"
	}
}

// Quotas implements [provider.QuotaReader]. It returns the region's limits for
// the fleet's machine series and, if the project has one, for spot. It leaves out
// a series whose limit only the Cloud Quotas API has, and fails if that is all.
func (p *Provider) Quotas(ctx context.Context) ([]provider.Quota, error) {
	name := p.config.region()
	region, err := cloud.Invoke(ctx, p.api.regions.Get, &computepb.GetRegionRequest{Project: p.config.ProjectID, Region: name})
	if err != nil {
		return nil, explain("read the quotas of "+name, err)
	}
	perMachine := map[string]int{}
	for _, machineType := range p.config.types() {
		cpus, err := p.cpus(ctx, machineType)
		if err != nil {
			return nil, explain("read the size of "+machineType, err)
		}
		metric := cpuMetric(machineType)
		perMachine[metric] = max(perMachine[metric], cpus)
		if p.config.Machine.Spot {
			perMachine[spotMetric] = max(perMachine[spotMetric], cpus)
		}
	}

	var quotas []provider.Quota
	for _, q := range region.GetQuotas() {
		// Where the spot quota is 0, spot machines count against their series.
		if id := q.GetMetric(); perMachine[id] > 0 && (id != spotMetric || q.GetLimit() > 0) {
			quotas = append(quotas, provider.Quota{
				ID: id, Name: id + " in " + name, Limit: int(q.GetLimit()), Used: new(int(q.GetUsage())), PerMachine: perMachine[id],
			})
		}
	}
	if len(quotas) == 0 {
		return nil, fmt.Errorf("region %s reports no quota for %s; look for CPUS_PER_VM_FAMILY on the console's Quotas page",
			name, strings.Join(p.config.types(), ", "))
	}
	return quotas, nil
}

// cpus asks the first zone that offers the machine type.
func (p *Provider) cpus(ctx context.Context, machineType string) (n int, err error) {
	for _, zone := range p.config.Zones {
		var t *computepb.MachineType
		if t, err = p.machineType(ctx, zone, machineType); !failureOf(err).notFound() {
			return int(t.GetGuestCpus()), err
		}
	}
	return 0, err
}

func (p *Provider) machineType(ctx context.Context, zone, name string) (*computepb.MachineType, error) {
	return cloud.Invoke(ctx, p.api.machineTypes.Get, &computepb.GetMachineTypeRequest{Project: p.config.ProjectID, Zone: zone, MachineType: name})
}
