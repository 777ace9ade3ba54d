package local

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/superplanehq/fleet-manager/bootstrap"
	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/bootless"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/release"
)

const name = "local"

// Config is the "local" block of a fleet.
type Config struct {
	// Architecture selects the archive. It defaults to this machine's.
	Architecture release.Architecture `json:"architecture,omitempty" jsonschema:"amd64 or arm64. Defaults to this machine's."`
	// Dir holds the releases and a folder for each runner. Fleets may share it.
	// A relative path starts from the working directory.
	Dir string `json:"dir" jsonschema:"Folder for the releases and the runners. Fleets may share it."`
	// Env is added to each runner's environment.
	Env bootstrap.Env `json:"env,omitempty" jsonschema:"Environment variables for the runner."`
	// Machine may set only Boot.Env, over which Env wins.
	Machine provider.MachineConfig `json:"-"`
}

// Complete implements [provider.Config].
func (c *Config) Complete(f provider.Fleet) error {
	var p cloud.Problems
	c.Machine = f.Machine
	c.Architecture = release.Architecture(cmp.Or(strings.TrimSpace(string(c.Architecture)), runtime.GOARCH))
	p.Architecture("local.architecture", &c.Architecture)
	p.Required("local.dir", &c.Dir, "/home/me/runners")
	if dir, err := filepath.Abs(c.Dir); err != nil || strings.HasPrefix(c.Dir, "~") {
		p.Addf("local.dir", "is %q, which cannot be resolved; write out the absolute path", c.Dir)
	} else if c.Dir != "" {
		c.Dir = dir
	}
	bootless.CheckSettings(&p, name, c.Env, c.Machine)
	return p.Err()
}

// Describe implements [provider.Describer].
func (c *Config) Describe() provider.Info {
	return provider.Info{Name: name, Architecture: c.Architecture, Location: name + ":" + c.Dir, Account: name}
}

// Options holds what the caller provides. Its zero value is ready.
type Options struct {
	// Environ holds the NAME=value entries that every runner starts with; nothing
	// is inherited. Tasks can read them, so pass no secret. PATH has a default,
	// and HOME and TMPDIR are replaced by folders of the runner's own.
	Environ []string
	// HTTPClient downloads releases. Nil means http.DefaultClient.
	HTTPClient *http.Client
}

// Factory makes the provider available to config files.
func Factory(opts Options) provider.Factory {
	return cloud.Factory(name, func(ctx context.Context, cfg Config) (*Provider, error) { return New(ctx, cfg, opts) }, nil)
}
