package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

const followInterval = time.Second

func (c *cli) audit() *cobra.Command {
	return group("audit", "Find who did what, export it, and verify it", c.listRecords(), c.showCall(), c.exportRecords(), c.verify())
}

func (c *cli) recordFilters(cmd *cobra.Command, q *admin.RecordQuery) *cobra.Command {
	timeFlag(cmd, &q.Since, "since", "from `TIME` on", false)
	timeFlag(cmd, &q.Until, "until", "up to `TIME`", true)
	c.nameFlag(cmd, &q.Agent, "agent", "only those of the agent `ID`", c.agentIDs)
	c.nameFlag(cmd, &q.Person, "person", "only those of `PERSON`, under any of their names: a name, or ISSUER#SUBJECT", c.personNames)
	c.nameFlag(cmd, &q.Server, "server", "only those of the server `ID`", c.serverIDs)
	c.nameFlag(cmd, &q.Tool, "tool", "only those of the tool `NAME`, public or upstream", c.toolNames(&q.Server))
	flags := cmd.Flags()
	flags.StringVar(&q.Outcome, "outcome", "", "only those with `OUTCOME`: ok, tool_error, or a code such as approval_required")
	flags.StringVar(&q.Run, "run", "", "only those of `RUN`: an id for one caller's run, or a name")
	flags.StringVar(&q.Flow, "flow", "", "only those of the flow `NAME`")
	flags.StringVar(&q.Action, "action", "", "only actions that start with `PREFIX`, such as admin: or mcp:call:")
	flags.BoolVar(&q.Held, "held", false, "only the calls that after_untrusted held, or under observe would have")
	flags.BoolVar(&q.Untrusted, "untrusted", false, "only the calls that gave their caller untrusted text")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !q.Until.IsZero() && q.Until.Before(q.Since) {
			return errors.New("--until is earlier than --since")
		}
		return nil
	}
	return c.tenantFilter(cmd, &q.Tenant)
}

func (c *cli) listRecords() *cobra.Command {
	var query admin.RecordQuery
	var limit int
	cmd := c.remote("list", "List calls and operators' changes, newest first", `mcpgate audit list --agent ci --since 2h
mcpgate audit list --action admin: --since 7d
mcpgate audit list --held --since 7d
mcpgate audit list --follow --server github`,
		func(ctx context.Context, _ []string) error {
			if query.Follow {
				return c.follow(ctx, query)
			}
			if limit < 1 {
				return errors.New("--limit must be at least 1; `mcpgate audit export` prints everything")
			}
			page, err := c.gatherRecords(ctx, query, limit)
			if err := list(c, page.Records, err, cmp.Or(page.Why, "No more records match."), recordHeadings, recordRow); err != nil {
				return err
			}
			if slices.ContainsFunc(page.Records, func(r audit.Record) bool { return store.InFuture(r.Time, time.Now()) }) {
				c.warn("some records are dated in the future: the clock that wrote them was fast, or this one is slow")
			}
			if page.More {
				c.notes.Line("\nThere may be more: repeat the command with --cursor %s", page.Next)
			}
			return nil
		})
	flags := cmd.Flags()
	flags.IntVarP(&limit, "limit", "n", 50, "show at most `N`")
	flags.StringVar(&query.Cursor, "cursor", "", "go on from the `CURSOR` that a listing ended with")
	flags.BoolVar(&query.OldestFirst, "oldest-first", false, "start with the oldest")
	flags.BoolVarP(&query.Follow, "follow", "f", false, "print records as they come, from now or from --since; with --json, as JSON Lines")
	c.recordFilters(cmd, &query)
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.MarkFlagsMutuallyExclusive("follow", "limit")
	return cmd
}

// gatherRecords fills one page from the API's, which can be short.
func (c *cli) gatherRecords(ctx context.Context, query admin.RecordQuery, limit int) (audit.Page, error) {
	defer c.notes.EndProgress()
	gathered := audit.Page{More: true}
	// Only a search that ends in one request can say more.
	why := when(query.Cursor == "", audit.WhySearched)
	for gathered.More && len(gathered.Records) < limit {
		c.notes.Progress("Searching: %d found…", len(gathered.Records))
		query.Limit = limit - len(gathered.Records)
		page, err := api.Records(ctx, c.client, query)
		if err != nil {
			return gathered, err
		}
		gathered = audit.Page{Records: append(gathered.Records, page.Records...), Next: page.Next, More: page.More, Why: cmp.Or(page.Why, why)}
		query.Cursor = page.Next
	}
	return gathered, nil
}

const recordHeadings = "TIME, CALL, WHO, WHAT, OUTCOME, DETAIL"

func recordRow(r audit.Record) []any {
	who, what, detail := caller(r.Tenant, r.Agent, r.Person), r.What(), cmp.Or(r.Rule, r.Error, visible.JSON(string(r.Arguments)))
	if r.Hold != "" {
		detail = cmp.Or(when(r.Observed, "would be held"), "held") + " (" + r.Hold + ") " + cmp.Or(commas(spelledOut(r.Destinations)), visible.JSON(string(r.Arguments)))
	} else if r.Untrusted {
		detail = "(untrusted) " + detail
	}
	if strings.HasPrefix(r.Action, "admin:") { // A person's own sign-in or sign-out has no operator.
		who, what, detail = cmp.Or(r.Operator, who), r.Action, cmp.Or(r.Error, r.Summary, r.Target)
	}
	if r.Damaged() {
		who, what, detail = "unknown", "unknown", "the stored record is damaged"
	}
	// A caller can ask for a tool of any name, which must not widen every row.
	return []any{localTime(r.Time), r.Call, who, fmt.Sprintf("%.64s", what), colored(r.Outcome), excerpt(detail)}
}

