package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
)

func networkFlag(cmd *cobra.Command, network *config.Network) {
	choiceFlag(cmd, network, "network", "the `BOUNDARY`, where private permits localhost, private addresses and plain http", config.NetworkPublic, config.NetworkPrivate)
}

func sessionFlag(cmd *cobra.Command, session *config.SessionScope) {
	choiceFlag(cmd, session, "session", "the `OWNER` of an upstream session, where client gives each run or client its own", "", config.SessionClient, config.SessionCaller)
}

func filterFlags(cmd *cobra.Command, filters, argumentFilters *[]string) {
	cmd.Flags().StringSliceVar(filters, "filter", nil, "pass what it returns through each filter `ID`, such as secret or card, in place of those before; '' for none")
	cmd.Flags().StringSliceVar(argumentFilters, "argument-filter", nil, "pass what it is sent through each filter `ID`, in place of those before; '' for none")
}

// checkNetwork reports the commonest mistake by the flag's name. The gateway's error would name a configuration key.
func checkNetwork(address string, network config.Network) error {
	var guard egress.Guard
	if network == "" && guard.CheckURL(address, false) != nil && guard.CheckURL(address, true) == nil {
		return errors.New("that URL is local, private or plain http; if that is meant, add --network private")
	}
	return nil
}

// serverFlags are what both add and update take.
type serverFlags struct {
	config.Server
	headers, query, fixed []string
}

func (f *serverFlags) addTo(cmd *cobra.Command, methods ...config.AuthType) {
	flags := cmd.Flags()
	flags.StringVar(&f.Description, "description", "", "what the server is for, as `TEXT`")
	choiceFlag(cmd, &f.Transport, "transport", "the `TRANSPORT`", config.TransportAuto, config.TransportStreamable, config.TransportSSE)
	networkFlag(cmd, &f.Network)
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "send `'NAME: VALUE'`; write a credential as ${secret:NAME}")
	flags.StringArrayVar(&f.query, "query", nil, "send a credential in the URL's query, as `'NAME=${secret:NAME}'`")
	flags.BoolVar(&f.AllowQuery, "allow-query", false, "let the URL have a query")
	durationFlag(cmd, &f.Timeout, "timeout", "end a call after `DURATION`")
	sessionFlag(cmd, &f.Session)
	revisions := []config.Revision{""}
	for _, revision := range wire.Revisions {
		revisions = append(revisions, config.Revision(revision))
	}
	choiceFlag(cmd, &f.Revision, "revision", "speak only this `REVISION` of MCP to the server", revisions...)
	choiceFlag(cmd, &f.CheckArguments, "check-arguments", "the `CHECK`, where lenient corrects spellings such as \"5\" for 5", "", config.CheckStrict, config.CheckLenient)
	flags.BoolVar(&f.AllowInstructions, "allow-instructions", false, "serve the server's instructions, pinned like a description")
	flags.BoolVar(&f.CallerAssertion, "caller-assertion", false, "tell the server who is calling, in a signed header")
	flags.BoolVar(&f.Untrusted, "untrusted", false, "declare that what the server returns can hold an outsider's text")
	filterFlags(cmd, &f.Filters, &f.ArgumentFilters)
	f.addRESTTo(cmd)
	choiceFlag(cmd, &f.Auth.Type, "auth", "sign in by `METHOD`", append(methods, config.AuthAuthorizationCode, config.AuthClientCredentials, config.AuthSigV4)...)
	flags.StringVar(&f.Auth.ClientID, "client-id", "", "the OAuth client's `ID`")
	flags.StringVar(&f.Auth.ClientSecret, "client-secret", "", "the OAuth client's secret, as a `REFERENCE` such as '${secret:NAME}'")
	flags.StringSliceVar(&f.Auth.Scopes, "scope", nil, "ask for the OAuth `SCOPE`")
	flags.BoolVar(&f.Auth.PerUser, "per-user", false, "have each caller connect their own account")
	flags.StringVar(&f.Auth.Issuer, "issuer", "", "accept only the authorization server `URL`")
	flags.StringToStringVar(&f.Auth.AuthorizeParams, "authorize-param", nil, "add `NAME=VALUE` to the request for authorization")
	flags.StringVar(&f.Auth.AuthorizeURL, "authorize-url", "", "the `URL` of the authorization endpoint, for a server that publishes no metadata")
	flags.StringVar(&f.Auth.TokenURL, "token-url", "", "the `URL` of the token endpoint, for a server that publishes no metadata")
	flags.BoolVar(&f.Auth.OmitResource, "omit-resource", false, "send no resource parameter to the authorization server")
	flags.BoolVar(&f.Auth.AssumePKCE, "assume-pkce", false, "use PKCE where the authorization server does not state it")
	flags.StringVar(&f.Auth.Service, "sigv4-service", "", "sign for the AWS `SERVICE`")
	flags.StringVar(&f.Auth.Region, "sigv4-region", "", "sign for the AWS `REGION`")
}

