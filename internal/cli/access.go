package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) tenants() *cobra.Command {
	return group("tenants", "Group callers, and grant them servers", c.listTenants(), c.addTenant(),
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
	cmd.Flags().StringVar(&tenant.Description, "description", "", "who they are, as `TEXT`")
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

func (c *cli) agents() *cobra.Command {
	return group("agents", "Add callers, and see what each can do", c.listAgents(), c.addAgent(),
		c.completes(c.showAgent(), c.agentIDs), c.completes(c.removeAgent(), c.agentIDs))
}

func (c *cli) tenantFilter(cmd *cobra.Command, tenant *string) *cobra.Command {
	c.nameFlag(cmd, tenant, "tenant", "only those of the tenant `ID`", c.tenantIDs)
	return cmd
}

func (c *cli) listAgents() *cobra.Command {
	var tenant string
	return c.tenantFilter(c.remote("list", "List the agents", "mcpgate agents list --tenant acme", func(ctx context.Context, _ []string) error {
		agents, err := api.All(ctx, c.client, api.Agents, admin.AgentQuery{Tenant: tenant})
		return list(c, agents, err, "No agents yet. Add one with `mcpgate agents add ID --tenant TENANT`.", "AGENT, TENANT, KEYS, TOOLS, ACCESS, SCOPES, DESCRIPTION", func(a admin.Agent) []any {
			return []any{a.ID, a.Tenant, a.ActiveKeys, a.Tools, cmp.Or(when(a.ReadOnly, "read-only"), "read-write"), a.Scopes, oneLine(a.Description)}
		})
	}), &tenant)
}

func (c *cli) addAgent() *cobra.Command {
	var agent config.Agent
	cmd := c.editing("add ID", "Add an agent", "mcpgate agents add ci --tenant acme --scope repo:admin\nmcpgate agents add reporter --tenant acme --read-only",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			agent.ID = args[0]
			edit, err := api.AddAgent(ctx, c.client, admin.AddAgentInput{Agent: agent, EditOptions: options})
			return c.show(edit, err, func() {
				if c.printEdit(edit, "Added agent "+agent.ID); !edit.DryRun {
					c.adviseConnect(agent.ID)
				}
			})
		})
	c.nameFlag(cmd, &agent.Tenant, "tenant", "the `ID` of its tenant", c.tenantIDs)
	flags := cmd.Flags()
	flags.StringSliceVar(&agent.Scopes, "scope", nil, "give it `SCOPE`")
	flags.BoolVar(&agent.ReadOnly, "read-only", false, "let it use only the tools that are declared read-only")
	flags.StringVar(&agent.Owner, "owner", "", "the `PERSON` who answers for it, and so cannot approve its calls")
	flags.StringVar(&agent.Description, "description", "", "what it is for, as `TEXT`")
	return cmd
}

func (c *cli) showAgent() *cobra.Command {
	return c.remote("show ID", "Show the tools that an agent sees, and what its calls would meet", "mcpgate agents show ci",
		func(ctx context.Context, args []string) error {
			detail, err := api.Agent(ctx, c.client, admin.Ref{ID: args[0]})
			return c.show(detail, err, func() {
				agent, fields := detail.Agent, c.out.Table()
				fields.Field("Agent", agent.ID+when(agent.ReadOnly, " (read-only)"))
				fields.Field("Description", oneLine(agent.Description))
				fields.Field("Tenant", agent.Tenant)
				fields.Field("Owner", agent.Owner)
				fields.Field("Scopes", agent.Scopes)
				fields.Field("Skills", agent.Skills)
				fields.Field("Workflows", detail.Workflows)
				fields.Field("Active keys", agent.ActiveKeys)
				fields.Flush()
				c.out.Line("")
				if len(detail.Abilities) == 0 {
					c.out.Line("It sees no tools.")
					return
				}
				table := c.out.Table("TOOL", "STATE", "EFFECT", "VERDICT")
				for _, a := range detail.Abilities {
					table.Row(a.Tool, word(a.State), word(a.Effect), word(a.Verdict))
				}
				table.Flush()
			})
		})
}

func (c *cli) removeAgent() *cobra.Command {
	return c.editingByID("remove ID", "Remove an agent, and revoke its keys", "mcpgate agents remove ci", api.RemoveAgent, "Removed agent")
}

func (c *cli) operators() *cobra.Command {
	return group("operators", "Name the people who run the gateway", c.listOperators(), c.addOperator())
}

func (c *cli) listOperators() *cobra.Command {
	return c.remote("list", "List the operators", "mcpgate operators list", func(ctx context.Context, _ []string) error {
		operators, err := api.All(ctx, c.client, api.Operators, admin.Paging{})
		return list(c, operators, err, "No operators yet, so every change is the admin token's. Add one with `mcpgate operators add ID --role admin`.",
			"OPERATOR, ROLE, TENANT, ISSUER", func(o config.Operator) []any { return []any{o.ID, o.Role, o.Tenant, o.Issuer} })
	})
}

func (c *cli) addOperator() *cobra.Command {
	operator := config.Operator{Role: config.RoleAuditor}
	cmd := c.editing("add ID", "Add an operator, who signs in with a key", "mcpgate operators add platform --role admin\nmcpgate operators add on-call --role operator --tenant acme",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			operator.ID = args[0]
			edit, err := api.AddOperator(ctx, c.client, admin.AddOperatorInput{Operator: operator, EditOptions: options})
			return c.show(edit, err, func() {
				if c.printEdit(edit, fmt.Sprintf("Added operator %s with the role %s", operator.ID, operator.Role)); !edit.DryRun {
					c.next("Next, make them a key", "keys create %s --operator", operator.ID)
				}
			})
		})
	choiceFlag(cmd, &operator.Role, "role", "the `ROLE`, which changes configuration, or approves and runs the fleet, or reads", config.RoleAdmin, config.RoleOperator, config.RoleAuditor)
	c.nameFlag(cmd, &operator.Tenant, "tenant", "limit the role to the tenant `ID`", c.tenantIDs)
	return cmd
}
