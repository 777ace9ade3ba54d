package command

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/statuspage"
)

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

func managerAnswers(ctx context.Context, cfg *config.Config) bool {
	_, _, err := runningManager(ctx, cfg)
	return err == nil
}
