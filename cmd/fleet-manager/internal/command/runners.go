package command

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/adminapi"
	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
)

func (a *app) runnersCommand() *cobra.Command {
	state := "live"
	cmd := &cobra.Command{
		Use:   "runners FLEET",
		Short: "List a fleet's runners, with their hosts and tags",
		Long:  "List the live runners that the server has in a fleet, whoever made them.",
		Example: `  fleet-manager runners linux-amd64
  fleet-manager runners linux-amd64 --state busy --json`,
		Args:              asInUse,
		ValidArgsFunction: a.completeFleet,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			operator, err := a.operator(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			var states []adminapi.RunnerState
			if state != "live" {
				states = append(states, adminapi.RunnerState(state))
			}
			runners, err := operator.Runners(cmd.Context(), args[0], states...)
			if errors.Is(err, adminapi.ErrFleetNotFound) {
				return fmt.Errorf("the server has no fleet %q: the config has %s, which sync-fleets creates", args[0], strings.Join(fleetIDs(cfg), ", "))
			} else if err != nil {
				return err
			}
			return a.show(list(runners), func() {
				if len(runners) == 0 {
					a.say("Fleet %s has no %s runner.", args[0], state)
				}
				a.printRunners(runners)
			})
		},
	}
	choiceFlag(cmd, &state, "state", "list the runners that are", "live", "pending", "idle", "busy", "terminated")
	return a.withJSON(cmd)
}

func (a *app) printRunners(runners []adminapi.Runner) {
	table := terminal.NewTable("RUNNER", "STATE", "AGE", "VERSION", "HOSTNAME", "IP", "PLATFORM", "TAGS")
	for _, r := range runners {
		var tags []string
		for _, name := range slices.Sorted(maps.Keys(r.Tags)) {
			tags = append(tags, name+"="+r.Tags[name])
		}
		table.Row(r.ID, r.State, terminal.Age(r.CreatedAt, time.Now()), r.RunnerVersion, r.Hostname, r.IP,
			strings.Trim(r.OS+"/"+r.Arch, "/"), strings.Join(tags, ","))
	}
	table.Print(a.Stdout)
}
