package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) tenants() *cobra.Command {
	return group("tenants", "Group callers, and grant them servers", c.listTenants(), c.addTenant(),
		c.completes(c.updateTenant(), c.tenantIDs), c.completes(c.removeTenant(), c.tenantIDs),
		c.completes(c.grantServer(), c.tenantIDs, c.serverIDs), c.completes(c.revokeServer(), c.tenantIDs, c.serverIDs))
}

func (c *cli) listTenants() *cobra.Command {
	return c.remote("list", "List the tenants", "mcpgate tenants list", func(ctx context.Context, _ []string) error {
		tenants, err := api.All(ctx, c.client, api.Tenants, admin.Paging{})
		return list(c, tenants, err, "No tenants yet. Add one with `mcpgate tenants add ID`.", "TENANT, APPROVAL, AGENTS, SERVERS, TOOLS", func(t admin.Tenant) []any {
			return []any{t.ID, t.RequireApproval, len(t.Agents), t.AllowServers, t.AllowTools}
		})
	})
}

func (c *cli) addTenant() *cobra.Command {
	var tenant config.Tenant
	cmd := c.editing("add ID", "Add a tenant", "mcpgate tenants add acme --server github\nmcpgate tenants add interns --require-approval write",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			tenant.ID = args[0]
			edit, err := api.AddTenant(ctx, c.client, admin.AddTenantInput{Tenant: tenant, EditOptions: options})
			return c.show(edit, err, func() {
				if c.printEdit(edit, "Added tenant "+tenant.ID); edit.DryRun {
					return
				}
				if len(tenant.AllowServers) == 0 {
					c.next("Next, let it use a server", "tenants grant %s SERVER", tenant.ID)
				} else {
					c.adviseAgent(tenant.ID)
				}
			})
		})
	cmd.Flags().StringSliceVar(&tenant.AllowServers, "server", nil, "grant all that the server `ID` allowlists")
	completeFlag(cmd, "server", c.completer(c.serverIDs))
	return tenantFlags(cmd, &tenant)
}

func (c *cli) updateTenant() (cmd *cobra.Command) {
	var tenant config.Tenant
	var revoke []string
	cmd = c.editing("update ID", "Correct a tenant; what you leave out stays", "mcpgate tenants update acme --require-approval write\nmcpgate tenants update acme --revoke-tool github__create_issue",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.UpdateTenant(ctx, c.client, admin.UpdateTenantInput{
				ID: args[0], Description: ifGiven(cmd, "description", tenant.Description), RequireApproval: ifGiven(cmd, "require-approval", tenant.RequireApproval),
				AllowWorkflows: ifGiven(cmd, "workflow", tenant.AllowWorkflows), RevokeTools: revoke, EditOptions: options,
			})
			return c.showEdit(edit, err, "Updated tenant "+args[0])
		})
	cmd.Long = "Correct a tenant. What you leave out stays, and --workflow replaces all that it was granted."
	cmd.Flags().StringSliceVar(&revoke, "revoke-tool", nil, "take away the tool `NAME`, which was granted by name")
	return tenantFlags(cmd, &tenant)
}

func (c *cli) removeTenant() *cobra.Command {
	return c.editingByID("remove ID", "Remove a tenant that has no agents or operators left", "mcpgate tenants remove interns", api.RemoveTenant, "Removed tenant")
}

func tenantFlags(cmd *cobra.Command, tenant *config.Tenant) *cobra.Command {
	cmd.Flags().StringVar(&tenant.Description, "description", "", "who they are, as `TEXT`")
	workflowFlag(cmd, &tenant.AllowWorkflows)
	choiceFlag(cmd, &tenant.RequireApproval, "require-approval", "the mildest `CLASS` of call that waits for an operator", config.ApproveDestructive, config.ApproveWrite, config.ApproveAll)
	return cmd
}

func (c *cli) grantServer() *cobra.Command {
	return c.editing("grant TENANT SERVER", "Give a tenant all that a server allowlists, now and later", "mcpgate tenants grant acme github",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.GrantServer(ctx, c.client, admin.GrantInput{Tenant: args[0], Server: args[1], EditOptions: options})
			return c.edited(ctx, edit, err, fmt.Sprintf("Granted server %s to tenant %s", args[1], args[0]), args[1])
		})
}

func (c *cli) revokeServer() *cobra.Command {
	return c.editing("revoke TENANT SERVER", "Take a server, and any of its tools, from a tenant", "mcpgate tenants revoke acme github",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.RevokeServer(ctx, c.client, admin.GrantInput{Tenant: args[0], Server: args[1], EditOptions: options})
			return c.showEdit(edit, err, fmt.Sprintf("Took server %s from tenant %s", args[1], args[0]))
		})
}

func (c *cli) tenantFilter(cmd *cobra.Command, tenant *string) *cobra.Command {
	c.nameFlag(cmd, tenant, "tenant", "only those of the tenant `ID`", c.tenantIDs)
	return cmd
}
