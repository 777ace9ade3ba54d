package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// The labels that mark a container. SuperPlane's own manager uses the same, but
// some of its builds leave out labelManagerID.
const (
	labelManaged       = "superplane.managed-runner"
	labelManagerID     = "superplane.fleet-manager-id"
	labelFleetID       = "superplane.fleet-id"
	labelRunnerID      = "superplane.runner-id"
	labelRunnerVersion = "superplane.runner-version"
)

// startPatience is how long a container may stay created. A manager that is killed
// between its two calls leaves one that nothing will start, and a task would wait
// for it until its token expires.
const startPatience = 15 * time.Second

// List returns the containers with the owner's labels and, if a network is
// configured, the fleet's containers on it that have no manager label. An owner
// with no fleet adopts none, since nothing would tie them to this manager.
func (p *Provider) List(ctx context.Context, owner provider.Owner) ([]provider.Machine, error) {
	containers, err := p.containers(ctx, owner)
	if err != nil {
		return nil, err
	}
	var machines []provider.Machine
	for _, c := range containers {
		m := marked(c.ID, c.Labels, c.State)
		if m.Owner.ManagerID == "" && owner.FleetID != "" && p.onNetwork(c) {
			m.Owner.ManagerID = owner.ManagerID
		}
		if !cloud.Owns(owner, m) {
			continue
		}
		if c.Created > 0 {
			m.CreatedAt = time.Unix(c.Created, 0).UTC()
		}
		// Once a tag has moved on, the engine names the image by its id.
		if c.Image == p.cfg.Image || !strings.HasPrefix(c.Image, "sha256:") {
			m.Image = c.Image
		}
		if status, _, ok := strings.Cut(c.Status, ")"); ok && c.State == container.StateExited {
			m.Detail = status + ")" // without the age, which would change in every listing
		} else if m.State != provider.StateRunning {
			m.Detail = c.State
		}
		if m.State == provider.StateStarting && c.Created > 0 && time.Since(m.CreatedAt) > startPatience {
			m.State, m.Detail = provider.StateFailed, "created, but never started"
		}
		machines = append(machines, m)
	}
	return machines, nil
}

// containers returns the runner containers of the owner's fleet, of any manager.
func (p *Provider) containers(ctx context.Context, owner provider.Owner) ([]container.Summary, error) {
	if err := cloud.CheckOwner(owner); err != nil {
		return nil, err
	}
	containers, err := call(ctx, p.engine, readTimeout, func(ctx context.Context, c *client.Client) ([]container.Summary, error) {
		return c.ContainerList(ctx, container.ListOptions{All: true, Filters: fleetFilter(owner)})
	})
	if err != nil {
		return nil, cloud.Error(classOf(err), "list containers", err)
	}
	return slices.DeleteFunc(containers, func(c container.Summary) bool { return c.Labels[labelManaged] != "true" }), nil
}

func fleetFilter(owner provider.Owner) filters.Args {
	args := filters.NewArgs(filters.Arg("label", labelManaged+"=true"))
	if owner.FleetID != "" {
		args.Add("label", labelFleetID+"="+owner.FleetID)
	}
	return args
}

func (p *Provider) onNetwork(c container.Summary) bool {
	want := p.cfg.Network
	if want == "" {
		return false
	}
	if c.NetworkSettings != nil {
		for name, joined := range c.NetworkSettings.Networks {
			if name == want || (joined != nil && joined.NetworkID == want) {
				return true
			}
		}
	}
	return c.HostConfig.NetworkMode == want
}

func marked(id string, labels map[string]string, state container.ContainerState) provider.Machine {
	m := provider.Machine{
		ID:            id,
		Owner:         provider.Owner{ManagerID: labels[labelManagerID], FleetID: labels[labelFleetID]},
		RunnerID:      labels[labelRunnerID],
		RunnerVersion: labels[labelRunnerVersion],
		State:         provider.StateUnknown,
	}
	switch state {
	case container.StateCreated:
		m.State = provider.StateStarting
	case container.StateRunning:
		m.State = provider.StateRunning
	case container.StateExited, container.StateDead:
		m.State = provider.StateStopped
	case container.StateRemoving:
		m.State = provider.StateDeleting
	}
	return m
}

// Delete removes the container and its anonymous volumes. Named volumes stay.
func (p *Provider) Delete(ctx context.Context, m provider.Machine) error {
	if strings.TrimSpace(m.ID) == "" {
		return errors.New("remove a container: the machine has no id")
	}
	if err := p.remove(ctx, m.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}); err != nil {
		return cloud.Error(classOf(err), fmt.Sprintf("remove container %.12s", m.ID), err)
	}
	return nil
}

func (p *Provider) remove(ctx context.Context, id string, opts container.RemoveOptions) error {
	_, err := call(ctx, p.engine, writeTimeout, func(ctx context.Context, c *client.Client) (struct{}, error) {
		return struct{}{}, c.ContainerRemove(ctx, id, opts)
	})
	if errdefs.IsNotFound(err) || (errdefs.IsConflict(err) && strings.Contains(err.Error(), "already in progress")) {
		return nil
	}
	return err
}
