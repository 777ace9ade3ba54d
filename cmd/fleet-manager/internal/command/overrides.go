package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

func (a *app) overridesCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:     "overrides",
		Short:   "List the values that plans have set in place of the config's",
		Example: "  fleet-manager plan overrides",
		Args:    asInUse,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.loadOffline()
			if err != nil {
				return err
			}
			a.noteWarnings(cfg) // One says so if the overrides cannot be read.
			overrides := cfg.Overrides()
			return a.show(list(overrides), func() {
				if len(overrides) == 0 {
					a.say("No overrides.")
				}
				a.printOverrides(overrides)
			})
		},
	})
}

func (a *app) clearCommand() *cobra.Command {
	return a.withPlanClient(&cobra.Command{
		Use:   "clear FLEET [KEY...]",
		Short: "End a fleet's overrides, so that the config's values apply again",
		Example: `  fleet-manager plan clear linux-amd64
  fleet-manager plan clear linux-amd64 warmCapacity aws.ami`,
		ValidArgsFunction: a.completeFleet,
	}, func(ctx context.Context, c *plan.Client, args []string) error {
		ended, err := c.ClearOverrides(ctx, args[0], args[1:]...)
		if err != nil {
			return err
		}
		return a.show(list(ended), func() {
			a.say("Cleared %s of fleet %s.", terminal.Count(len(ended), "override"), args[0])
			a.printOverrides(ended)
		})
	})
}

func (a *app) printOverrides(overrides []config.Override) {
	table := terminal.NewTable("FLEET", "OVERRIDDEN KEY", "VALUE", "SET BY", "AGO")
	for _, o := range overrides {
		table.Row(o.FleetID, o.Key, oneLine(o.Value), o.Origin, terminal.Age(o.SetAt, time.Now()))
	}
	table.Print(a.Stdout)
}
