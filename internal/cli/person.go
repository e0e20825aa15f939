package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
)

const personHelp = "\nPERSON is a name that records give or gave them, or ISSUER#SUBJECT."

func (c *cli) people() *cobra.Command {
	commands := []*cobra.Command{c.showPerson(), c.suspendPerson(), c.restorePerson(), c.signOutPerson()}
	for _, cmd := range commands {
		cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + personHelp
		c.completes(cmd, c.personNames)
	}
	return group("people", "See who has called and what they can do, and suspend them", append([]*cobra.Command{c.listPeople()}, commands...)...)
}

func (c *cli) personNames(ctx context.Context) ([]string, error) {
	page, err := api.ListPeople(ctx, c.client, admin.PersonQuery{})
	return namesOf(page, err, func(p admin.Person) string { return p.Name })
}

func personState(p admin.Person) terminal.Styled {
	return colored(cmp.Or(when(p.Suspension != nil, "suspended"), "active"))
}

func (c *cli) listPeople() *cobra.Command {
	var query admin.PersonQuery
	cmd := c.remote("list", "List the people who have called or signed in", "mcpgate people list --tenant acme\nmcpgate people list --suspended", func(ctx context.Context, _ []string) error {
		people, err := api.All(ctx, c.client, api.ListPeople, query)
		empty := cmp.Or(when(query != admin.PersonQuery{}, "Nobody matches."), "Nobody has called with a token yet. Those who use a key are under `mcpgate agents list`.")
		return list(c, people, err, empty, "PERSON, STATE, TENANT, OPERATOR, LAST SEEN, ACCOUNT", func(p admin.Person) []any {
			return []any{p.Name, personState(p), p.Tenant, when(p.Operator, "yes"), cmp.Or(ago(p.LastSeen), "never"), p.ID}
		})
	})
	cmd.Flags().StringVar(&query.Name, "name", "", "only those whose name starts with `TEXT`")
	cmd.Flags().BoolVar(&query.Suspended, "suspended", false, "only those who are suspended")
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) suspendPerson() *cobra.Command {
	var in admin.SuspendInput
	cmd := c.remote("suspend PERSON", "Shut a person out, with their operator role and the agents that they own",
		"mcpgate people suspend pat@example.com --reason 'left the company'\nmcpgate people suspend 'https://login.example.com#00u1a2b3' --name pat@example.com",
		func(ctx context.Context, args []string) error {
			in.Person = args[0]
			change, err := api.SuspendPerson(ctx, c.client, in)
			err = c.show(change, err, func() {
				if p := change.Person; change.Changed {
					c.out.Line("Suspended %s (%s). Every instance refuses them within five seconds.", p.Name, p.ID)
				} else {
					c.out.Line("%s (%s) was already suspended.", p.Name, p.ID)
				}
				c.printPersonChange(change, "stopped")
			})
			if err == nil && change.Incomplete {
				return errors.New("they are suspended, but not all that they hold was ended; repeat this command")
			}
			return err
		})
	cmd.Long = "Shut a person out, with their operator role and the agents that they own.\n" +
		"It ends their grants, upstream tokens and open approvals. Repeating it ends whatever is left."
	cmd.Flags().StringVar(&in.Reason, "reason", "", "`TEXT` for other operators; the person is not told")
	cmd.Flags().StringArrayVar(&in.Names, "name", nil, "a further `NAME` by which an agent's owner or an operator's entry calls them")
	seenFlag(cmd, &in.Seen, "people show")
	return cmd
}

func (c *cli) restorePerson() *cobra.Command {
	var in admin.RestoreInput
	cmd := c.remote("restore PERSON", "Lift a suspension", "mcpgate people restore pat@example.com", func(ctx context.Context, args []string) error {
		in.Person = args[0]
		change, err := api.RestorePerson(ctx, c.client, in)
		return c.show(change, err, func() {
			if !change.Changed {
				c.out.Line("%s is not suspended. Nothing changed.", change.Person.Name)
				return
			}
			c.out.Line("Restored %s (%s). They sign their clients in and connect their accounts again.", change.Person.Name, change.Person.ID)
			c.printPersonChange(change, "restored")
		})
	})
	seenFlag(cmd, &in.Seen, "people show")
	return cmd
}

func (c *cli) signOutPerson() *cobra.Command {
	return c.remote("sign-out PERSON [GRANT]", "Sign one or all of a person's clients out", "mcpgate people sign-out pat@example.com", func(ctx context.Context, args []string) error {
		if len(args) > 1 && args[1] == "" { // An unset variable must not stand for all.
			return errors.New("GRANT is empty; leave it out to sign every client out")
		}
		change, err := api.SignOutPerson(ctx, c.client, admin.SignOutInput{PersonRef: admin.PersonRef{Person: args[0]}, Grant: optional(args, 1)})
		return c.show(change, err, func() {
			if !change.Changed {
				c.out.Line("%s has no %sclient signed in at the gateway. Nothing changed.", change.Person.Name, when(len(args) > 1, "such "))
				return
			}
			c.out.Line("Signed %s of %s out. They can sign in again.", count(len(change.Ended.Grants), "client"), change.Person.Name)
			c.printPersonChange(change, "")
		})
	})
}

// printPersonChange says what became of each thing. did is what became of their agents and roles.
func (c *cli) printPersonChange(change admin.PersonChange, did string) {
	fields, ended := c.out.Table(), change.Ended
	fields.Field("Agents "+did, change.Agents)
	fields.Field("Roles "+did, describeRoles(change.Roles))
	for _, grant := range ended.Grants {
		fields.Field("Grant ended", grant.ID+" ("+grant.Client.Name+")")
	}
	for _, one := range ended.Tokens {
		fields.Field("Token "+cmp.Or(when(one.Upstream, "revoked"), "deleted"), one.Token.Server+", of "+caller(one.Token.Tenant, one.Token.Agent, one.Token.Person))
	}
	fields.Field("Sessions ended", when(ended.Sessions > 0, fmt.Sprint(ended.Sessions)))
	fields.Field("Requests ended", ended.Requests)
	fields.Field("Approvals withdrawn", ended.Approvals)
	fields.Field("Extensions revoked", ended.Extensions)
	fields.Flush()
	c.warnOfEach(change.Warnings)
}

func describeRoles(roles []admin.PersonRole) (described []string) {
	for _, r := range roles {
		described = append(described, string(r.Role)+" of "+cmp.Or(r.Tenant, "all tenants")+when(r.Entry != "", " (entry "+r.Entry+when(r.Own, ", with its keys")+")"))
	}
	return described
}
