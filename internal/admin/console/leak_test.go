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
