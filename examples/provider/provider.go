package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/superplanehq/fleet-manager/provider"
)

// vmProvider makes one VM for each runner.
type vmProvider struct{ host *hypervisor }

// Describe is optional. Prebuilt says that the image holds the runner already.
func (p vmProvider) Describe() provider.Info {
	return provider.Info{Name: "hypervisor", Prebuilt: true}
}

func (p vmProvider) Create(ctx context.Context, req provider.CreateRequest) (provider.Machine, error) {
	tags, err := req.Boot.Tags.Encode()
	if err != nil {
		return provider.Machine{}, fmt.Errorf("%w: %w", provider.ErrMisconfigured, err)
	}
	// The marks go into the creating call, so that no crash leaves a VM unmarked.
	labels := map[string]string{
		"manager": req.Owner.ManagerID, "fleet": req.Owner.FleetID,
		"runner": req.RunnerID, "version": req.RunnerVersion,
	}
	v, err := p.host.boot(ctx, "runner-"+req.RunnerID, labels, map[string]string{
		"RUNNER_API_URL":            req.Boot.RunnerAPIURL,
		"RUNNER_REGISTRATION_TOKEN": req.Boot.Token.Reveal(),
		"RUNNER_TAGS":               tags,
	})
	switch {
	case err == nil, errors.Is(err, errNameTaken): // the name makes a repeat harmless
		return machine(v), nil
	case errors.Is(err, errHostFull):
		return provider.Machine{}, fmt.Errorf("%w: %w", provider.ErrNoCapacity, err)
	default: // with no class, the VM may exist, and the request is repeated
		return provider.Machine{}, err
	}
}

func (p vmProvider) List(ctx context.Context, owner provider.Owner) ([]provider.Machine, error) {
	vms, err := p.host.list(ctx)
	if err != nil {
		return nil, err
	}
	var machines []provider.Machine
	for _, v := range vms {
		m := machine(v)
		if m.Owner.ManagerID == owner.ManagerID && (owner.FleetID == "" || m.Owner.FleetID == owner.FleetID) {
			machines = append(machines, m)
		}
	}
	return machines, nil
}

func (p vmProvider) Delete(ctx context.Context, m provider.Machine) error {
	if err := p.host.destroy(ctx, m.ID); !errors.Is(err, errNoSuchVM) {
		return err
	}
	return nil
}

func machine(v vm) provider.Machine {
	m := provider.Machine{
		ID:            v.name,
		Owner:         provider.Owner{ManagerID: v.labels["manager"], FleetID: v.labels["fleet"]},
		RunnerID:      v.labels["runner"],
		RunnerVersion: v.labels["version"],
		State:         provider.StateStopped,
	}
	if v.running() {
		m.State = provider.StateRunning
	}
	return m
}
