package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit/event"
)

func (c *cli) events() *cobra.Command {
	var query admin.EventQuery
	cmd := c.remote("events", "List what changed in the fleet, newest first", "mcpgate events --server github --since 2h",
		func(ctx context.Context, _ []string) error {
			page, err := api.Events(ctx, c.client, query)
			return list(c, page.Items, err, "No events.", "TIME, TYPE, SERVER, SUMMARY", func(e event.Event) []any {
				return []any{localTime(e.Time), e.Type, e.Server, e.Summary}
			})
		})
	c.nameFlag(cmd, &query.Server, "server", "only those of the server `ID`", c.serverIDs)
	cmd.Flags().StringVar(&query.Type, "type", "", "only those of `TYPE`")
	timeFlag(cmd, &query.Since, "since", "from `TIME` on", false)
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 50, fmt.Sprintf("show at most `N`, up to %d", admin.MaxLimit))
	return cmd
}
