package gcp

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// Delete implements [provider.Provider]. It does not wait for the operation. If
// that fails, List goes on showing the machine, and the next Delete both starts
// another operation and reports the failure.
func (p *Provider) Delete(ctx context.Context, m provider.Machine) error {
	r, err := parseRef(m.ID)
	if err != nil {
		return err
	}
	earlier := p.earlierDeletion(ctx, r)
	if earlier != nil && earlier.GetStatus() != computepb.Operation_DONE {
		return nil
	}

	op, err := cloud.Invoke(ctx, p.api.instances.Delete, &computepb.DeleteInstanceRequest{Project: p.config.ProjectID, Zone: r.zone, Instance: r.name})
	switch {
	case err != nil:
	case op.Name() == "":
		err = errNoOperation
	default:
		err = outcome(op.Proto())
	}
	switch f := failureOf(err); {
	case f.notFound():
		p.ledger.forget(r)
		return nil
	case f.notReady():
		return p.checkLeaving(ctx, r, err)
	case err != nil:
		return explain("delete "+m.ID, err)
	}
	p.ledger.update(r, func(e *entry) { e.deletion = op.Name() })
	if err := outcome(earlier); err != nil {
		return explainAs(nil, "deleting "+m.ID+" again, since the last attempt failed", err)
	}
	return nil
}

// earlierDeletion returns nil if there was none or it cannot be read.
func (p *Provider) earlierDeletion(ctx context.Context, r ref) *computepb.Operation {
	name := p.ledger.get(r).deletion
	if name == "" {
		return nil
	}
	op, err := cloud.Invoke(ctx, p.api.operations.Get, &computepb.GetZoneOperationRequest{Project: p.config.ProjectID, Zone: r.zone, Operation: name})
	if err != nil || op.GetName() != name {
		return nil
	}
	return op
}

// checkLeaving looks into "not ready", which Google says both of an instance that
// is on its way out and of one that is still being made.
func (p *Provider) checkLeaving(ctx context.Context, r ref, notReady error) error {
	if in, err := p.get(ctx, r); failureOf(err).notFound() || shuttingDown(in) {
		return nil
	}
	return explainAs(nil, "delete "+r.String(), notReady)
}
