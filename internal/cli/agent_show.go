package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
)

func (c *cli) showAgent() *cobra.Command {
	var ref admin.AgentRef
	cmd := c.remote("show [ID]", "Show all that an agent sees and what its calls would meet, or which agents could leak data",
		"mcpgate agents show\nmcpgate agents show ci\nmcpgate agents show ci --endpoint /mcp/skills/triage\nmcpgate agents show ci --resource file:///workspace/.env",
		func(ctx context.Context, args []string) error {
			if ref.ID = optional(args, 0); len(args) == 0 && ref.Endpoint+ref.Resource == "" {
				return c.showLeaks(ctx)
			} else if ref.ID == "" {
				return errors.New("ID is missing")
			}
			detail, err := api.Agent(ctx, c.client, ref)
			return c.show(detail, err, func() {
				if detail.Explanation != nil {
					c.printExplanation(detail.Explanation, "A read of "+ref.Resource+" by "+ref.ID)
				} else {
					c.printAgent(detail)
				}
			})
		})
	cmd.Flags().StringVar(&ref.Resource, "resource", "", "explain what its read of `URI` would meet")
	endpointFlag(cmd, &ref.Endpoint)
	return cmd
}

func endpointFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "endpoint", "", "judge the agent's calls on the endpoint at `PATH` (default /mcp)")
}

func (c *cli) printAgent(detail admin.AgentDetail) {
	agent, fields := detail.Agent, c.out.Table()
	fields.Field("Agent", agent.ID+when(agent.ReadOnly, " (read-only)"))
	fields.Field("Description", oneLine(agent.Description))
	fields.Field("Tenant", agent.Tenant)
	fields.Field("Owner", agent.Owner)
	fields.Field("Scopes", agent.Scopes)
	fields.Field("Skills", agent.Skills)
	fields.Field("Workflows", detail.Workflows)
	fields.Field("Active keys", agent.ActiveKeys)
	fields.Field("Endpoints", detail.Endpoints)
	fields.Flush()
	c.out.Line("")
	if !slices.Contains(detail.Endpoints, detail.Endpoint) {
		c.out.Line("It has no endpoint %s: a client that connects there gets 404.", detail.Endpoint)
		return
	}
	if len(detail.Abilities) == 0 {
		c.out.Line("It sees no tools%s.", when(detail.Endpoint != "/mcp", " on "+detail.Endpoint))
	} else {
		table := c.out.Table("TOOL", "STATE", "EFFECT", "VERDICT", "WHY")
		for _, a := range detail.Abilities {
			table.Row(a.Tool, colored(a.State), colored(a.Effect), colored(a.Verdict), a.Because)
		}
		table.Flush()
	}
	c.printOtherAbilities(detail.Others)
	c.printLeak(detail)
	for _, a := range detail.Abilities {
		for _, warning := range a.Warnings {
			c.warn("%s: %s", a.Tool, warning)
		}
	}
}

func (c *cli) printOtherAbilities(others []admin.OtherAbility) {
	if len(others) == 0 {
		return
	}
	c.out.Line("")
	table := c.out.Table("KIND", "NAME OR PREFIX", "SERVER", "VERDICT", "WHY")
	for _, a := range others {
		table.Row(a.Kind, a.Name, a.Server, colored(a.Verdict), a.Because)
	}
	table.Flush()
}
