package importer

import (
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

const loginNote = "register the gateway's callback URL with its OAuth client, then run `mcpgate servers login tracker`"

func TestCodex(t *testing.T) {
	text := sample(t, "codex.toml")
	want := &Result{
		Proposals: []Proposal{{
			Name: "Design Café", Line: 11,
			Server: config.Server{
				ID: "design-cafe", URL: "https://design.example.com/mcp", Origin: "import:f", Timeout: config.Duration(20 * time.Second), AllowTools: []string{"get_file"},
				Headers: map[string]string{"Authorization": "Bearer ${DESIGN_TOKEN}", "X-Region": "eu", "X-Api-Key": "${secret:design-cafe.x-api-key}", "X-User": "${DESIGN_USER}"},
			},
			Secrets: []Secret{{"design-cafe.x-api-key", "hunter2"}},
			Notes:   []string{"left out as unknown or repeated: startup_timeout_sec, tools.get_file.approval_mode"},
		}, {
			Name: "tracker", Line: 24,
			Server: config.Server{
				ID: "tracker", URL: "https://tracker.example.com/mcp", Origin: "import:f",
				Auth: config.Auth{Type: config.AuthAuthorizationCode, ClientID: "codex", Scopes: []string{"read"}},
			},
			Notes: []string{"it turns off purge; the gateway allows no tool until you name it, so leave those out", loginNote},
		}},
		Skipped: []Skipped{{"files", 7, errStdio.Error()}},
	}
	assert.Equal(t, read(t, text), want)
	assert.Equal(t, read(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), want)
}

func TestTOMLThatCannotBeRead(t *testing.T) {
	for text, want := range map[string]string{
		"[mcp_servers.a]\nurl = \"https://a.example\"\nbearer_token = hunter2":     "line 3: this is not valid TOML",
		"[mcp_servers.a]\nbearer_token = 99999999999999999999999":                  "line 2: this is not valid TOML",
		"[mcp_servers.a]\nurl = \"https://a.example\"\n\n[mcp_servers.a]\nurl = 1": "line 4: this is not valid TOML",
		"model = \"only\"": "no list of MCP servers",
	} {
		_, err := Read("config.toml", []byte(text), "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") || strings.Contains(err.Error(), "9999") {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestOpenCode(t *testing.T) {
	result := read(t, sample(t, "opencode.json"))
	assert.Equal(t, result.Proposals, []Proposal{{
		Name: "docs", Line: 5,
		Server: config.Server{
			ID: "docs", URL: "https://docs.example.com/mcp", Origin: "import:f",
			Headers: map[string]string{"Authorization": "Bearer ${DOCS_TOKEN}", "X-Api-Key": "${secret:docs.secrets-docs-key}"},
		},
		Secrets: []Secret{{Name: "docs.secrets-docs-key"}},
		Notes:   []string{"the file ~/.secrets/docs-key was not read; give its content to `mcpgate secrets set docs.secrets-docs-key`"},
	}, {
		Name: "tracker", Line: 11,
		Server: config.Server{
			ID: "tracker", URL: "https://tracker.example.com/mcp", Origin: "import:f",
			Auth: config.Auth{Type: config.AuthAuthorizationCode, ClientID: "opencode", ClientSecret: "${TRACKER_SECRET}", Scopes: []string{"read", "write"}},
		},
		Notes: []string{loginNote},
	}})
	assert.Equal(t, len(result.Skipped), 2)
	assert.Contains(t, result.Skipped[1].Reason, "its URL has a variable")
}

func TestOtherClients(t *testing.T) {
	const (
		plain   = `{"id":"a","url":"https://a.example/mcp"}`
		keyed   = `{"id":"a","url":"https://a.example/mcp","headers":{"Authorization":"Bearer ${KEY}"}}`
		allowed = `{"id":"a","url":"https://a.example/mcp","allow_tools":["x"]}`
	)
	for client, c := range map[string]struct{ file, want string }{
		"Gemini CLI":  {`{"mcp": {"allowed": ["a"]}, "mcpServers": {"a": {"url": "https://a.example/sse", "httpUrl": "URL", "includeTools": ["x", "y"], "excludeTools": ["y"]}}}`, allowed},
		"Windsurf":    {`{"mcpServers": {"a": {"serverUrl": "URL", "headers": {"Authorization": "Bearer ${env:KEY}"}}}}`, keyed},
		"Zed":         {`{"theme": "dark", "context_servers": {"a": {"url": "URL"}, "b": {"source": "extension", "settings": {}}}}`, plain},
		"Claude Code": {`{"mcpServers": {}, "projects": {"/one": {"mcpServers": {"a": {"url": "URL"}}, "disabledMcpServers": ["b"]}, "/two": {"mcpServers": {"a": {"url": "URL"}}}}}`, plain},
		"OpenCode 2":  {`{"mcp": {"servers": {"a": {"type": "remote", "url": "URL", "headers": {"Authorization": "Bearer {env:KEY}"}}}}}`, keyed},
		"Crush":       {`{"mcp": {"a": {"url": "URL", "headers": {"Authorization": "Bearer $KEY"}}}}`, keyed},
		"Amp":         {`{"amp.mcpServers": {"a": {"url": "URL", "includeTools": ["x"]}}}`, allowed},
		"Goose":       {"extensions:\n  developer: {type: builtin, enabled: true}\n  a: {name: a, uri: 'URL'}", plain},
		"TOML list":   {"[[mcp_servers]]\nname = 'a'\nurl = 'URL'\n[mcp_servers.headers]\nAuthorization = 'Bearer ${KEY}'\n[[mcp_servers]]\nname = 'b'\ncommand = 'b'", keyed},
		"TOML inline": {"mcp_servers.a = {url = 'URL', enabled_tools = ['x']}", allowed},
	} {
		result := read(t, strings.ReplaceAll(c.file, "URL", "https://a.example/mcp"))
		if len(result.Proposals) != 1 {
			t.Errorf("%s: %+v", client, result)
			continue
		}
		server := result.Proposals[0].Server
		if server.Origin = ""; string(wire.MustMarshal(server)) != c.want {
			t.Errorf("%s: got %s, want %s", client, wire.MustMarshal(server), c.want)
		}
	}
}
