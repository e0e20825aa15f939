package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

const authNone config.AuthType = "none"

var authFlags = []string{
	"auth", "client-id", "client-secret", "scope", "per-user", "issuer", "authorize-url", "token-url", "authorize-param", "omit-resource", "assume-pkce",
	"sigv4-service", "sigv4-region",
}

func (c *cli) updateServer() *cobra.Command {
	var in admin.UpdateServerInput
	var given serverFlags
	var cmd *cobra.Command
	cmd = c.editing("update ID", "Change where a server is, and how the gateway signs in and speaks to it", `mcpgate servers update github --url https://mcp.example.com/v2/mcp
mcpgate servers update github --header 'Authorization: Bearer ${secret:github}'
mcpgate servers update github --auth authorization-code
mcpgate servers update browser --session client --revision ''
mcpgate servers update github --auth none --remove-header X-Team
mcpgate servers update shop --openapi shop.yaml --fixed per_page=50 --remove-fixed store`,
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.ID, in.EditOptions = args[0], options
			if err := c.completeUpdate(ctx, &in, &given, cmd); err != nil {
				return err
			}
			edit, err := api.UpdateServer(ctx, c.client, in)
			return c.edited(ctx, edit, err, "Updated server "+in.ID, in.ID)
		})
	cmd.Long = `Change what "servers add" takes. What is not named stays as it is.

An empty --description, --session, --revision, --check-arguments, --openapi, --health-check, OAuth or SigV4 flag undoes that setting.
So do --timeout 0, --allow-instructions=false, --caller-assertion=false and --untrusted=false.
--filter, --argument-filter, --include-tag, --include-path and --reply-header replace all that it has.
--fixed sets the values that it names, and the others stay.
--authorize-param replaces all such parameters, and one with no value is left out.
--auth none also removes an Authorization header.`
	flags := cmd.Flags()
	flags.StringVar(&in.URL, "url", "", "the new `URL`")
	given.addTo(cmd, authNone)
	flags.StringArrayVar(&in.RemoveHeaders, "remove-header", nil, "stop sending the header `NAME`")
	flags.StringArrayVar(&in.RemoveQuery, "remove-query", nil, "stop sending the credential in the query parameter `NAME`")
	removeFixedFlag(cmd, &in.RemoveFixed)
	confirmFlag(cmd, &in.Confirm)
	cmd.MarkFlagsOneRequired(slices.Concat([]string{
		"url", "description", "transport", "network", "header", "query", "allow-query", "timeout", "remove-header", "remove-query",
		"session", "revision", "check-arguments", "allow-instructions", "caller-assertion", "untrusted", "filter", "argument-filter", "remove-fixed",
	}, restServerFlags, authFlags)...)
	return cmd
}

func (f *serverFlags) copyTo(in *admin.UpdateServerInput, cmd *cobra.Command) {
	in.Description, in.Transport, in.Network, in.Timeout = f.Description, f.Transport, f.Network, f.Timeout
	in.Session, in.Revision, in.CheckArguments = f.Session, f.Revision, f.CheckArguments
	in.Headers, in.Query = f.Headers, f.Query
	in.AllowQuery, in.AllowInstructions = ifGiven(cmd, "allow-query", f.AllowQuery), ifGiven(cmd, "allow-instructions", f.AllowInstructions)
	in.Untrusted, in.Filters, in.ArgumentFilters = ifGiven(cmd, "untrusted", f.Untrusted), ifGiven(cmd, "filter", f.Filters), ifGiven(cmd, "argument-filter", f.ArgumentFilters)
	in.CallerAssertion = ifGiven(cmd, "caller-assertion", f.CallerAssertion)
	f.copyRESTTo(&in.RESTUpdate, cmd)
	clearIf := func(flag string, empty bool) {
		if cmd.Flags().Changed(flag) && empty {
			in.Clear = append(in.Clear, strings.ReplaceAll(flag, "-", "_"))
		}
	}
	clearIf("description", f.Description == "")
	clearIf("timeout", f.Timeout == 0)
	clearIf("session", f.Session == "")
	clearIf("revision", f.Revision == "")
	clearIf("check-arguments", f.CheckArguments == "")
	clearIf("openapi", f.OpenAPI == "")
	clearIf("health-check", f.HealthCheck == "")
}

