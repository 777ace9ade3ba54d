package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/service"
	"github.com/superplanehq/fleet-manager/fleet"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/aws"
	"github.com/superplanehq/fleet-manager/provider/azure"
	"github.com/superplanehq/fleet-manager/provider/docker"
	"github.com/superplanehq/fleet-manager/provider/gcp"
	"github.com/superplanehq/fleet-manager/provider/local"
)

const defaultConfig = config.DefaultPath

// factories returns every provider. None loads credentials until a fleet opens it.
func factories(getenv func(string) string) []provider.Factory {
	var environ []string // tasks can read it, so it holds nothing but the path
	if path := getenv("PATH"); path != "" {
		environ = []string{"PATH=" + path}
	}
	return []provider.Factory{
		aws.Factory(aws.Options{}),
		azure.Factory(azure.Options{}),
		gcp.Factory(gcp.Options{}),
		docker.Factory(docker.Options{Getenv: getenv}),
		local.Factory(local.Options{Environ: environ}),
	}
}

func (a *app) providerNames() []string {
	var names []string
	for _, f := range a.providers {
		names = append(names, f.Name)
	}
	return names
}

func (a *app) load() (*config.Config, error) {
	return config.Load(config.Options{Providers: a.providers, Path: a.configPath, Getenv: a.Getenv})
}

// loadWith loads a config that must have the given fleet.
func (a *app) loadWith(fleetID string) (*config.Config, error) {
	cfg, err := a.load()
	if err != nil {
		return nil, err
	}
	if _, ok := cfg.Fleet(fleetID); !ok {
		return nil, fmt.Errorf("%s has no fleet %q: use one of %s", cfg.Source(), fleetID, strings.Join(fleetIDs(cfg), ", "))
	}
	return cfg, nil
}

func fleetIDs(cfg *config.Config) []string {
	var ids []string
	for _, f := range cfg.Fleets {
		ids = append(ids, f.ID)
	}
	return ids
}

func (a *app) clientOptions() config.ClientOptions {
	return config.ClientOptions{UserAgent: service.UserAgent(a.Version)}
}

// operator returns the actions on cfg's fleets. It opens the providers of only the
// given fleets, so that no other cloud's credentials are loaded.
func (a *app) operator(ctx context.Context, cfg *config.Config, open ...string) (*ops.Operator, error) {
	client, err := cfg.Client(a.clientOptions())
	if err != nil {
		return nil, err
	}
	o := ops.Options{
		ManagerID:      cfg.ID,
		Server:         client,
		Limits:         cfg.FleetLimits(),
		Fleets:         make([]fleet.Spec, len(cfg.Fleets)),
		ProviderErrors: map[string]error{},
	}
	// A config whose fleets need releases does not load without a usable URL.
	if resolver, err := cfg.Resolver(a.clientOptions()); err == nil {
		o.Releases = resolver
	}

	failures := make([]error, len(cfg.Fleets))
	var opening sync.WaitGroup
	for i, f := range cfg.Fleets {
		o.Fleets[i] = fleet.Spec{ID: f.ID, Labels: f.Labels, Policy: f.Policy()}
		if slices.Contains(open, f.ID) {
			opening.Go(func() { o.Fleets[i].Provider, failures[i] = f.Open(ctx) })
		}
	}
	opening.Wait()
	for i, err := range failures {
		if err != nil {
			o.Fleets[i].Provider, o.ProviderErrors[o.Fleets[i].ID] = nil, err
		}
	}
	return ops.New(o)
}

// operatorOfAll loads the config, and opens every fleet's provider.
func (a *app) operatorOfAll(ctx context.Context) (*ops.Operator, error) {
	cfg, err := a.load()
	if err != nil {
		return nil, err
	}
	return a.operator(ctx, cfg, fleetIDs(cfg)...)
}

// operatorOf loads the config, and opens one fleet's provider.
func (a *app) operatorOf(ctx context.Context, fleetID string) (*ops.Operator, error) {
	cfg, err := a.loadWith(fleetID)
	if err != nil {
		return nil, err
	}
	return a.operator(ctx, cfg, fleetID)
}

// runningManager returns a client of the manager that runs cfg, and its status.
func runningManager(ctx context.Context, cfg *config.Config) (*statuspage.Client, statuspage.Status, error) {
	if cfg.Status.Listen == "" {
		return nil, statuspage.Status{}, errors.New("the config has no status.listen")
	}
	token, err := cfg.StatusToken()
	if err != nil {
		return nil, statuspage.Status{}, err
	}
	client, err := statuspage.NewClient(statuspage.ClientOptions{Address: cfg.Status.Listen, Token: token})
	if err != nil {
		return nil, statuspage.Status{}, err
	}
	status, err := client.Status(ctx)
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("no manager answers at %s", cfg.Status.Listen)
	} else if err == nil && status.ManagerID != cfg.ID {
		err = fmt.Errorf("the manager at %s is %q, not %q", cfg.Status.Listen, status.ManagerID, cfg.ID)
	}
	return client, status, err
}
