package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/policy/run"
)

func (c *cli) runs() *cobra.Command {
	return group("runs", "See what named runs changed, and lift their fences", c.listRuns(), c.completes(c.showRun(), c.runNames), c.completes(c.clearRun(), c.runNames))
}

func runState(r run.Run) any {
	return colored(cmp.Or(when(r.Fenced, "fenced"), when(r.Ended, "ended"), "ok"))
}

func (c *cli) listRuns() *cobra.Command {
	query := admin.RunQuery{ByID: true}
	cmd := c.remote("list", "List the runs that have written, the fenced ones first", "mcpgate runs list --fenced", func(ctx context.Context, _ []string) error {
		runs, err := api.All(ctx, c.client, api.ListRuns, query)
		if errors.Is(err, admin.ErrInvalid) { // An earlier gateway has only the usual order.
			query.ByID = false
			runs, err = api.All(ctx, c.client, api.ListRuns, query)
		}
		slices.SortFunc(runs, run.Compare)
		empty := cmp.Or(when(query.Fenced, "No run is fenced."), "No runs. A caller names its run in the header Mcpgate-Run, and it is kept from its first write.")
		return list(c, runs, err, empty, "ID, STATE, CALLER, WRITES, UNCERTAIN, UPDATED, NAME", func(r run.Run) []any {
			return []any{r.ID, runState(r), caller(r.Tenant, r.Agent, r.Person), r.Writes, len(r.Uncertain), ago(r.Updated), r.Name}
		})
	})
	cmd.Flags().BoolVar(&query.Fenced, "fenced", false, "only the fenced ones")
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) showRun() *cobra.Command {
	var tenant string
	return c.tenantFilter(c.remote("show RUN", "Show what a run changed and what is uncertain, by its name or id", "mcpgate runs show nightly-42",
		func(ctx context.Context, args []string) error {
			detail, err := api.Run(ctx, c.client, admin.RunRef{Run: args[0], Tenant: tenant})
			return c.show(detail, err, func() {
				for i, r := range detail.Runs {
					if i > 0 {
						c.out.Line("")
					}
					c.printRun(r)
				}
			})
		}), &tenant)
}

func (c *cli) printRun(r run.Run) {
	fields := c.out.Table()
	fields.Field("Run", r.Name)
	fields.Field("ID", r.ID)
	fields.Field("State", runState(r))
	fields.Field("Version", r.Version)
	fields.Field("Caller", caller(r.Tenant, r.Agent, r.Person))
	fields.Field("Ended", when(r.Ended, "its caller was removed, so nothing more can be written in it"))
	fields.Field("Started", localTime(r.Started))
	fields.Field("Writes", r.Writes)
	fields.Field("Cleared", byWhom(r.Cleared, r.ClearedBy))
	fields.Flush()
	c.printWrites("Uncertain", r.Uncertain)
	c.printWrites("In flight", r.InFlight)
	c.printWrites("Latest writes", r.Changes)
	c.next("See all its calls", "audit list --run %s --oldest-first", r.ID)
	if r.Fenced {
		c.next("Once you know what the uncertain calls did, let the run write again", "runs clear %s --seen %s", r.ID, r.Version)
	}
}

func (c *cli) printWrites(title string, writes []run.Write) {
	if len(writes) == 0 {
		return
	}
	c.out.Heading(title)
	table := c.out.Table("TIME", "CALL", "TOOL", "OUTCOME")
	for _, w := range writes {
		table.Row(localTime(w.Time), w.Call, w.Tool, colored(cmp.Or(w.Outcome, audit.OutcomeInFlight)), when(w.Cleared, "(cleared)"))
	}
	table.Flush()
}

func (c *cli) clearRun() *cobra.Command {
	var in admin.ClearRunInput
	cmd := c.remote("clear RUN", "Lift a run's fence, by its name or id", "mcpgate runs clear nightly-42",
		func(ctx context.Context, args []string) error {
			in.Run = args[0]
			after, err := api.ClearRun(ctx, c.client, in)
			return c.show(after, err, func() {
				if after.ClearedWrites == 0 {
					c.out.Line("Run %s is not fenced, so there was nothing to clear.", after.Name)
				} else {
					c.out.Line("Cleared %s of run %s, which may write again.", count(after.ClearedWrites, "uncertain write"), after.Name)
				}
				c.warnOfEach(after.Warnings)
			})
		})
	seenFlag(cmd, &in.Seen, "runs show")
	return c.tenantFilter(cmd, &in.Tenant)
}
