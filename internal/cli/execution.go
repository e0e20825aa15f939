package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/text/visible"
)

func (c *cli) executions() *cobra.Command {
	return group("executions", "See how far workflows got, and cancel or resolve them", c.listExecutions(),
		c.completes(c.showExecution(), c.executionIDs), c.completes(c.cancelExecution(), c.executionIDs), c.completes(c.resolveExecution(), c.executionIDs))
}

func (c *cli) executionIDs(ctx context.Context) ([]string, error) {
	page, err := api.ListExecutions(ctx, c.client, admin.ExecutionQuery{})
	return namesOf(page, err, func(e admin.Execution) string { return e.ID })
}

func (c *cli) listExecutions() *cobra.Command {
	var query admin.ExecutionQuery
	cmd := c.remote("list", "List the unfinished executions, the oldest first", "mcpgate executions list --workflow checkout", func(ctx context.Context, _ []string) error {
		found, err := api.All(ctx, c.client, api.ListExecutions, query)
		return list(c, found, err, "No execution is unfinished.", "ID, STATE, WORKFLOW, STEP, CALLER, STARTED, EXPIRES", func(e admin.Execution) []any {
			return []any{e.ID, colored(e.State), e.Workflow + when(e.Changed, " (changed)"), e.Step, caller(e.Tenant, e.Agent, e.Person), ago(e.Started), ago(e.Expires)}
		})
	})
	cmd.Flags().StringVar(&query.Workflow, "workflow", "", "only those of the workflow `ID`")
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) showExecution() *cobra.Command {
	return c.remote("show ID", "Show an execution's input, and which of its steps ran", "mcpgate executions show ID", func(ctx context.Context, args []string) error {
		found, err := api.Execution(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(found, err, func() { c.printExecution(found) })
	})
}

func (c *cli) printExecution(e admin.Execution) {
	fields := c.out.Table()
	fields.Field("Execution", e.ID)
	fields.Field("Workflow", e.Workflow)
	fields.Field("State", colored(e.State))
	fields.Field("Version", e.Version)
	fields.Field("Caller", caller(e.Tenant, e.Agent, e.Person))
	fields.Field("Run", e.Run)
	fields.Field("Last outcome", e.Cause)
	fields.Field("Approval", e.Approval)
	fields.Field("Start approved by", e.ApprovedBy)
	fields.Field("Started", localTime(e.Started))
	fields.Field("Expires", ago(e.Expires))
	fields.Field("Finished", localTime(e.Finished))
	fields.Field("Cancelled by", e.CancelledBy)
	fields.Field("Reason", e.Reason)
	fields.Flush()
	c.printSteps(e.Steps)
	if e.Input != nil {
		c.out.Heading("Input")
		c.out.Block("  ", indentJSON(e.Input))
	}
	if e.Changed {
		c.warn("the workflow no longer has these steps, so %s", cmp.Or(when(e.Wrote, "this execution goes on only if they are put back"), "a repeat starts afresh"))
	}
	c.next("See its run's calls", "audit list --run %s --oldest-first", e.RunID)
	if e.InDoubt && !e.Changed {
		c.next("Once you know whether step "+e.Step+" took effect, say so with --effect yes or no", "executions resolve %s --seen %s --effect", e.ID, e.Version)
	}
	if e.State.Unfinished() && e.State != execution.Running {
		c.next("To give it up", "executions cancel %s --seen %s", e.ID, e.Version)
	}
}

func (c *cli) printSteps(steps []execution.Step) {
	if len(steps) == 0 {
		return
	}
	c.out.Heading("Steps")
	table := c.out.Table("STEP", "STATE", "TOOL", "ARGUMENTS")
	for _, step := range steps {
		table.Row(step.ID+when(step.ResolvedBy != "", " (resolved by "+step.ResolvedBy+")"), colored(step.State), step.Tool, visible.JSON(string(step.Arguments)))
	}
	table.Flush()
}

func (c *cli) cancelExecution() *cobra.Command {
	var in admin.CancelInput
	cmd := c.remote("cancel ID", "Give up an unfinished execution", `mcpgate executions cancel ID --reason "refunded by hand"`, func(ctx context.Context, args []string) error {
		in.ID = args[0]
		e, err := api.CancelExecution(ctx, c.client, in)
		return c.show(e, err, func() {
			c.out.Line("Cancelled execution %s of workflow %s. Nothing was undone. The caller's next repeat is told what ran.", e.ID, e.Workflow)
		})
	})
	reasonFlag(cmd, &in.Reason)
	seenFlag(cmd, &in.Seen, "executions show")
	return cmd
}

func (c *cli) resolveExecution() *cobra.Command {
	var in admin.ResolveInput
	var effect string
	cmd := c.remote("resolve ID", "Say whether a write that failed or was lost took effect", "mcpgate executions resolve ID --effect no", func(ctx context.Context, args []string) error {
		in.ID, in.TookEffect = args[0], new(effect == "yes")
		e, err := api.ResolveExecution(ctx, c.client, in)
		return c.show(e, err, func() {
			if e.State == execution.Completed {
				c.out.Line("Execution %s is complete. The caller's next repeat is told so.", e.ID)
			} else {
				c.out.Line("Execution %s goes on at step %s when the caller repeats the call.", e.ID, e.Step)
			}
			c.warnOfEach(e.Warnings)
		})
	})
	choiceFlag(cmd, &effect, "effect", "the `ANSWER` to whether the step took effect; after no, it is sent again", "yes", "no")
	_ = cmd.MarkFlagRequired("effect") // It fails only for a flag that does not exist.
	seenFlag(cmd, &in.Seen, "executions show")
	return cmd
}
