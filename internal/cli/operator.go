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
