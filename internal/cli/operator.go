package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) operators() *cobra.Command {
	return group("operators", "Name the people who run the gateway", c.listOperators(), c.addOperator(),
		c.completes(c.updateOperator(), c.operatorIDs), c.completes(c.removeOperator(), c.operatorIDs))
}

func (c *cli) listOperators() *cobra.Command {
	return c.remote("list", "List the operators", "mcpgate operators list", func(ctx context.Context, _ []string) error {
		operators, err := api.All(ctx, c.client, api.Operators, admin.Paging{})
		return list(c, operators, err, "No operators yet, so every change is the admin token's. Add one with `mcpgate operators add ID --role admin`.",
			"OPERATOR, ROLE, TENANT, ISSUER, SLACK", func(o config.Operator) []any {
				return []any{o.ID, o.Role, o.Tenant, o.Issuer, when(o.Slack.User != "", o.Slack.User+" in "+o.Slack.Workspace)}
			})
	})
}

func (c *cli) addOperator() *cobra.Command {
	operator := config.Operator{Role: config.RoleAuditor}
	cmd := c.editing("add ID", "Add an operator, who signs in with a key or at an issuer", `mcpgate operators add platform --role admin
mcpgate operators add on-call --role operator --tenant acme
mcpgate operators add security --issuer https://login.example.com --claim groups --value security`,
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			operator.ID = args[0]
			edit, err := api.AddOperator(ctx, c.client, admin.AddOperatorInput{Operator: operator, EditOptions: options})
			return c.show(edit, err, func() {
				if c.printEdit(edit, fmt.Sprintf("Added operator %s with the role %s", operator.ID, operator.Role)); !edit.DryRun && operator.Issuer == "" {
					c.next("Next, make them a key", "keys create %s --operator", operator.ID)
				}
			})
		})
	return c.operatorFlags(cmd, &operator)
}

func (c *cli) updateOperator() (cmd *cobra.Command) {
	var operator config.Operator
	cmd = c.editing("update ID", "Correct an operator; what you leave out stays", "mcpgate operators update on-call --role auditor\nmcpgate operators update on-call --tenant ''    # every tenant",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.UpdateOperator(ctx, c.client, admin.UpdateOperatorInput{
				ID: args[0], Role: ifGiven(cmd, "role", operator.Role), Tenant: ifGiven(cmd, "tenant", operator.Tenant), Issuer: ifGiven(cmd, "issuer", operator.Issuer),
				Claim: ifGiven(cmd, "claim", operator.Claim), Value: ifGiven(cmd, "value", operator.Value), EditOptions: options,
			})
			return c.showEdit(edit, err, "Updated operator "+args[0])
		})
	cmd.Long = "Correct an operator. What you leave out stays.\nA change of anything but the role makes it a new operator, whose keys end."
	return c.operatorFlags(cmd, &operator)
}

func (c *cli) removeOperator() *cobra.Command {
	return c.editingByID("remove ID", "Remove an operator, and end their keys and sessions", "mcpgate operators remove on-call", api.RemoveOperator, "Removed operator")
}

func (c *cli) operatorFlags(cmd *cobra.Command, operator *config.Operator) *cobra.Command {
	cmd.Flags().StringVar(&operator.Issuer, "issuer", "", "the `URL` of the configured issuer at which they sign in")
	cmd.Flags().StringVar(&operator.Claim, "claim", "", "the `NAME` of the claim that identifies them, if it is not sub")
	cmd.Flags().StringVar(&operator.Value, "value", "", "the `TEXT` that the claim is, or contains")
	choiceFlag(cmd, &operator.Role, "role", "the `ROLE`, which changes configuration, or approves and runs the fleet, or reads", config.RoleAdmin, config.RoleOperator, config.RoleAuditor)
	c.nameFlag(cmd, &operator.Tenant, "tenant", "limit the role to the tenant `ID`", c.tenantIDs)
	return cmd
}

func (c *cli) whoami() *cobra.Command {
	return c.remote("whoami", "Show which gateway is meant, and who you are to it", "mcpgate whoami --stack mcpgate-prod",
		func(ctx context.Context, _ []string) error {
			me, err := api.WhoAmI(ctx, c.client)
			return c.show(me, err, func() {
				fields := c.out.Table()
				fields.Field("Operator", me.Name)
				fields.Field("Role", me.Role)
				fields.Field("Tenant", me.Tenant)
				fields.Field("Issuer", me.Issuer)
				fields.Field("Admin API", c.client.URL)
				fields.Field("Gateway", me.GatewayURL)
				fields.Field("Version", me.Version)
				fields.Flush()
			})
		})
}
