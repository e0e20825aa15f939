package importer

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	assert.NoError(t, err)
	return string(data)
}

// read also holds that the proposals are valid together, and that printing a result shows no credential.
func read(t *testing.T, text string) *Result {
	t.Helper()
	result, err := Read(`C:\Users\me\f`, []byte(text), "")
	assert.NoError(t, err)
	checkProposals(t, result)
	if shown := fmt.Sprintf("%s %+v", wire.MustMarshal(result), result); strings.Contains(shown, "hunter") {
		t.Errorf("a credential shows in %s", shown)
	}
	return result
}

func checkProposals(t *testing.T, result *Result) {
	t.Helper()
	var doc config.Document
	for _, p := range result.Proposals {
		if doc.Servers = append(doc.Servers, p.Server); p.Server.Enabled {
			t.Errorf("%s is enabled", p.Server.ID)
		}
	}
	problems, _ := errors.AsType[config.Problems](config.Validate(&doc, config.Environment{}))
	for _, problem := range problems {
		if !strings.HasPrefix(problem.Message, "there is no filter") { // Only the gateway knows its own.
			t.Error(problem)
		}
	}
}

func TestClientFile(t *testing.T) {
	assert.Equal(t, read(t, sample(t, "clients.jsonc")), &Result{
		Proposals: []Proposal{{
			Name: "GitHub Café", Line: 5,
			Server: config.Server{
				ID: "github-cafe", URL: "https://mcp.example.com/mcp", Transport: config.TransportStreamable, Origin: "import:f",
				Headers: map[string]string{"Authorization": "Bearer ${secret:github-cafe.authorization}", "X-Team": "tools"},
			},
			Secrets: []Secret{{"github-cafe.authorization", "hunter2"}},
			Notes:   []string{"the header Accept was left out: the gateway sets this header itself", "left out as unknown or repeated: autoApprove"},
		}, {
			Name: "notes", Line: 12,
			Server: config.Server{
				ID: "notes", URL: "http://localhost:9000/sse", Transport: config.TransportSSE, Network: config.NetworkPrivate, Origin: "import:f",
				Headers: map[string]string{"Authorization": "Bearer ${secret:notes.authorization}"},
			},
			Secrets: []Secret{{"notes.authorization", "hunter4"}},
		}, {
			Name: "search", Line: 18,
			Server: config.Server{
				ID: "search", URL: "https://search.example.com/mcp?region=eu", AllowQuery: true, Origin: "import:f",
				Headers: map[string]string{"X-Api-Key": "${secret:search.api-key}", "X-User": "${USER_ID}"},
			},
			Secrets: []Secret{{Name: "search.api-key"}},
		}},
		Skipped: []Skipped{{"files", 11, errStdio.Error()}},
	})
}

func TestFrameworkFile(t *testing.T) {
	got := read(t, sample(t, "framework.yaml")).Proposals
	assert.Equal(t, got[0].Server, config.Server{
		ID: "crm", URL: "https://crm.example.com/mcp", Description: "Café customers", Transport: config.TransportStreamable, Origin: "import:f",
		Headers: map[string]string{"X-Api-Key": "${CRM_KEY}"}, AllowTools: []string{"get_customer", "list_orders"}, Timeout: config.Duration(20 * time.Second),
	})
	assert.Equal(t, got[1].Server, config.Server{
		ID: "billing", URL: "https://billing.internal/mcp", Network: config.NetworkPrivate, Origin: "import:f",
		Headers: map[string]string{"Authorization": "Bearer ${secret:billing-token}"}, AllowTools: []string{"refund"},
	})

	got[0].VariablesToSecrets(func(name string) (string, bool) { return "value of " + name, true })
	assert.Equal(t, got[0].Server.Headers, map[string]string{"X-Api-Key": "${secret:crm.CRM_KEY}"})
	assert.Equal(t, got[0].Secrets, []Secret{{"crm.CRM_KEY", "value of CRM_KEY"}})
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	for _, name := range []string{"clients.jsonc", "framework.yaml"} {
		for _, e := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
			saved, err := e.NewEncoder().String(strings.ReplaceAll(sample(t, name), "\n", "\r\n"))
			assert.NoError(t, err)
			assert.Equal(t, read(t, saved), read(t, sample(t, name)))
		}
	}
}

