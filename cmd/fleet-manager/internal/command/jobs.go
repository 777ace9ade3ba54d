package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/superplanehq/fleet-manager/fleet/config"
	"github.com/superplanehq/fleet-manager/fleet/plan"
)

// withPlanClient makes cmd call run with a client of the config's stateDir.
func (a *app) withPlanClient(cmd *cobra.Command, run func(ctx context.Context, c *plan.Client, args []string) error) *cobra.Command {
	cmd.Args = asInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := a.planClient()
		if err != nil {
			return err
		}
		err = run(cmd.Context(), client, args)
		if errors.Is(err, plan.ErrUnknownJob) {
			err = fmt.Errorf("%w; `fleet-manager plan jobs` lists them", err)
		}
		return err
	}
	return a.withJSON(cmd)
}

func (a *app) planClient() (*plan.Client, error) {
	cfg, err := a.loadToReach(func(partial *config.Config) bool { return partial.StateDir != "" })
	if err != nil {
		return nil, err
	}
	return plan.NewClient(cfg)
}

func (a *app) jobsCommand() *cobra.Command {
	return a.withPlanClient(&cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs, newest first",
		Example: "  fleet-manager plan jobs",
	}, func(_ context.Context, c *plan.Client, _ []string) error {
		jobs, err := c.Jobs()
		return errors.Join(err, a.show(list(jobs), func() {
			if len(jobs) == 0 && err == nil {
				a.say("No jobs.")
			}
			a.printJobs(jobs)
		}))
	})
}

func (a *app) showJobCommand() *cobra.Command {
	return a.withPlanClient(&cobra.Command{
		Use:               "show JOB",
		Short:             "Show a job's targets and steps",
		Example:           `  fleet-manager plan show "$job"`,
		ValidArgsFunction: a.completeJob,
	}, func(_ context.Context, c *plan.Client, args []string) error {
		job, err := c.Job(args[0])
		if err != nil {
			return err
		}
		if !job.State.Done() && errors.Is(c.Ping(), plan.ErrNoManager) {
			a.note("Warning: no manager is running. The job goes on when one starts.")
		}
		return a.show(job, func() { a.printJob(job) })
	})
}

func (a *app) cancelJobCommand() *cobra.Command {
	return a.withPlanClient(&cobra.Command{
		Use:               "cancel JOB",
		Short:             "Stop a job, and put its unproven changes back",
		Example:           `  fleet-manager plan cancel "$job"`,
		ValidArgsFunction: a.completeJob,
	}, func(ctx context.Context, c *plan.Client, args []string) error {
		job, err := c.Cancel(ctx, args[0])
		if err == nil {
			_, err = a.follow(ctx, c, job)
		}
		return err
	})
}

func (a *app) resumeJobCommand() *cobra.Command {
	return a.withPlanClient(&cobra.Command{
		Use:               "resume JOB",
		Short:             "Run again the steps of a job that have not succeeded, and follow it",
		Example:           `  fleet-manager plan resume "$job"`,
		ValidArgsFunction: a.completeJob,
	}, func(ctx context.Context, c *plan.Client, args []string) error {
		job, err := c.Resume(ctx, args[0])
		if err != nil {
			return err
		}
		return a.followToSuccess(ctx, c, job)
	})
}

func (a *app) completeJob(_ *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if client, err := a.planClient(); err == nil && len(args) == 0 {
		jobs, _ := client.Jobs() // those that can be read
		for _, job := range jobs {
			ids = append(ids, job.ID)
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
