package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/credential"
)

func (c *cli) showPerson() *cobra.Command {
	return c.remote("show PERSON", "Show what a person can do and why, and their calls, clients and accounts", "mcpgate people show pat@example.com", func(ctx context.Context, args []string) error {
		detail, err := api.Person(ctx, c.client, admin.PersonRef{Person: args[0]})
		return c.show(detail, err, func() { c.printPerson(detail) })
	})
}

func (c *cli) printPerson(d admin.PersonDetail) {
	fields, placed := c.out.Table(), d.Placement
	fields.Field("Person", d.Name)
	fields.Field("Earlier names", d.EarlierNames)
	fields.Field("Account", d.ID)
	fields.Field("Version", d.Version)
	fields.Field("State", personState(d.Person))
	if s := d.Suspension; s != nil {
		fields.Field("Suspended", byWhom(s.Time, s.By))
		fields.Field("Reason", s.Reason)
	}
	fields.Field("First seen", localTime(d.FirstSeen))
	fields.Field("Last seen", cmp.Or(localTime(d.LastSeen), "never"))
	fields.Field("Tenant", cmp.Or(placed.Tenant, "none"))
	fields.Field("Profile", placed.Profile)
	fields.Field("Because", placed.Because)
	fields.Field("Groups", commas(placed.Groups)+when(placed.MoreGroups > 0, fmt.Sprintf(" and %d more", placed.MoreGroups)))
	fields.Field("Scopes", placed.Scopes)
	fields.Field("Operator", describeRoles(d.Roles))
	fields.Field("Owns agents", d.Agents)
	fields.Flush()

	if placed.Tenant != "" && len(d.Abilities) == 0 {
		c.out.Line("\nThey see no tools.")
	}
	printSection(c, "Tools", d.Abilities, "TOOL, EFFECT, VERDICT, WHY", func(a admin.Ability) []any {
		return []any{a.Tool, colored(a.Effect), colored(a.Verdict), a.Grant + when(a.Grant != "" && a.Because != "", "; ") + a.Because}
	})
	printSection(c, "Workflows, prompts and resources", d.Others, "KIND, NAME OR PREFIX, SERVER, VERDICT, WHY", func(a admin.OtherAbility) []any {
		return []any{a.Kind, a.Name, a.Server, colored(a.Verdict), a.Because}
	})
	printSection(c, "Clients", d.Grants, "GRANT, CLIENT, STATE, SIGNED IN, REFRESHED, DETAIL", func(g identity.Grant) []any {
		return []any{g.ID, g.Client.Name, colored(cmp.Or(when(g.Ended != "", "ended"), when(g.Blocked != "", "blocked"), "active")), ago(g.Created), ago(g.Refreshed), cmp.Or(g.Ended, g.Blocked, g.Client.Redirect)}
	})
	printSection(c, "Connected accounts", d.Accounts, "SERVER, CALLER, CONNECTED, PROBLEM", func(t credential.Token) []any {
		return []any{t.Server, caller(t.Tenant, t.Agent, ""), ago(t.Connected), t.Problem}
	})
	printSection(c, "Recent calls", d.Calls, recordHeadings, recordRow)
	if d.MoreCalls {
		c.next("To list all of their calls", "audit list --person %s", quote(d.ID))
	}
}

// printSection prints items as a table under a heading, if there are any.
func printSection[T any](c *cli, heading string, items []T, headings string, row func(T) []any) {
	if len(items) == 0 {
		return
	}
	c.out.Heading(heading)
	table := c.out.Table(strings.Split(headings, ", ")...).Prose()
	for _, item := range items {
		table.Row(row(item)...)
	}
	table.Flush()
}
