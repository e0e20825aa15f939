package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) trafficSwitch() *cobra.Command {
	position := func(name, short, example, did string) *cobra.Command {
		in := admin.SwitchInput{Off: new(name == "off")}
		cmd := c.remote(name, short, example, func(ctx context.Context, _ []string) error {
			state, err := api.SetSwitch(ctx, c.client, in)
			return c.show(state, err, func() {
				if c.out.Line("%s", did); state.Off {
					c.next("To restore it", "switch on")
				}
			})
		})
		cmd.Flags().StringVar(&in.Reason, "reason", "", "the `TEXT` to record")
		return cmd
	}
	return group("switch", "Turn all MCP traffic off, or on again",
		position("off", "Refuse all MCP traffic; the admin API and the console stay up", `mcpgate switch off --reason "leaked key"`, "All MCP traffic is off, on every instance within 5 seconds."),
		position("on", "Serve MCP traffic again", "mcpgate switch on", "MCP traffic is on."))
}

func (c *cli) warnIfOff(s config.Switch) {
	if s.Off {
		c.warn("all MCP traffic was turned off at %s%s; `mcpgate switch on` restores it", byWhom(s.Time, s.By), when(s.Reason != "", " ("+s.Reason+")"))
	}
}