// follow prints records until it is interrupted, and retries while the gateway is unreachable.
func (c *cli) follow(ctx context.Context, query admin.RecordQuery) error {
	table := c.out.Table(strings.Split(recordHeadings, ", ")...).Prose()
	for warned := false; ctx.Err() == nil && c.out.Err() == nil; {
		page, err := api.Records(ctx, c.client, query)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			warned, query.Cursor = false, page.Next
			if err := c.printFollowed(table, page.Records); err != nil {
				return err
			}
		case query.Cursor == "" || errors.Is(err, admin.ErrUnauthenticated) || errors.Is(err, admin.ErrForbidden) || errors.Is(err, admin.ErrInvalid):
			return err
		case !warned:
			warned = true
			c.warn("%v; still trying, and no record is missed", err)
		}
		if !page.More {
			_ = sleep(ctx, followInterval) // An interruption is how following ends.
		}
	}
	return nil
}

func (c *cli) printFollowed(table *terminal.Table, records []audit.Record) error {
	if c.json {
		return audit.WriteJSONLines(c.out, audit.Rows(records))
	}
	for _, record := range records {
		table.Row(recordRow(record)...)
	}
	if len(records) > 0 {
		table.Flush()
	}
	c.notes.Progress("Following; Ctrl-C stops.")
	return nil
}

func (c *cli) showCall() *cobra.Command {
	return c.remote("show CALL", "Show one call or change in full", "mcpgate audit show CALL_ID", func(ctx context.Context, args []string) error {
		call, err := api.Call(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(call, err, func() { c.printCall(call) })
	})
}

// printCall shows the last record, which repeats what the intent said.
func (c *cli) printCall(call admin.Call) {
	r, fields := call.Known(), c.out.Table()
	fields.Field("Call", r.Call)
	fields.Field("Damage", call.Damage())
	for _, record := range call.Records {
		fields.Field("Recorded", fmt.Sprintf("%s (%s)", localTime(record.Time), record.Phase))
	}
	fields.Field("Action", r.Action)
	fields.Field("Outcome", colored(r.Outcome))
	for _, field := range [][2]string{
		{"Rule", r.Rule}, {"Error", r.Error}, {"Operator", r.Operator}, {"Tenant", r.Tenant}, {"Agent", r.Agent}, {"Person", r.Person},
		{"Issuer", r.Issuer}, {"Subject", r.Subject}, {"Key", r.Key}, {"Client", r.Client}, {"Grant", r.Grant}, {"Scopes", commas(r.Scopes)}, {"Groups", commas(r.Groups)},
		{"Run", r.Run}, {"Run ID", r.RunID}, {"Execution", r.Execution}, {"Within call", r.Parent}, {"Flow", r.Flow}, {"Task", r.Task}, {"Subtask", r.Subtask}, {"Trace", r.Trace}, {"Via", r.Via},
		{"Tool", r.Tool}, {"Effect", r.Effect}, {"Target", r.Target}, {"Aimed at", commas(r.Targets)},
		{"Untrusted", when(r.Untrusted, "yes: it marked its caller")},
		{cmp.Or(when(r.Observed, "Would be held"), "Held"), when(r.Hold != "", describeHold(policy.HoldReason(r.Hold)))}, {"Not trusted", commas(spelledOut(r.Destinations))},
		{"Approval", r.Approval}, {"Extension", r.Extension}, {"Approved by", r.ApprovedBy + when(r.SelfConfirmed, " (the caller)")}, {"Sent", cmp.Or(when(r.Sent, "yes"), when(r.Operator == "" && !r.KnowsSent(), "unknown"))}, {"Duration", milliseconds(r.DurationMS)},
		{"Result", when(r.ResultDigest != "", fmt.Sprintf("%d bytes%s, digest %s", r.ResultBytes, when(r.Truncated, " (truncated)"), r.ResultDigest))},
		{"Summary", r.Summary},
	} {
		fields.Field(field[0], field[1])
	}
	fields.Flush()

	var edit struct {
		Diff string `json:"diff"`
	}
	if r.Operator != "" && wire.Unmarshal(r.Arguments, &edit) == nil && edit.Diff != "" {
		c.out.Heading("Change" + when(r.ArgumentsCut, " (cut)"))
		c.out.Diff(edit.Diff)
	} else if len(r.Arguments) > 0 {
		c.out.Heading("Arguments" + when(r.ArgumentsMasked, " (masked)") + when(r.ArgumentsCut, " (cut)"))
		c.out.Block("  ", indentJSON(r.Arguments))
	} else if r.PayloadsOmitted && r.ArgumentsDigest != "" {
		c.out.Heading("Arguments (not kept, under audit_payloads: none)")
		c.out.Block("  ", r.ArgumentsDigest)
	}
}

func (c *cli) exportRecords() *cobra.Command {
	query := admin.RecordQuery{OldestFirst: true, Paging: largestPage}
	format := "jsonl"
	cmd := c.command("export", "Print every matching call, oldest first", "mcpgate audit export --since 30d > audit.jsonl\nmcpgate audit export --tenant acme --format csv > audit.csv",
		c.connected(func(ctx context.Context, _ []string) error {
			records := func(yield func(audit.Record, error) bool) {
				written := 0
				for record, err := range c.client.AllRecords(ctx, query) {
					if written++; written%admin.MaxLimit == 0 && c.out.Columns == 0 {
						c.notes.Progress("Exporting: %d records…", written)
					}
					if !yield(record, err) {
						return
					}
				}
			}
			if format == "csv" {
				return audit.WriteCSV(c.out, records)
			}
			return audit.WriteJSONLines(c.out, records)
		}))
	choiceFlag(cmd, &format, "format", "the `FORMAT`", "jsonl", "csv")
	return c.recordFilters(cmd, &query)
}
