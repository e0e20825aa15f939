package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) signingKeys() *cobra.Command {
	return group("signing-keys", "Rotate the keys that sign clients' tokens and servers' assertions", c.listSigningKeys(), c.rotateSigningKey())
}

func (c *cli) listSigningKeys() *cobra.Command {
	return c.remote("list", "Say when each key was last rotated", "mcpgate signing-keys list",
		func(ctx context.Context, _ []string) error {
			keys, err := api.All(ctx, c.client, api.SigningKeys, admin.Paging{})
			return list(c, keys, err, "", "SIGNS, VERSION, ROTATED, BY, OLD KEY ENDS", func(k admin.SigningKey) []any {
				return []any{k.Use, k.Version, ago(k.Rotated), k.By, ago(k.PreviousUntil)}
			})
		})
}

func (c *cli) rotateSigningKey() *cobra.Command {
	var in admin.RotateSigningKeyInput
	cmd := c.remote("rotate USE", "Replace the key for tokens, or for assertions", "mcpgate signing-keys rotate tokens\nmcpgate signing-keys rotate assertions --now",
		func(ctx context.Context, args []string) error {
			in.Use = config.KeyUse(args[0])
			key, err := api.RotateSigningKey(ctx, c.client, in)
			return c.show(key, err, func() {
				c.out.Line("Rotated the key for %s.%s", key.Use, when(!key.SignsFrom.IsZero(), " The new one is published now, and signs from "+localTime(key.SignsFrom)+"."))
				switch {
				case !in.Now:
					c.out.Line("The old one is good until %s.", localTime(key.PreviousUntil))
				case key.Use == config.SignsTokens:
					c.out.Line("The old one ends within 5 seconds. Clients then refresh their tokens, and stay signed in.")
				default:
					c.out.Line("The old one is withdrawn within 5 seconds. A server trusts it, and may refuse calls, until it reads the keys again.")
				}
			})
		})
	cmd.ValidArgs = []string{string(config.SignsTokens), string(config.SignsAssertions)}
	cmd.Flags().BoolVar(&in.Now, "now", false, "end the old key at once, and all that it signed")
	return cmd
}
