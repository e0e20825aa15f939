package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/policy/approval"
)

func (c *cli) extensions() *cobra.Command {
	return group("extensions", "List or revoke the approvals that were extended to a tool", c.listExtensions(), c.completes(c.revokeExtension(), c.extensionIDs))
}

func (c *cli) extensionIDs(ctx context.Context) ([]string, error) {
	page, err := api.ListExtensions(ctx, c.client, admin.ExtensionQuery{})
	return namesOf(page, err, func(e admin.Extension) string { return e.ID })
}

func (c *cli) listExtensions() *cobra.Command {
	var query admin.ExtensionQuery
	cmd := c.remote("list", "List the extensions that have not ended", "mcpgate approvals extensions list --tenant acme", func(ctx context.Context, _ []string) error {
		all, err := api.All(ctx, c.client, api.ListExtensions, query)
		return list(c, all, err, "No approval is extended.", "ID, CALLER, TOOL, RUN, APPROVED BY, ENDS", func(e admin.Extension) []any {
			return []any{
				e.ID, caller(e.Tenant, e.Agent, e.Person), e.Tool + when(e.Step != "", " (step "+e.Step+" of "+e.Workflow+")"),
				e.Run, e.ApprovedBy, ago(e.Until) + coversNothing(e.Obstacle),
			}
		})
	})
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) revokeExtension() *cobra.Command {
	return c.remote("revoke ID", "End an extension now", "mcpgate approvals extensions revoke ID", func(ctx context.Context, args []string) error {
		e, err := api.RevokeExtension(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(e, err, func() {
			if who := caller(e.Tenant, e.Agent, e.Person); len(e.OtherExtensions) == 0 {
				c.out.Line("Revoked the extension. It covers no more calls of %s to %s.", who, e.Tool)
			} else {
				c.out.Line("Revoked the extension, but calls of %s to %s can still run under another.", who, e.Tool)
				c.warnOfEach(e.OtherExtensions.Warnings())
				c.next("To end that too", "approvals extensions revoke %s", e.OtherExtensions[0].ID)
			}
			if e.Unused {
				c.next("The call that was approved can still run once. To take that back too", "approvals withdraw %s", e.ID)
			}
		})
	})
}

func describeExtension(e *approval.Extension) string {
	switch {
	case e == nil:
		return ""
	case e.RevokedBy != "":
		return "revoked " + byWhom(e.Revoked, e.RevokedBy)
	}
	return "until " + localTime(e.Until) + when(e.ThisRun, ", in this run") + coversNothing(e.Obstacle)
}

func coversNothing(obstacle string) string {
	return when(obstacle != "", "; it covers nothing now, because "+obstacle)
}
