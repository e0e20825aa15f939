package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
)

func addressFlags(cmd *cobra.Command, description *string, transport *config.Transport, network *config.Network) {
	cmd.Flags().StringVar(description, "description", "", "what the server is for, as `TEXT`")
	choiceFlag(cmd, transport, "transport", "the `TRANSPORT`", config.TransportAuto, config.TransportStreamable, config.TransportSSE)
	networkFlag(cmd, network)
}

func networkFlag(cmd *cobra.Command, network *config.Network) {
	choiceFlag(cmd, network, "network", "the `BOUNDARY`, where private permits localhost, private addresses and plain http", config.NetworkPublic, config.NetworkPrivate)
}

// checkNetwork reports the commonest mistake by the flag's name. The gateway's error would name a configuration key.
func checkNetwork(address string, network config.Network) error {
	var guard egress.Guard
	if network == "" && guard.CheckURL(address, false) != nil && guard.CheckURL(address, true) == nil {
		return errors.New("that URL is local, private or plain http; if that is meant, add --network private")
	}
	return nil
}

func (c *cli) addServer() *cobra.Command {
	var server config.Server
	var headers []string
	cmd := c.editing("add ID URL", "Add a server, disabled, without connecting to it", `mcpgate servers add notes http://127.0.0.1:9000/mcp --network private
mcpgate servers add github https://mcp.example.com/mcp --header 'Authorization: Bearer ${secret:github}'
mcpgate servers add tracker https://mcp.example.com/mcp --auth authorization-code`,
		func(ctx context.Context, args []string, options admin.EditOptions) (err error) {
			server.ID, server.URL = args[0], args[1]
			if server.Headers, err = parseHeaders(headers); err != nil {
				return err
			}
			if err := checkNetwork(server.URL, server.Network); err != nil {
				return err
			}
			edit, err := api.AddServers(ctx, c.client, admin.AddServersInput{Servers: []config.Server{server}, EditOptions: options})
			return c.edited(ctx, edit, err, fmt.Sprintf("Added server %s, disabled and with no tool allowed", server.ID), server.ID)
		})
	addressFlags(cmd, &server.Description, &server.Transport, &server.Network)
	flags := cmd.Flags()
	flags.StringArrayVarP(&headers, "header", "H", nil, "send `'NAME: VALUE'`; write a credential as ${secret:NAME}")
	flags.BoolVar(&server.AllowQuery, "allow-query", false, "let the URL have a query")
	durationFlag(cmd, &server.Timeout, "timeout", "end a call after `DURATION`")
	choiceFlag(cmd, &server.Auth.Type, "auth", "sign in by `METHOD`", config.AuthAuthorizationCode, config.AuthClientCredentials, config.AuthSigV4)
	flags.StringVar(&server.Auth.ClientID, "client-id", "", "the OAuth client's `ID`")
	flags.StringVar(&server.Auth.ClientSecret, "client-secret", "", "the OAuth client's secret, as a `REFERENCE` such as '${secret:NAME}'")
	flags.StringSliceVar(&server.Auth.Scopes, "scope", nil, "ask for the OAuth `SCOPE`")
	flags.BoolVar(&server.Auth.PerUser, "per-user", false, "have each caller connect their own account")
	flags.StringVar(&server.Auth.Service, "sigv4-service", "", "sign for the AWS `SERVICE`")
	flags.StringVar(&server.Auth.Region, "sigv4-region", "", "sign for the AWS `REGION`")
	return cmd
}

func (c *cli) updateServer() *cobra.Command {
	var in admin.UpdateServerInput
	cmd := c.editing("update ID", "Change where a server is", "mcpgate servers update github --url https://mcp.example.com/v2/mcp",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.ID, in.EditOptions = args[0], options
			edit, err := api.UpdateServer(ctx, c.client, in)
			return c.edited(ctx, edit, err, "Updated server "+in.ID, in.ID)
		})
	cmd.Flags().StringVar(&in.URL, "url", "", "the new `URL`")
	addressFlags(cmd, &in.Description, &in.Transport, &in.Network)
	confirmFlag(cmd, &in.Confirm)
	cmd.MarkFlagsOneRequired("url", "description", "transport", "network")
	return cmd
}

func (c *cli) enableServer() *cobra.Command {
	return c.editing("enable ID", "Let a server's allowlisted tools be used", "mcpgate servers enable github",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.EnableServer(ctx, c.client, admin.EditRef{ID: args[0], EditOptions: options})
			return c.edited(ctx, edit, err, "Enabled server "+args[0], args[0])
		})
}

func (c *cli) disableServer() *cobra.Command {
	return c.editingByID("disable ID", "Stop a server and end its sessions; its allowlist and pins stay", "mcpgate servers disable github", api.DisableServer, "Disabled server")
}

func (c *cli) removeServer() *cobra.Command {
	return c.editingByID("remove ID", "Remove a server with its grants, pins and tokens", "mcpgate servers remove github --dry-run\nmcpgate servers remove github", api.RemoveServer, "Removed server")
}
