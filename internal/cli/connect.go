package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/setup"
)

const keyPlaceholder = "YOUR_KEY"

func (c *cli) connect() *cobra.Command {
	var agent, server, skill string
	var oauth, broker bool
	var registered setup.OAuthClient
	cmd := c.remote("connect CLIENT", "Print the set-up for "+commas(setup.Clients), `mcpgate connect claude-code --agent assistant
mcpgate connect cursor --server github
mcpgate connect vscode --oauth
mcpgate connect codex --client-id mcpgate-cli --callback-port 8765`,
		func(ctx context.Context, args []string) error {
			client, err := findClient(args[0])
			if err != nil {
				return err
			}
			if registered != (setup.OAuthClient{}) && !slices.Contains(setup.CommandLineClients, client) {
				return fmt.Errorf("only the set-ups for %s take --client-id and --callback-port; use --oauth, and give them in %s itself", commas(setup.CommandLineClients), client)
			}
			if oauth = oauth || client == "claude.ai" || registered != (setup.OAuthClient{}); oauth && agent != "" {
				return errors.New("with OAuth, which is all that claude.ai has, people sign in and no key is used; leave --agent out")
			}
			url, err := c.endpoint(ctx)
			if err != nil {
				return err
			}
			if server != "" {
				if _, err := api.ServerState(ctx, c.client, admin.Ref{ID: server}); err != nil {
					return err
				}
			}
			path := cmp.Or(when(broker, "/broker"), when(server != "", "/servers/"+server), when(skill != "", "/skills/"+skill))
			url += path
			key := admin.NewKey{Secret: when(!oauth, keyPlaceholder)}
			if agent != "" {
				if detail, err := api.Agent(ctx, c.client, admin.AgentRef{ID: agent}); err == nil && !slices.Contains(detail.Endpoints, "/mcp"+path) {
					c.warn("agent %s has nothing at /mcp%s yet, so it will get a 404 there; see `mcpgate agents show %[1]s`", agent, path)
				}
				if key, err = api.CreateKey(ctx, c.client, admin.CreateKeyInput{Agent: agent, Note: client}); err != nil {
					return err
				}
			}
			s := setup.New(client, url, key.Secret, registered)
			return c.show(s, nil, func() { c.printSetup(s, key.Key) })
		})
	cmd.ValidArgsFunction = cobra.FixedCompletions(setup.Clients, cobra.ShellCompDirectiveNoFileComp)
	c.nameFlag(cmd, &agent, "agent", "make a new key for the agent `ID`, and put it in", c.agentIDs)
	cmd.Flags().BoolVar(&oauth, "oauth", false, "use no key: people sign in with one of the gateway's issuers")
	cmd.Flags().StringVar(&registered.ID, "client-id", "", "sign in as the OAuth client `ID`, for an issuer that does not register clients itself")
	cmd.Flags().Uint16Var(&registered.Port, "callback-port", 0, "sign in with a redirect to this `PORT`, for an issuer that matches it exactly")
	cmd.Flags().BoolVar(&broker, "broker", false, "use the endpoint with three tools that search, describe and call the rest")
	c.nameFlag(cmd, &server, "server", "use the endpoint of the server `ID` alone", c.serverIDs)
	cmd.Flags().StringVar(&skill, "skill", "", "use the endpoint of the skill `ID` alone")
	cmd.MarkFlagsMutuallyExclusive("broker", "server", "skill")
	return cmd
}

// findClient ignores case and punctuation, so that "VS Code", claude-ai and "Gemini CLI" are found.
func findClient(name string) (string, error) {
	bare := strings.NewReplacer("-", "", "_", "", ".", "", " ", "").Replace
	at := slices.IndexFunc(setup.Clients, func(client string) bool {
		return strings.EqualFold(bare(client), bare(name)) || strings.EqualFold(bare(client)+"cli", bare(name))
	})
	if at < 0 {
		return "", fmt.Errorf("there is no set-up for %q; choose from %s", name, commas(setup.Clients))
	}
	return setup.Clients[at], nil
}

func (c *cli) printSetup(s setup.Setup, made admin.Key) {
	c.notes.Line("%s:\n", s.Instructions)
	c.out.Block("", s.Snippet)
	c.notes.Line("")
	switch {
	case s.Key == keyPlaceholder:
		c.notes.Line("Put an agent's key in place of %s, or repeat the command with --agent ID to make one.", keyPlaceholder)
	case s.Key != "":
		c.noteKey(made)
		c.next("Next, use a tool in the client, and watch its calls arrive", "audit list --follow")
	default:
		if s.Snippet == s.URL && !strings.HasPrefix(s.URL, "https://") {
			c.warn("a connector is called from Anthropic's servers, so it needs a public https URL; deploy the gateway, or set settings.public_url")
		}
		if s.RedirectURI != "" {
			c.notes.Line("The issuer must have %s as a redirect URI of the client.", s.RedirectURI)
		}
		c.next("People sign in through an issuer in the configuration. To check that they can", "doctor")
	}
}
