package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

// groupsFlag does not split at commas, which a directory's names hold.
func groupsFlag(cmd *cobra.Command, groups *[]string) {
	cmd.Flags().StringArrayVar(groups, "group", nil, "ask as someone in the group `NAME`; repeat it for several")
}

// oneGroup is a flag that refuses an empty name, which would widen the command to the whole tenant, and a second name, which would replace the first.
type oneGroup string

func (g *oneGroup) String() string { return string(*g) }
func (g *oneGroup) Type() string   { return "string" }

func (g *oneGroup) Set(name string) error {
	if name == "" || *g != "" {
		return errors.New("name one group")
	}
	*g = oneGroup(name)
	return nil
}

func (c *cli) printGroups(groups []config.Group) {
	if len(groups) == 0 {
		return
	}
	c.out.Line("")
	table := c.out.Table("GROUP", "SERVERS", "TOOLS", "WORKFLOWS")
	for _, g := range groups {
		table.Row(g.Name, g.AllowServers, g.AllowTools, g.AllowWorkflows)
	}
	table.Flush()
}

func (c *cli) tenantAccess() *cobra.Command {
	var ref admin.MemberRef
	cmd := c.remote("access ID", "Show all that someone in some of a tenant's groups sees, and why",
		"mcpgate tenants access acme\nmcpgate tenants access acme --group support --group sales",
		func(ctx context.Context, args []string) error {
			ref.Tenant = args[0]
			access, err := api.TenantAccess(ctx, c.client, ref)
			return c.show(access, err, func() { c.printMemberAccess(ref.Tenant, access) })
		})
	groupsFlag(cmd, &ref.Groups)
	c.nameFlag(cmd, &ref.Agent, "agent", "with the agent `ID` as their profile", c.agentIDs)
	endpointFlag(cmd, &ref.Endpoint)
	return cmd
}

func (c *cli) printMemberAccess(tenant string, access admin.MemberAccess) {
	if len(access.Abilities) == 0 {
		c.out.Line("They see no tools.")
	} else {
		table := c.out.Table("TOOL", "EFFECT", "VERDICT", "GRANT", "WHY")
		for _, a := range access.Abilities {
			table.Row(a.Tool, colored(a.Effect), colored(a.Verdict), a.Grant, a.Because)
		}
		table.Flush()
	}
	c.printOtherAbilities(access.Others)
	asAgent := admin.AgentDetail{Leak: access.Leak, AfterUntrusted: access.AfterUntrusted}
	asAgent.Agent.Tenant = tenant
	c.printLeak(asAgent)
	c.warnOfEach(access.Warnings)
}
