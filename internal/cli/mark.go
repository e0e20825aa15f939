package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/text/visible"
)

func (c *cli) marks() *cobra.Command {
	return group("marks", "See who has read untrusted text, and clear a mark", c.listMarks(), c.completes(c.showMark(), c.markNames), c.completes(c.clearMark(), c.markNames))
}

// markNames gives the marks' ids, and their agents'.
func (c *cli) markNames(ctx context.Context) ([]string, error) {
	page, err := api.ListMarks(ctx, c.client, admin.MarkQuery{})
	var names []string
	for _, m := range page.Items {
		if names = append(names, m.ID); m.Inactive == "" && m.IsOf("", "") && !slices.Contains(names, m.Agent) {
			names = append(names, m.Agent)
		}
	}
	return names, err
}

func markEffect(m admin.Mark) terminal.Styled {
	if m.Inactive != "" {
		return terminal.Faint.Of("none")
	}
	return terminal.Yellow.Of(m.AfterUntrusted)
}

func (c *cli) listMarks() *cobra.Command {
	var query admin.MarkQuery
	cmd := c.remote("list", "List the callers that have read untrusted text", "mcpgate marks list --tenant acme", func(ctx context.Context, _ []string) error {
		marks, err := api.All(ctx, c.client, api.ListMarks, query)
		empty := cmp.Or(when(query.Agent != "", "That agent has no mark."), "Nobody is marked. A caller is once it reads from an untrusted source, if its tenant has after_untrusted.")
		return list(c, marks, err, empty, "ID, EFFECT, CALLER, EXPIRES, READ, FROM", func(m admin.Mark) []any {
			from := m.Latest().Source() + when(len(m.Reads) > 1, fmt.Sprintf(" and %d more", len(m.Reads)-1)) + when(m.Run != "", ", in run "+m.Run)
			return []any{m.ID, markEffect(m), caller(m.Tenant, m.Agent, m.Person), ago(m.Expires), ago(m.Latest().Time), from}
		})
	})
	c.nameFlag(cmd, &query.Agent, "agent", "only those of the agent `ID`", c.agentIDs)
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) showMark() *cobra.Command {
	return c.remote("show MARK", "Show what a caller read, by the mark's id or its agent's", "mcpgate marks show assistant", func(ctx context.Context, args []string) error {
		m, err := api.Mark(ctx, c.client, admin.MarkRef{ID: args[0]})
		return c.show(m, err, func() { c.printMark(m) })
	})
}

func (c *cli) printMark(m admin.MarkDetail) {
	fields := c.out.Table()
	fields.Field("Mark", m.ID)
	fields.Field("Version", m.Version)
	fields.Field("Caller", caller(m.Tenant, m.Agent, m.Person))
	fields.Field("Subject", m.Subject)
	fields.Field("Run", m.Run)
	fields.Field("Effect", markEffect(m.Mark))
	fields.Field("Because", m.Inactive)
	fields.Field("Since", localTime(m.Since))
	fields.Field("Expires", ago(m.Expires))
	fields.Flush()
	c.printReads(m.Recent, m.Mark.Mark)
	if m.Own {
		c.warn("this caller is your own, so another operator must clear its mark")
	} else if m.Inactive == "" {
		c.next("Once the caller has forgotten that text, or you know it to be harmless", "marks clear %s --seen %s", m.ID, m.Version)
	}
}

// printReads keeps each of a stranger's texts on one line behind its label, so that none can pass for the gateway's words.
func (c *cli) printReads(recent admin.RecentReads, marks ...mark.Mark) {
	if len(marks) == 0 {
		return
	}
	c.out.Heading("Untrusted sources that the caller read")
	table := c.out.Table("TIME", "CALL", "MARK", "SOURCE")
	for _, m := range marks {
		for _, read := range m.Reads {
			table.Row(localTime(read.Time), read.Call, m.ID, read.Source())
		}
	}
	table.Flush()
	if len(recent.Records) > 0 {
		c.out.Heading("Its latest such reads, whose text may be a stranger's")
	}
	for _, r := range recent.Records {
		c.printRead(r)
	}
	if m := marks[0]; recent.Partial {
		c.next("It may have read more. To list all", "audit list --untrusted --tenant %s%s", m.Tenant, when(m.Agent != "", " --agent "+m.Agent))
	}
}

func (c *cli) printRead(r audit.Record) {
	c.out.Line("%s  %s  %s", localTime(r.Time), r.Call, r.What())
	fields := c.out.Table()
	fields.Field("  Arguments", cmp.Or(visible.ClipChars(visible.JSON(string(r.Arguments)), 400), when(r.ArgumentsDigest != "", "not kept, digest "+r.ArgumentsDigest)))
	fields.Field("  Result", cmp.Or(r.Summary, when(r.ResultDigest != "", "not kept, digest "+r.ResultDigest)))
	fields.Field("  Error", r.Error)
	fields.Flush()
}

func describeHold(reason policy.HoldReason) string {
	return "the call follows a read of untrusted text, and " + cmp.Or(reason.Clause(), string(reason))
}

// spelledOut quotes destinations in ASCII, so that one which only looks like a trusted one shows how it differs.
func spelledOut(destinations []string) (quoted []string) {
	for _, destination := range destinations {
		quoted = append(quoted, strconv.QuoteToASCII(destination))
	}
	return quoted
}

func (c *cli) clearMark() *cobra.Command {
	var in admin.ClearMarkInput
	cmd := c.remote("clear MARK", "Clear a mark, by its id or its agent's", "mcpgate marks clear assistant", func(ctx context.Context, args []string) error {
		in.ID = args[0]
		m, err := api.ClearMark(ctx, c.client, in)
		return c.show(m, err, func() {
			c.out.Line("Cleared the mark of %s in tenant %s.%s", m.Who(), m.Tenant, when(m.Inactive != "", " It had no effect, since "+m.Inactive+"."))
			c.warnOfEach(m.Warnings)
		})
	})
	cmd.Long = "Clear a mark, by its id, or by its agent's if that has only one.\nThe calls that it held then run when they are repeated, even those that were denied, until the caller next reads untrusted text."
	seenFlag(cmd, &in.Seen, "marks show")
	return cmd
}
