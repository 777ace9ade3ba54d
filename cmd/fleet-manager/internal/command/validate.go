package command

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/service"
	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the config, offline",
		Long:  "Check the config and the plans that it schedules, with no call to the server or a cloud.",
		Example: `  fleet-manager validate --config fleet-manager.yaml
  fleet-manager validate --print`,
		Args: asInUse,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			if err := service.OTLP(cfg).Validate(); err != nil {
				return fmt.Errorf("%s: telemetry.otlp: %w", cfg.Source(), err)
			}
			if err := plan.CheckScheduled(cfg); err != nil {
				return err
			}
			for _, warning := range cfg.Warnings {
				a.note("Warning: %s: %s", cfg.Source(), warning)
			}
			return a.show(cfg, func() {
				a.say("%s is valid: manager %s has %s.", cfg.Source(), cfg.ID, terminal.Count(len(cfg.Fleets), "fleet"))
			})
		},
	}
	cmd.Flags().BoolVar(&a.json, "print", false, "write the effective config as JSON, with defaults filled in and secrets redacted")
	return cmd
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print a JSON Schema of the config, for editors",
		Example: "  fleet-manager schema > fleet-manager.schema.json",
		Args:    asInUse,
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.Schema(a.providers)
			if err != nil {
				return err
			}
			return a.printDocument(schema)
		},
	}
}
