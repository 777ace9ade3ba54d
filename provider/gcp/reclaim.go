package gcp

import (
	"context"
	"net/url"
	"path"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// markReclaims marks the spot machines that Google took back, and adds those that
// it has already deleted. An instance does not say why it stopped, so the zone's
// operations are read, but only when a spot machine went down without our doing.
func (p *Provider) markReclaims(ctx context.Context, owner provider.Owner, listed map[ref]provider.Machine) {
	suspects := map[ref]provider.Machine{}
	for r, m := range p.ledger.vanished(listed) {
		if cloud.Owns(owner, m) {
			m.State = provider.StateDeleted
			suspects[r] = m
		}
	}
	for r, m := range listed {
		if m.Spot && (m.State == provider.StateStopped || m.State == provider.StateUnknown) && p.ledger.get(r).deletion == "" {
			suspects[r] = m
		}
	}

	byZone := map[string]map[string]bool{}
	for r, m := range suspects {
		if !p.ledger.get(r).preempted {
			if byZone[r.zone] == nil {
				byZone[r.zone] = p.preempted(ctx, r.zone)
			}
			if !byZone[r.zone][r.name] {
				continue
			}
			p.ledger.update(r, func(e *entry) { e.preempted = true })
		}
		m.Reclaimed, m.Detail = true, "preempted by Compute Engine"
		listed[r] = m
	}
}

// preempted returns the names of the zone's preempted instances, as far as they
// can be read. A failure here must not cost the listing: it only withholds a mark,
// and the next listing asks again.
func (p *Provider) preempted(ctx context.Context, zone string) map[string]bool {
	const preemption = "compute.instances.preempted"
	query := url.Values{
		"filter": {`operationType="` + preemption + `"`},
		"fields": {"kind,nextPageToken,items(operationType,targetLink)"},
	}
	names, page := map[string]bool{}, &computepb.OperationList{}
	_ = p.api.pages(ctx, p.projectPath("zones/"+zone+"/operations"), "compute#operationList", query, page, func() error {
		for _, op := range page.GetItems() {
			if op.GetOperationType() == preemption {
				names[path.Base(op.GetTargetLink())] = true
			}
		}
		return nil
	})
	return names
}
