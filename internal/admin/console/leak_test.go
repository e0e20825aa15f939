package console_test

import (
	"net/http"
	"testing"
)

func TestAnAgentThatCanLeakIsFlaggedWithItsPath(t *testing.T) {
	g := newTwoTenants(t)
	reader := g.as("reader")
	reader.get("access").want(http.StatusOK, "Nothing that an agent can use is labelled untrusted").lacks("can leak")
	reader.get("access/agents/ci").want(http.StatusOK, "does not make it safe", "mcpgate scan")

	g.Apply(`
servers: [{id: notes, url: %q, network: private, enabled: true, untrusted: true, allow_tools: [get_note, delete_note], read_only_tools: [get_note], tools: {delete_note: {effect: write}}}]
tenants: [{id: acme, allow_servers: [notes], after_untrusted: require_approval}, {id: rival, allow_servers: [notes], after_untrusted: observe}]
agents: [{id: ci, tenant: acme}, {id: rival-bot, tenant: rival}]
operators: [{id: reader, role: auditor}, {id: acme-admin, role: admin, tenant: acme}]`, g.upstream.URL)
	reader.get("access").want(http.StatusOK, "1 agent can read untrusted text", "rival-bot can leak").lacks("ci can leak")
	reader.get("access/agents/rival-bot").want(http.StatusOK, "observe, which holds nothing", "it is not declared read-only, and has no destinations")
	reader.get("access/agents/ci").want(http.StatusOK, "is then checked").lacks("The path")
	g.as("acme-admin").get("access").want(http.StatusOK).lacks("can leak", "can read untrusted text")
}

func TestThePagesSayWhatATenantEnforcesAndWhenThatCannotWork(t *testing.T) {
	g := newTwoTenants(t)
	g.upstream.SetTools(`{"name":"fetch","inputSchema":{"type":"object","properties":{"url":{"type":"string"}}}}`,
		`{"name":"send_invoice","inputSchema":{"type":"object","properties":{"customer":{"type":"string"}}}}`)
	g.Apply(`
servers: [{id: web, url: %q, network: private, enabled: true, untrusted: true, allow_tools: [fetch, send_invoice], read_only_tools: [fetch]}]
tenants: [{id: acme, allow_servers: [web], after_untrusted: forbid}, {id: rival, after_untrusted: require_approval}]
agents: [{id: ci, tenant: acme}]
operators: [{id: reader, role: auditor}]`, g.upstream.URL)
	reader := g.as("reader")
	reader.get("access").want(http.StatusOK, "destructive calls forbid", "require approval nothing is labelled")
	reader.get("").want(http.StatusOK, "Tenant rival: its after_untrusted is require_approval, but nothing")
	reader.get("access/tenants/rival").want(http.StatusOK, "nobody is marked and nothing is held")
	reader.get("access/tenants/acme").want(http.StatusOK).lacks("nobody is marked")
	reader.get("access/agents/ci").want(http.StatusOK, "seems to take a URL", "Give each of these reads").lacks("after_untrusted is allow")
	reader.get("proposals").want(http.StatusOK, "Left to you", "may say where data goes")
}