// parse fills in Headers, Query and Fixed, for the server that entry is or becomes. Its errors quote no value, which may be a credential.
func (f *serverFlags) parse(entry *config.Server) (err error) {
	if f.Fixed, err = parseFixed(f.fixed); err != nil {
		return err
	}
	f.Query = map[string]string{}
	for i, pair := range f.query {
		name, value, _ := strings.Cut(pair, "=")
		if _, twice := f.Query[name]; twice || !strings.Contains(value, "${") {
			return fmt.Errorf("--query number %d is not 'NAME=${secret:NAME}' in single quotes, or repeats a name", i+1)
		}
		f.Query[name] = value
	}
	f.Headers, err = parseHeadersOf(entry, f.headers)
	return err
}

// checkQuery is to --allow-query as checkNetwork is to --network.
func checkQuery(address string, allowed bool) error {
	if rest, _ := config.CutCredentials(address); !allowed && strings.Contains(rest, "?") {
		return errors.New("that URL has a query, which would be shown and recorded; if it holds no credential, add --allow-query, and otherwise give the credential with --query")
	}
	return nil
}

func (c *cli) addServer() *cobra.Command {
	server := serverFlags{Server: config.Server{Session: config.SessionClient}}
	var cmd *cobra.Command
	cmd = c.editing("add ID URL", "Add a server, disabled, without connecting to it", `mcpgate servers add notes http://127.0.0.1:9000/mcp --network private
mcpgate servers add github https://mcp.example.com/mcp --header 'Authorization: Bearer ${secret:github}'
mcpgate servers add tracker https://mcp.example.com/mcp --auth authorization-code
mcpgate servers add shop https://api.example.com/v1 --openapi shop.yaml --include-tag orders --fixed store=north`,
		func(ctx context.Context, args []string, options admin.EditOptions) (err error) {
			server.ID, server.URL = args[0], optional(args, 1)
			if cmd.Flags().Changed("openapi") && !server.IsREST() { // An unset variable must not make it an MCP server.
				return errors.New("--openapi is empty; give the document's URL or file")
			}
			if server.IsREST() && server.URL == "" {
				return askForBaseURL(ctx, server.Server)
			}
			if server.IsREST() && !cmd.Flags().Changed("session") {
				server.Session = ""
			}
			if err := cmp.Or(server.parse(&server.Server), checkNetwork(server.URL, server.Network), checkQuery(server.URL, server.AllowQuery),
				checkDocumentNetwork(server.OpenAPI, server.Network)); err != nil {
				return err
			}
			if server.OpenAPIDigest, err = c.storeOpenAPIOf(ctx, &server.Server, options.DryRun); err != nil {
				return err
			}
			edit, err := api.AddServers(ctx, c.client, admin.AddServersInput{Servers: []config.Server{server.Server}, EditOptions: options})
			return c.edited(ctx, edit, err, fmt.Sprintf("Added server %s, disabled and with no tool allowed", server.ID), server.ID)
		})
	server.addTo(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && server.IsREST() { // The command then says which URL the document names.
			return nil
		}
		return checkArguments(cmd, args)
	}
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
	return c.editingByID("remove ID", "Remove a server with its grants, pins, tokens and pasted secrets", "mcpgate servers remove github --dry-run\nmcpgate servers remove github", api.RemoveServer, "Removed server")
}
