package command

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
	"github.com/superplanehq/fleet-manager/fleet/ops"
	"github.com/superplanehq/fleet-manager/provider"
)

func (a *app) quotaCommand() *cobra.Command {
	var o ops.QuotaOptions
	cmd := &cobra.Command{
		Use:   "quota",
		Short: "Compare the vCPUs that the caps need with the cloud's limits",
		Example: `  fleet-manager quota
  fleet-manager quota --request`,
		Args: asInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			operator, err := a.operatorOfAll(cmd.Context())
			if err != nil {
				return err
			}
			quotas, err := operator.Quotas(cmd.Context(), o)
			err = errors.Join(err, a.show(list(quotas), func() { a.printQuotas(quotas) }))
			short := func(q ops.Quota) bool { return q.Verdict == provider.VerdictFailed && q.RequestID == "" }
			if err == nil && slices.ContainsFunc(quotas, short) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&o.Request, "request", false, "ask AWS to raise each limit that is too low")
	return a.withJSON(cmd)
}

func (a *app) printQuotas(quotas []ops.Quota) {
	if len(quotas) == 0 {
		a.say("No fleet has a provider with vCPU limits.")
	}
	table := terminal.NewTable("PROVIDER", "QUOTA", "FLEETS", "NEEDED", "USED", "LIMIT", "VERDICT", "DETAIL")
	for _, q := range quotas {
		read, used := q.ID != "", ""
		if q.Used != nil {
			used = cellIf(read, *q.Used)
		}
		table.Row(cmp.Or(q.Account, q.Provider), q.Name, strings.Join(q.Fleets, ","), cellIf(read, q.Needed), used, cellIf(read, q.Limit), q.Verdict, q.Detail)
	}
	table.Print(a.Stdout)
	for _, q := range quotas {
		if q.RequestID != "" {
			a.say("Asked for %d vCPUs of %s in %s: request %s", q.Needed, q.Name, q.Account, q.RequestID)
		}
	}
}
