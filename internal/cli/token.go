package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/upstream/credential"
)

func (c *cli) tokens() *cobra.Command {
	return group("tokens", "List and revoke the OAuth tokens held for servers",
		c.completes(c.listTokens(), c.serverIDs), c.completes(c.revokeToken(), c.serverIDs))
}

func (c *cli) listTokens() *cobra.Command {
	return c.remote("list [SERVER]", "List the stored tokens, without their values", "mcpgate servers tokens list tracker",
		func(ctx context.Context, args []string) error {
			tokens, err := api.All(ctx, c.client, api.Tokens, admin.ServerQuery{Server: optional(args, 0)})
			return list(c, tokens, err, "No tokens are stored.", "SERVER, TOKEN, TENANT, OWNER, SCOPES, EXPIRES, PROBLEM", func(t credential.Token) []any {
				return []any{t.Server, t.ID, t.Tenant, cmp.Or(t.Person, t.Agent), t.Scopes, cmp.Or(when(t.Renewable, "renews"), ago(t.Expires)), t.Problem}
			})
		})
}

func (c *cli) revokeToken() *cobra.Command {
	var yes bool
	cmd := c.remote("revoke SERVER TOKEN", "Forget a token, and ask its authorization server to revoke it", "mcpgate servers tokens revoke tracker "+credential.SharedID,
		func(ctx context.Context, args []string) error {
			ref := admin.TokenRef{Server: args[0], Token: args[1]}
			if err := c.warnOfRevocation(ctx, ref, yes); err != nil {
				return err
			}
			revocation, err := api.RevokeToken(ctx, c.client, ref)
			return c.show(revocation, err, func() {
				if c.out.Line("Revoked token %s of %s.", args[1], args[0]); !revocation.Upstream {
					c.warn("the gateway has forgotten it, but its authorization server did not revoke it: %s", revocation.Problem)
				}
			})
		})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "revoke an operator's login without asking")
	return cmd
}

// warnOfRevocation says what others lose with a token, and at a terminal asks. A script goes on.
func (c *cli) warnOfRevocation(ctx context.Context, ref admin.TokenRef, yes bool) error {
	if ref.Token != credential.SharedID {
		return nil
	}
	tokens, err := api.All(ctx, c.client, api.Tokens, admin.ServerQuery{Server: ref.Server})
	at := slices.IndexFunc(tokens, func(t credential.Token) bool { return t.ID == ref.Token && t.Warning != "" })
	if err != nil || at < 0 {
		return err
	}
	if c.warn("%s", tokens[at].Warning); yes || !interactive() {
		return nil
	}
	return c.confirm(ctx, "Revoke it?", "repeat the command with --yes")
}
