package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

func (a *app) planCommand() *cobra.Command {
	return parent(&cobra.Command{
		Use:   "plan",
		Short: "Change many fleets in safe batches",
		Long: `Change many fleets in safe batches. The running manager carries a plan out as a
job, and these commands reach it through the config's stateDir.`,
		Example: `  fleet-manager plan preview upgrade.yaml
  fleet-manager plan run upgrade.yaml`,
	}, a.previewCommand(), a.planRunCommand(), a.jobsCommand(), a.showJobCommand(), a.cancelJobCommand(), a.resumeJobCommand(),
		a.overridesCommand(), a.clearCommand())
}

func (a *app) previewCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:     "preview FILE",
		Short:   "Show a plan's targets, batches and changes, and change nothing",
		Example: "  fleet-manager plan preview upgrade.yaml",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, p, err := a.loadPlan(args[0])
			if err != nil {
				return err
			}
			outline, err := p.Preview(cmd.Context(), cfg, a.clientOptions())
			if err != nil {
				return err
			}
			return a.show(outline, func() { printOutline(a.Stdout, outline) })
		},
	})
}

func (a *app) planRunCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a plan, and follow its progress",
		Long: `Have the running manager carry out a plan, and follow the job until it is done. On a
terminal, the changes are shown and must be confirmed. Interrupting this command
leaves the job running.`,
		Example: `  fleet-manager plan run upgrade.yaml
  fleet-manager plan run upgrade.yaml --yes --json`,
		Args: asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, p, err := a.loadPlan(args[0])
			if err != nil {
				return err
			}
			client, err := plan.NewClient(cfg)
			if err == nil {
				err = client.Ping()
			}
			if err == nil && !yes && terminal.Is(a.Stdin) {
				err = a.confirm(cmd.Context(), cfg, p)
			}
			if err != nil {
				return err
			}
			job, err := client.Submit(cmd.Context(), p)
			if err != nil {
				return err
			}
			return a.followToSuccess(cmd.Context(), client, job)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	return a.withJSON(cmd)
}

func (a *app) loadPlan(path string) (*config.Config, *plan.Plan, error) {
	cfg, configErr := a.loadOffline()
	p, planErr := plan.Load(path)
	return cfg, p, errors.Join(configErr, planErr)
}

// confirm shows what p would do, and fails unless the user agrees.
func (a *app) confirm(ctx context.Context, cfg *config.Config, p *plan.Plan) error {
	outline, err := p.Preview(ctx, cfg, a.clientOptions())
	if err != nil {
		return err
	}
	printOutline(a.Stderr, outline)
	fmt.Fprint(a.Stderr, "\nRun this plan? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.note("")
	}
	a.note("Nothing was changed.")
	return errReported
}

// follow notes each change of a job's targets, and shows the job once it is done.
func (a *app) follow(ctx context.Context, client *plan.Client, job plan.Job) (plan.Job, error) {
	a.note("Job %s: plan %s on %s", job.ID, job.Plan, terminal.Count(len(job.Targets), "fleet"))
	noted := map[string]string{}
	done, err := client.Follow(ctx, job.ID, func(j plan.Job) {
		for _, t := range j.Targets {
			line := strings.TrimSuffix(fmt.Sprintf("%s: %s", t.State, t.Message), ": ")
			if t.State != plan.StatePending && noted[t.FleetID] != line {
				noted[t.FleetID] = line
				a.note("  %s %s", t.FleetID, line)
			}
		}
	})
	if err != nil {
		return done, fmt.Errorf("%w; the job is not stopped by that: see `plan show %s` or `plan cancel %[2]s`", err, job.ID)
	}
	a.note("")
	return done, a.show(done, func() { a.printJob(done) })
}

func (a *app) followToSuccess(ctx context.Context, client *plan.Client, job plan.Job) error {
	job, err := a.follow(ctx, client, job)
	if err == nil && job.State != plan.StateSuccess {
		return errReported
	}
	return err
}
