package config_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file"
	"mcpgate/internal/test/assert"
)

func TestTheKeysOfARESTServer(t *testing.T) {
	const api = "openapi: a.yaml, "
	for keys, problem := range map[string]string{
		api + "transport: auto, session: caller, headers: {Accept: text/csv}, health_check: 'head /a?b=c', fixed: {a: [1], b: null}": "<nil>",
		"openapi: 'http://docs.example/a.json'":                       "plain http is not encrypted",
		"openapi: 'https://docs.example/a.json?token=abc'":            "the URL holds a credential",
		"openapi: 'file:///a.json'":                                   "expected an http or https URL",
		"openapi: '${SPEC}'":                                          "references are not resolved",
		`openapi: '{"openapi": "3.0.0"}'`:                             "a file of its own",
		"openapi: 'https://docs.example/a.json', openapi_digest: abc": "only to a document in a file",
		api + "openapi_digest: abc":                                   "not a digest",
		api + "session: client":                                       "session: applies only to an MCP server",
		api + "allow_prompts: [a]":                                    "allow_prompts: applies only to an MCP server",
		"include_tags: [a]":                                           "include_tags: applies only to a REST API",
		"allow_tools: [a], tools: {a: {fixed: {b: 1}}}":               "fixed: applies only to a REST API",
		"headers: {Accept: text/csv}":                                 "the gateway sets this header",
		api + "include_paths: [orders]":                               "the start of a path",
		api + "include_paths: ['/orders/*']":                          "no wildcards",
		api + "health_check: POST /reset":                             "must not write",
		api + "health_check: 'https://other.example/health'":          "a path under the server's url",
		api + "health_check: /%2e%2e/admin":                           "a path under the server's url",
		api + "health_check: '/health?api_key=abc'":                   "holds a credential",
		api + "reply_headers: [set-cookie]":                           "never passed on",
		api + "fixed: [a]":                                            "names with their values",
		api + "fixed: {password: hunter22}":                           "cannot be a credential",
		api + "fixed: {a: '${secret:a}'}":                             "cannot be a credential",
		api + "fixed: {a: '${A}'}":                                    "references are not resolved",
	} {
		_, err := file.Parse("gate.yaml", []byte("servers: [{id: a, url: 'https://api.example/v1', "+keys+"}]"), config.Environment{})
		assert.Contains(t, fmt.Sprint(err), problem)
	}
}

func TestARewrittenNameIsFound(t *testing.T) {
	names := []string{"issues/create", "issues.create", "issues/créer", "é", "a_x01234567", strings.Repeat("long/", 30)}
	view := config.NewView(&config.Document{Servers: []config.Server{{ID: "gh", AllowTools: names}}})
	for _, name := range names {
		_, found := view.FindTool(view.PublicName("gh", name))
		assert.Equal(t, found, name)
	}
}
