// Package docker runs each runner in a container of its own, from an image that
// already holds the runner.
//
// Containers have the names and labels that SuperPlane's own manager gives them,
// so either manager can take over from the other. With [Options.Getenv] set, the
// engine and the registry logins are those of the docker command.
package docker

import (
	"context"
	"net/http"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
)

// Options holds what the caller provides. Its zero value uses the engine at
// /var/run/docker.sock, with no registry logins.
type Options struct {
	// Getenv, usually os.Getenv, gives HOME and the docker command's variables,
	// such as DOCKER_HOST, DOCKER_CONTEXT and DOCKER_CONFIG. Through them the
	// provider finds that command's contexts, certificates, proxies and logins.
	Getenv func(name string) string
	// HTTPClient, if set, carries every call, and must itself reach the engine.
	// It should have no Timeout, since pulls and watches are long.
	HTTPClient *http.Client
}

func (o Options) getenv(name string) string {
	if o.Getenv == nil {
		return ""
	}
	return o.Getenv(name)
}

// Provider runs runners in containers. Besides [provider.Provider], it is a
// Describer, a Preparer, a Watcher, a ConsoleReader and a Checker.
type Provider struct {
	cfg    Config
	engine *engine
	// unlaunchable, if set, is why every launch is refused.
	unlaunchable error
}

// New checks the config and returns a provider. It does not call the engine, which
// need not be up yet.
func New(_ context.Context, cfg Config, opts Options) (*Provider, error) {
	return open(cfg, opts, new(cloud.Lazy[*engine]))
}

// Factory makes the provider available to config files. The providers that it
// opens for one host share their pulls.
func Factory(opts Options) provider.Factory {
	engines := new(cloud.Lazy[*engine])
	return cloud.Factory(name, func(_ context.Context, cfg Config) (*Provider, error) { return open(cfg, opts, engines) }, nil)
}

func open(cfg Config, opts Options, engines *cloud.Lazy[*engine]) (*Provider, error) {
	if err := cfg.Complete(provider.Fleet{Machine: cfg.Machine}); err != nil {
		return nil, err
	}
	e, err := engines.Get(cfg.Host, func() (*engine, error) { return newEngine(cfg.Host, opts) })
	if err != nil {
		return nil, cloud.Error(provider.ErrMisconfigured, "find the Docker engine", err)
	}
	return &Provider{cfg: cfg, engine: e, unlaunchable: cfg.checkLaunchable()}, nil
}

// Describe implements [provider.Describer]. The location is the engine's address,
// however it was found.
func (p *Provider) Describe() provider.Info { return p.cfg.describeAt(p.engine.endpoint) }

// Prepare pulls the image if the engine lacks it. Callers share one pull.
func (p *Provider) Prepare(ctx context.Context) error {
	if p.unlaunchable != nil {
		return p.unlaunchable
	}
	return p.engine.ensureImage(ctx, p.cfg.Image)
}
