package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin/console"
)

func (c *cli) console() *cobra.Command {
	var onlyPrint bool
	cmd := c.command("console", "Sign in to the web console, and open it", "mcpgate console\nmcpgate console --stack mcpgate-prod --print",
		c.connected(func(ctx context.Context, _ []string) error {
			link, err := console.SignInLink(ctx, c.client.HTTP, c.client.URL, c.client.Token)
			if err != nil {
				return err
			}
			c.out.Line("%s", link)
			if !onlyPrint {
				c.notes.Line("Opening this link, which signs one browser in, once.")
				c.browse(link)
			}
			return nil
		}))
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "only print the sign-in link")
	return cmd
}
