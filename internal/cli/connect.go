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
	"mcpgate/internal/mcp/wire"
)

const keyPlaceholder = "YOUR_KEY"

// A setup is how one client is connected.
type setup struct {
	Client       string `json:"client"`
	URL          string `json:"url"`
	Key          string `json:"key,omitzero"` // empty for OAuth
	Instructions string `json:"instructions"`
	Snippet      string `json:"snippet"`
}

var clients = []string{"claude-code", "claude-desktop", "claude.ai", "cursor", "vscode"}

func (c *cli) connect() *cobra.Command {
	var agent, server, skill string
	var oauth, broker bool
	cmd := c.remote("connect CLIENT", "Print the set-up for "+commas(clients), `mcpgate connect claude-code --agent assistant
mcpgate connect cursor --server github
mcpgate connect vscode --oauth`,
		func(ctx context.Context, args []string) error {
			client, err := findClient(args[0])
			if err != nil {
				return err
			}
			if oauth = oauth || client == "claude.ai"; oauth && agent != "" {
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
			url += cmp.Or(when(broker, "/broker"), when(server != "", "/servers/"+server), when(skill != "", "/skills/"+skill))
			key := admin.NewKey{Secret: when(!oauth, keyPlaceholder)}
			if agent != "" {
				if key, err = api.CreateKey(ctx, c.client, admin.CreateKeyInput{Agent: agent, Note: client}); err != nil {
					return err
				}
			}
			s := newSetup(client, url, key.Secret)
			return c.show(s, nil, func() { c.printSetup(s, key.Key) })
		})
	cmd.ValidArgsFunction = cobra.FixedCompletions(clients, cobra.ShellCompDirectiveNoFileComp)
	c.nameFlag(cmd, &agent, "agent", "make a new key for the agent `ID`, and put it in", c.agentIDs)
	cmd.Flags().BoolVar(&oauth, "oauth", false, "use no key: people sign in with one of the gateway's issuers")
	cmd.Flags().BoolVar(&broker, "broker", false, "use the endpoint with three tools that search, describe and call the rest")
	c.nameFlag(cmd, &server, "server", "use the endpoint of the server `ID` alone", c.serverIDs)
	cmd.Flags().StringVar(&skill, "skill", "", "use the endpoint of the skill `ID` alone")
	cmd.MarkFlagsMutuallyExclusive("broker", "server", "skill")
	return cmd
}

// findClient ignores case and punctuation, so that "VS Code" and claude-ai are found.
func findClient(name string) (string, error) {
	bare := strings.NewReplacer("-", "", "_", "", ".", "", " ", "").Replace
	at := slices.IndexFunc(clients, func(client string) bool { return strings.EqualFold(bare(client), bare(name)) })
	if at < 0 {
		return "", fmt.Errorf("there is no set-up for %q; choose from %s", name, commas(clients))
	}
	return clients[at], nil
}

// A clientEntry is a server in the file of Cursor, VS Code or Claude Desktop.
type clientEntry struct {
	Type    string            `json:"type,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

func (e clientEntry) snippet(list string) string {
	return indentJSON(wire.MustMarshal(map[string]map[string]clientEntry{list: {"mcpgate": e}}))
}

func newSetup(client, url, key string) setup {
	s, entry := setup{Client: client, URL: url, Key: key}, clientEntry{URL: url}
	if key != "" {
		entry.Headers = map[string]string{"Authorization": "Bearer " + key}
	}
	switch {
	case client == "claude-code":
		s.Instructions = "Run this" + when(key == "", ", then sign in with /mcp in Claude Code")
		s.Snippet = "claude mcp add --transport http mcpgate " + quote(url) + when(key != "", ` --header "Authorization: Bearer `+key+`"`)
	case client == "cursor":
		s.Instructions, s.Snippet = "Merge this into ~/.cursor/mcp.json", entry.snippet("mcpServers")
	case client == "vscode":
		entry.Type = "http"
		s.Instructions, s.Snippet = `Merge this into the file that "MCP: Open User Configuration" opens`, entry.snippet("servers")
	case key != "":
		// Claude Desktop's file only starts commands, and on Windows a space in an argument splits it.
		bridge := clientEntry{Command: "npx", Args: []string{"-y", "mcp-remote", url, "--header", "Authorization:${AUTHORIZATION}"}, Env: map[string]string{"AUTHORIZATION": "Bearer " + key}}
		if strings.HasPrefix(url, "http://") {
			bridge.Args = append(bridge.Args, "--allow-http")
		}
		s.Instructions, s.Snippet = "Merge this into claude_desktop_config.json, and restart Claude Desktop. It needs Node.js", bridge.snippet("mcpServers")
	default:
		s.Instructions, s.Snippet = "Under Connectors, add a custom connector with this URL. Give your issuer's client id under Advanced settings", url
	}
	return s
}

func (c *cli) printSetup(s setup, made admin.Key) {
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
		c.next("This needs an issuer in the configuration. To check that sign-in can work", "doctor")
	}
}
