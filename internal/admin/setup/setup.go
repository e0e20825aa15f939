// Package setup writes what each MCP client needs to connect to the gateway.
package setup

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

var (
	// Clients are those that New knows.
	Clients = []string{"claude-code", "claude-desktop", "claude.ai", "codex", "cursor", "gemini", "vscode", "generic"}
	// CommandLineClients have a place in their set-up for an OAuthClient.
	CommandLineClients = []string{"claude-code", "codex", "gemini"}
)

// A Setup is how one client is connected.
type Setup struct {
	Client       string `json:"client"`
	URL          string `json:"url"`
	Key          string `json:"key,omitzero"` // empty for OAuth
	Instructions string `json:"instructions"`
	Snippet      string `json:"snippet"`
	RedirectURI  string `json:"redirect_uri,omitzero"` // if its port is fixed
}

// An OAuthClient is one that was registered with the issuer beforehand.
type OAuthClient struct {
	ID   string
	Port uint16
}

// redirectURI names localhost, the only host for which Cognito takes plain http.
func (o OAuthClient) redirectURI(path string) string {
	return when(o.Port != 0, fmt.Sprintf("http://localhost:%d%s", o.Port, path))
}

// A clientEntry is a server in a client's JSON file.
type clientEntry struct {
	Type    string            `json:"type,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitempty"`
	OAuth   geminiOAuth       `json:"oauth,omitzero"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

type geminiOAuth struct {
	Enabled     bool   `json:"enabled"`
	ClientID    string `json:"clientId,omitzero"`
	RedirectURI string `json:"redirectUri,omitzero"`
}

func (e clientEntry) snippet(list string) string {
	file := wire.MustMarshal(map[string]map[string]clientEntry{list: {"mcpgate": e}})
	_ = file.Indent(jsontext.WithIndent("  ")) // It is valid.
	return string(file)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// New returns the set-up of one of Clients. With no key, the client signs in by OAuth.
func New(client, url, key string, registered OAuthClient) Setup {
	s, entry := Setup{Client: client, URL: url, Key: key}, clientEntry{Type: "http", URL: url}
	if key != "" {
		entry.Headers = map[string]string{"Authorization": "Bearer " + key}
	}
	// Without the scope, both clients that have this command would set up only the present directory.
	add := " mcp add --transport http mcpgate " + visible.ShellWord(url) + when(key != "", ` --header "Authorization: Bearer `+key+`"`) + " --scope user"
	switch {
	case client == "claude-code":
		s.Instructions, s.RedirectURI = "Run this"+when(key == "", ", then sign in with `claude mcp login mcpgate`"), registered.redirectURI("/callback")
		s.Snippet = "claude" + add + when(registered.ID != "", " --client-id "+visible.ShellWord(registered.ID)) + when(registered.Port != 0, fmt.Sprint(" --callback-port ", registered.Port))
	case client == "codex":
		s.Instructions, s.RedirectURI = "Add this to the end of ~/.codex/config.toml"+when(key == "", ", then sign in with `codex mcp login mcpgate`"), registered.redirectURI(codexCallback(url))
		s.Snippet = codexTable(s, registered)
	case client == "gemini" && key != "":
		s.Instructions, s.Snippet = "Run this", "gemini"+add
	case client == "gemini":
		s.RedirectURI = registered.redirectURI("/oauth/callback")
		entry.OAuth = geminiOAuth{Enabled: true, ClientID: registered.ID, RedirectURI: s.RedirectURI}
		s.Instructions, s.Snippet = "Merge this into ~/.gemini/settings.json, then start `gemini`, which asks you to sign in", entry.snippet("mcpServers")
	case client == "cursor":
		entry.Type = ""
		s.Instructions, s.Snippet = "Merge this into ~/.cursor/mcp.json", entry.snippet("mcpServers")
	case client == "vscode":
		s.Instructions, s.Snippet = `Merge this into the file that "MCP: Open User Configuration" opens`, entry.snippet("servers")
	case client == "generic":
		s.Instructions = "Most clients take this entry. Give any other the URL, the transport streamable HTTP" + when(key != "", " and the header") + when(key == "", " and OAuth")
		s.Snippet = entry.snippet("mcpServers")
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

// codexCallback ends in the digest that Codex would otherwise add, for some issuers and not for others.
func codexCallback(url string) string {
	digest := sha256.Sum256([]byte(url))
	return "/callback/" + base64.RawURLEncoding.EncodeToString(digest[:9])
}

// codexTable is not a command, since `codex mcp add` takes no port, and a key only from a variable that every later shell would need.
func codexTable(s Setup, registered OAuthClient) string {
	text := func(value string) string { return string(wire.Quote(value)) } // A JSON string is a TOML one.
	return "[mcp_servers.mcpgate]\nurl = " + text(s.URL) +
		when(s.Key != "", "\nhttp_headers = { Authorization = "+text("Bearer "+s.Key)+" }") +
		when(registered.ID != "", "\noauth.client_id = "+text(registered.ID)) +
		when(registered.Port != 0, fmt.Sprint("\noauth.callback_port = ", registered.Port, "\noauth.callback_url = ", text(s.RedirectURI)))
}
