package importer

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/openapi"
	"mcpgate/internal/upstream/rest"
)

func TestWhatIsADocument(t *testing.T) {
	wide := assert.OK(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("openapi: 3.0.0\r\n"))(t)
	for text, want := range map[string]bool{
		wide: true,
		"\ufeff" + `{"info":{},"openapi":"3.1.0"}`:          true,
		"# a comment\n  'swagger': 2.0\n  paths: {}":        true,
		"// a comment\n{\"openapi\": \"3.0.0\",}":           true,
		`{"openapi":"3.1.0","paths":{`:                      true,
		"openapi: 3.0.0\npaths: [":                          true,
		`{"swaggerVersion":"1.2"}`:                          true,
		"url: https://example.com\nopenapi: 2024.yaml":      false,
		`{"tools":[{"example":{"openapi":"3.0.0"}}]}`:       false,
		"mcp_servers: {}\nspec:\n  openapi: 3.0.0":          false,
		`data: {"tools":[{"example":{"openapi":"3.0.0"}}]}`: false,
	} {
		if IsOpenAPI([]byte(text)) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}

func TestTheBaseURL(t *testing.T) {
	const at = "https://example.com/docs/openapi.json?v=1"
	for _, c := range []struct{ from, server, want string }{
		{at, "", "https://example.com"},
		{at, "v1/", "https://example.com/docs/v1"},
		{at, "//api.example.com", "https://api.example.com"},
		{"a.yaml", "https://example.com/v1", "https://example.com/v1"},
		{"a.yaml", "//api.example.com", ""},
		{"a.yaml", "wss://example.com", ""},
		{"a.yaml", "https://{region}.example.com", ""},
		{at, "https://example.com/${secret:github}", ""},
		{at, "https://example.com/$HOME", ""},
		{at, "https://me:hunter2@example.com", ""},
	} {
		p, err := Document{config.Server{OpenAPI: c.from}, &rest.API{Servers: strings.Fields(c.server)}}.Propose(nil)
		if assert.Equal(t, p.Server.URL, c.want); (err != nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), "--url") || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%s: %v", c.server, err)
		}
	}
}

func TestAnIDFromATitle(t *testing.T) {
	for title, want := range map[string]string{"GitHub v3 REST API": "github", "Café Orders service": "cafe-orders", "订单 API": "example-com", "": "example-com"} {
		p := assert.OK(Document{config.Server{OpenAPI: "https://example.com/a"}, &rest.API{Title: title}}.Propose(nil))(t)
		assert.Equal(t, p.Server.ID, want)
	}
}

func TestTheFlagsForASecurityScheme(t *testing.T) {
	for scheme, want := range map[string]string{
		`{type: http, scheme: Bearer}`:                                                            "--header Authorization: Bearer ${secret:a.token}",
		`{type: apiKey, in: query, name: key}`:                                                    "--query key=${secret:a.key}",
		`{type: apiKey, in: cookie, name: "${secret:github}"}`:                                    "",
		`{type: oauth2, flows: {clientCredentials: {}}}`:                                          "--auth client-credentials",
		`{type: oauth2, flows: {authorizationCode: {}}}`:                                          "--auth authorization-code",
		`{type: oauth2, flows: {password: {}}}`:                                                   "--header Authorization: Bearer",
		`{type: apiKey, in: header, name: Authorization, x-amazon-apigateway-authtype: awsSigv4}`: "--auth sigv4",
	} {
		document := "openapi: 3.0.0\npaths: {/a: {get: {}}}\ncomponents: {securitySchemes: {s: " + scheme + "}}"
		api := assert.OK(openapi.Compile(t.Context(), []byte(document), &config.Server{}, 1))(t)
		if got := strings.Join(Summarize(api, "a").Credentials[0].Flags, " "); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: %s", scheme, got)
		}
	}
}

func TestAnAPIIsSkippedRatherThanWidened(t *testing.T) {
	for _, keys := range []string{
		`openapi: "ftp://example.com/a"`, `openapi: a.yaml, include_paths: ["/a/*"]`, `openapi: a.yaml, include_tags: {a: b}`, `openapi: a.yaml, fixed: [a]`,
	} {
		if got := read(t, "mcp_servers: {a: {url: https://example.com, "+keys+"}}"); len(got.Skipped) != 1 {
			t.Errorf("%s gave %+v", keys, got)
		}
	}
	assert.Equal(t, entryWith(t, "openapi: true").Server.OpenAPI, "")
}

func TestAnUpdateKeepsFixedValuesThatTheFileLeavesOut(t *testing.T) {
	live := &config.Server{ID: "a", URL: "https://example.com", OpenAPI: "a.yaml", AllowTools: []string{"x"},
		Tools: map[string]config.Tool{"x": {Effect: config.EffectWrite, Fixed: []byte(`{"owner":"acme"}`)}}}
	assert.Equal(t, len(entryWith(t, "openapi: a.yaml, allow_tools: [x], tools: {x: {effect: write}}").Compare(live).Changes), 0)
}