func TestLayouts(t *testing.T) {
	for _, layout := range []string{
		`{"servers": {"a": {"url": "%s"}}}`,
		`{"editor.fontSize": 12, "sql": {"servers": [{"url": "x"}]}, "mcp": {"servers": {"a": {"url": "%s"}}}}`,
		`{"projects": {"/p": {"mcpServers": {"a": {"url": "%s"}}}, "/q": {"mcpServers": {"a": {"url": "%[1]s"}}}}}`,
		`{"a": {"serverUrl": "%s"}}`,
		`[{"name": "a", "url": "%s"}]`,
		`{"mcpServers": {"a": {"command": "cmd", "args": ["/c", "npx", "mcp-remote", "--resource", "https://b.example", "%s"]}}}`,
		`{"mcpServers": {"a": {"command": "sh", "args": ["-c", "npx mcp-remote '%s'"]}}}`,
		`{"mcpServers": {"a": {"command": "C:\\bin\\mcp-remote.cmd", "args": ["%s"]}}}`,
		`{"mcpServers": {"a": {"url": "${BASE:-%s}"}}}`,
		"mcp_servers:\n  a: %s",
		"mcp_servers:\n  - a: {url: '%s'}",
		"mcp_servers:\n  id: a\n  url: %s",
		"MCP-Servers:\n  - name: a\n    transport: {type: url, url: '%s'}",
	} {
		got := read(t, fmt.Sprintf(layout, "https://example.com/mcp")).Proposals
		if len(got) != 1 || got[0].Server.ID != "a" || got[0].Server.URL != "https://example.com/mcp" {
			t.Errorf("%s gave %+v", layout, got)
		}
	}
}

func TestCredentials(t *testing.T) {
	const lifted = "Bearer ${secret:a.authorization}"
	for _, c := range []struct{ keys, header, value string }{
		{`headers: ["Authorization: Bearer hunter2"]`, lifted, "hunter2"},
		{`headers: [{name: Authorization, value: "Bearer hunter2$x"}]`, lifted, "hunter2$x"},
		{`headers: {Authorization: "Bearer hunter2${"}`, lifted, "hunter2${"},
		{`headers: {Authorization: "Bearer hunter2${a b}"}`, lifted, "hunter2${a b}"},
		{`headers: {Authorization: "Bearer\u00a0hunter2"}`, lifted, "hunter2"},
		{`authorization_token: hunter2`, lifted, "hunter2"},
		{`headers: {Authorization: "Bearer <your token>"}`, lifted, ""},
		{`headers: {Authorization: Bearer $TOKEN}`, "Bearer ${TOKEN}", ""},
		{`headers: {Authorization: "Bearer ${TOKEN:-hunter2}"}`, "Bearer ${TOKEN}", ""},
		{`headers: {Authorization: "${env:AWS_SESSION_TOKEN}"}`, "", ""},
		{`headers: ["Bearer hunter2"]`, "", ""},
		{`headers_env: {Authorization: Bearer TOKEN}`, "Bearer ${TOKEN}", ""},
		{`credentials_ref: "env://TOKEN"`, "Bearer ${TOKEN}", ""},
		{`credentials_ref: "arn:aws:secretsmanager:eu-west-1:123456789012:secret:a"`, "Bearer ${secretsmanager:arn:aws:secretsmanager:eu-west-1:123456789012:secret:a}", ""},
	} {
		got := read(t, "mcp_servers: {a: {url: https://example.com, "+c.keys+"}}").Proposals[0]
		value := append(got.Secrets, Secret{})[0].Value
		if got.Server.Headers["Authorization"] != c.header || value != c.value || c.header == "" && len(got.Notes) == 0 {
			t.Errorf("%s gave %+v and %q", c.keys, got, value)
		}
	}
	basic := read(t, "mcp_servers: {a: 'https://me:hunter2@example.com/'}").Proposals[0]
	assert.Equal(t, basic.Server.URL, "https://example.com/")
	assert.Equal(t, basic.Secrets, []Secret{{"a.authorization", "bWU6aHVudGVyMg=="}})

	oauth := read(t, "mcpServers: {a: {url: https://example.com, auth: {CLIENT_ID: id, CLIENT_SECRET: hunter2, scopes: [read]}}}").Proposals[0]
	assert.Equal(t, oauth.Server.Auth, config.Auth{Type: config.AuthAuthorizationCode, ClientID: "id", ClientSecret: "${secret:a.client-secret}", Scopes: []string{"read"}})
}