// completeUpdate fills in the flags, with what depends on the server's present entry.
func (c *cli) completeUpdate(ctx context.Context, in *admin.UpdateServerInput, given *serverFlags, cmd *cobra.Command) error {
	changesAuth := slices.ContainsFunc(authFlags, cmd.Flags().Changed)
	var detail admin.ServerDetail
	var err error
	if changesAuth || in.URL != "" || given.IsREST() || given.headers != nil {
		if detail, err = api.Server(ctx, c.client, admin.Ref{ID: in.ID}); err != nil {
			return err
		}
	}
	entry := cmp.Or(detail.Entry, &config.Server{})
	if err := given.parse(&config.Server{OpenAPI: cmp.Or(given.OpenAPI, entry.OpenAPI)}); err != nil {
		return err
	}
	if given.copyTo(in, cmd); detail.Entry == nil { // The update itself tells a limited role why not.
		return nil
	}
	network := cmp.Or(in.Network, config.Network(when(entry.Network.Private(), string(entry.Network))))
	if err := cmp.Or(checkNetwork(in.URL, network), checkQuery(in.URL, *cmp.Or(in.AllowQuery, &entry.AllowQuery)), checkDocumentNetwork(in.OpenAPI, network)); err != nil {
		return err
	}
	if changesAuth {
		in.IfVersion = cmp.Or(in.IfVersion, &detail.Version) // The new block is made from this version's.
		if err := completeAuth(in, entry, given.Auth, cmd.Flags()); err != nil {
			return err
		}
	}
	return c.completeOpenAPIUpdate(ctx, in, *entry)
}

func completeAuth(in *admin.UpdateServerInput, entry *config.Server, auth config.Auth, flags *pflag.FlagSet) error {
	switch auth.Type {
	case authNone:
		if slices.ContainsFunc(authFlags[1:], flags.Changed) {
			return errors.New("--auth none takes no OAuth or SigV4 flag")
		}
		in.Clear = append(in.Clear, "auth")
		if name, ok := entry.HeaderNamed("Authorization"); ok {
			in.RemoveHeaders = append(in.RemoveHeaders, name)
		}
	case "", entry.Auth.Type:
		if entry.Auth.Type == "" {
			return errors.New("the server does not sign in by OAuth or SigV4; say how it should, with --auth")
		}
		in.Auth = mergeAuth(entry.Auth, auth, flags)
	default:
		in.Auth = auth
	}
	return nil
}

// mergeAuth changes only what a flag names, so that the keys which only a file can set stay.
func mergeAuth(auth, given config.Auth, flags *pflag.FlagSet) config.Auth {
	flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "client-id":
			auth.ClientID = given.ClientID
		case "client-secret":
			if auth.ClientSecret = given.ClientSecret; given.ClientSecret != "" {
				auth.PrivateKey = ""
			}
		case "scope":
			auth.Scopes = given.Scopes
		case "per-user":
			auth.PerUser = given.PerUser
		case "issuer":
			auth.Issuer = given.Issuer
		case "authorize-param":
			auth.AuthorizeParams = maps.Clone(given.AuthorizeParams)
			maps.DeleteFunc(auth.AuthorizeParams, func(_, value string) bool { return value == "" })
		case "authorize-url":
			auth.AuthorizeURL = given.AuthorizeURL
		case "token-url":
			auth.TokenURL = given.TokenURL
		case "omit-resource":
			auth.OmitResource = given.OmitResource
		case "assume-pkce":
			auth.AssumePKCE = given.AssumePKCE
		case "sigv4-service":
			auth.Service = given.Service
		case "sigv4-region":
			auth.Region = given.Region
		}
	})
	return auth
}
