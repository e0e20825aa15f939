package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) agents() *cobra.Command {
	return group("agents", "Add callers, and see what each can do", c.listAgents(), c.addAgent(),
		c.completes(c.showAgent(), c.agentIDs), c.completes(c.updateAgent(), c.agentIDs), c.completes(c.removeAgent(), c.agentIDs))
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
	return c.agentFlags(cmd, &agent)
}

func (c *cli) updateAgent() (cmd *cobra.Command) {
	var agent config.Agent
	cmd = c.editing("update ID", "Correct an agent; what you leave out stays", "mcpgate agents update ci --scope repo:read --read-only=false\nmcpgate agents update ci --scope ''    # no scopes",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.UpdateAgent(ctx, c.client, admin.UpdateAgentInput{
				ID: args[0], Tenant: ifGiven(cmd, "tenant", agent.Tenant), Description: ifGiven(cmd, "description", agent.Description),
				Owner: ifGiven(cmd, "owner", agent.Owner), Scopes: ifGiven(cmd, "scope", agent.Scopes), ReadOnly: ifGiven(cmd, "read-only", agent.ReadOnly),
				AllowWorkflows: ifGiven(cmd, "workflow", agent.AllowWorkflows), MarkScope: ifGiven(cmd, "mark-scope", agent.MarkScope), EditOptions: options,
			})
			return c.showEdit(edit, err, "Updated agent "+args[0])
		})
	cmd.Long = "Correct an agent. What you leave out stays, and --scope and --workflow replace all that it has.\nIn another tenant it is a new agent: its keys, approvals and runs end."
	return c.agentFlags(cmd, &agent)
}

func (c *cli) agentFlags(cmd *cobra.Command, agent *config.Agent) *cobra.Command {
	c.nameFlag(cmd, &agent.Tenant, "tenant", "the `ID` of its tenant", c.tenantIDs)
	flags := cmd.Flags()
	flags.StringSliceVar(&agent.Scopes, "scope", nil, "give it `SCOPE`")
	workflowFlag(cmd, &agent.AllowWorkflows)
	flags.BoolVar(&agent.ReadOnly, "read-only", false, "let it use only the tools that are declared read-only")
	choiceFlag(cmd, &agent.MarkScope, "mark-scope", "the `SCOPE` of its marks, where run is only for runs that share no memory", "", config.MarkCaller, config.MarkRun)
	flags.StringVar(&agent.Owner, "owner", "", "the `PERSON` who answers for it, and so cannot approve its calls")
	flags.StringVar(&agent.Description, "description", "", "what it is for, as `TEXT`")
	return cmd
}

func (c *cli) removeAgent() *cobra.Command {
	return c.editingByID("remove ID", "Remove an agent, and revoke its keys", "mcpgate agents remove ci", api.RemoveAgent, "Removed agent")
}

func workflowFlag(cmd *cobra.Command, ids *[]string) {
	cmd.Flags().StringSliceVar(ids, "workflow", nil, "grant the workflow `ID` without the tools of its steps")
}