func TestWhatIsLeftOutIsNoted(t *testing.T) {
	for keys, note := range map[string]string{
		`type: websocket`:                                          "transport",
		`timeout_seconds: n/a`:                                     "timeout",
		`api_key: hunter2`:                                         "key or token",
		`allow_tools: true`:                                        "allowlist",
		`allowlist: {get: true}`:                                   "allowlist",
		`timeout: 30000`:                                           "with a unit",
		`enabled: yes`:                                             "arrives disabled",
		`autoApprove: [get], cwd: /tmp, empty: []`:                 ": autoApprove, cwd",
		`endpoint: https://other.example`:                          ": endpoint",
		`breaker: {threshold: 2, treshold: 3}`:                     ": breaker.treshold",
		`requestInit: {headers: {A: b}, mode: cors}`:               ": requestInit.mode",
		`env: {A: b, B: hunter2}, headers: {A: "${A}"}`:            ": env.B",
		`"Authorization: Bearer hunter2": x`:                       "a key on line 1",
		`tools: [get], network: lan`:                               ": tools, network",
		`max_response_bytes: lots`:                                 "max_response_bytes: expected a number",
		`read_only_tools: [get]`:                                   `"get" is not in the allow_tools`,
		`auth: {type: client-credentials, client_secret: hunter2}`: "auth.client_id: is required",
		`auth: {header: X-Key, secret_ref: k, rotate: daily}`:      ": auth.rotate",
	} {
		got := read(t, "mcp_servers: {a: {url: https://example.com, "+keys+"}}").Proposals[0]
		if len(got.Notes) != 1 || !strings.Contains(got.Notes[0], note) || got.Server.AllowTools != nil {
			t.Errorf("%s gave %+v", keys, got)
		}
	}
}

func TestKeysInAURLBecomeSecrets(t *testing.T) {
	key := "hunter2" + strings.Repeat("aB3dE9xZ", 11)
	for address, want := range map[string]string{
		"/mcp?token=hunter2&region=eu":  "/mcp?region=eu map[token:${secret:a.token}] [hunter2]",
		"/mcp?apiKey=${KEY}":            "/mcp map[apiKey:${KEY}] []",
		"/mcp?apiKey={env:KEY}":         "/mcp map[apiKey:${KEY}] []",
		"/s/" + key + "/mcp":            "/s/${secret:a.key}/mcp map[] [" + key + "]",
		"/{env:KEY}/v2/mcp?apiKey=${B}": "/${KEY}/v2/mcp map[apiKey:${B}] []",
		"/mcp;key=" + key:               "/mcp;key=${secret:a.key} map[] [" + key + "]",
		"/mcp?region=${REGION:-eu}":     "/mcp?region=eu map[] []",
	} {
		p := read(t, "mcpServers: {a: 'https://example.com"+address+"'}").Proposals[0]
		var values []string
		for _, secret := range p.Secrets {
			values = append(values, secret.Value)
		}
		assert.Equal(t, fmt.Sprint(p.Server.URL, " ", p.Server.Query, values), "https://example.com"+want)
	}
}

func TestAClientThatRegistersItselfSignsInWithOAuth(t *testing.T) {
	for entry, scopes := range map[string][]string{`oauth: {}`: nil, `oauth: {scope: "a b"}`: {"a", "b"}, `scopes: [repo]`: {"repo"}} {
		p := read(t, "mcpServers: {a: {url: 'https://example.com/mcp', "+entry+"}}").Proposals[0]
		assert.Equal(t, p.Server.Auth, config.Auth{Type: config.AuthAuthorizationCode, Scopes: scopes}, entry)
		assert.Strings(t, p.Notes, "it signs in with OAuth; run `mcpgate servers login a`")
	}
}

func TestSkipped(t *testing.T) {
	for entry, reason := range map[string]string{
		`{type: stdio}`:                      "stdio server",
		`{command: npx, args: [mcp-remote]}`: "stdio server",
		`{description: none}`:                "no url",
		`'wss://example.com'`:                "not an http or https URL",
		`'https://${HOST}/mcp'`:              "has a variable",
		`'https://example.com/<id>/mcp'`:     "placeholder",
		`'http://169.254.169.254/'`:          "never allowed",
	} {
		if got := read(t, "mcpServers: {a: "+entry+"}"); len(got.Proposals) != 0 || !strings.Contains(got.Skipped[0].Reason, reason) {
			t.Errorf("%s gave %+v", entry, got)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "no list of MCP servers",
		`{"editor.fontSize": 12}`:  "no list of MCP servers",
		"{\n\"token\": hunter2\n}": "mcp.json: line 2: invalid JSON",
		"a: 1\nb: hunter\xe9":      "mcp.json: line 2: this is not UTF-8",
	} {
		if _, err := Read("mcp.json", []byte(text), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f, "clients.jsonc"))
	f.Add(sample(f, "framework.yaml"))
	f.Add(sample(f, "own.yaml"))
	f.Add(sample(f, "codex.toml"))
	f.Add(sample(f, "opencode.json"))
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := Read("f", []byte(text), ""); err == nil {
			checkProposals(t, result)
		}
	})
}
