package console_test

import (
	"path"
	"testing"

	"mcpgate/internal/test/assert"
)

func TestOverlappingExtensionsAndWhatTheyCover(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci")
	first, second, third := g.ask(client, "notes__delete_note", `{"n":1}`), g.ask(client, "notes__delete_note", `{"n":2}`), g.ask(client, "notes__delete_note", `{"n":3}`)
	b.get(first).decide("extend", "for", "1h").want(200).lacks("Another extension")
	b.get("approvals").want(200, "covered by an extension")
	b.get(g.ask(g.Client("owned"), "notes__delete_note", `{}`)).want(200).lacks("needs no approval")
	b.get(second).want(200, "needs no approval any more", path.Base(first)).decide("extend", "for", "1h").want(200, "Another extension", path.Base(first))
	b.get(first).decide("revoke").want(200, "can still run under another extension", path.Base(second)).lacks("covers no more calls")
	b.get(second).decide("revoke").want(200, "covers no more calls").lacks("Another extension")
	b.get(third).want(200).lacks("needs no approval")
}

func TestSavingATenantKeepsWhatTheFormDidNotChange(t *testing.T) {
	g := newTwoTenants(t)
	g.Env["HOOK"] = g.upstream.URL
	for _, longest := range []string{"0", "90m"} {
		g.Apply(`
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get_note]}]
tenants:
  - {id: acme, confirm_own_calls: true, max_extension: %s, person_rate_limit: {calls: 5, per: 1m},
     groups: [{name: support, allow_servers: [notes]}], notices: [{id: team, type: slack, url: "${HOOK}", network: private, kinds: [approval]}]}`, g.upstream.URL, longest)
		want := *assert.Must(g.Config.Load(g.Context(), nil)).View.Tenant("acme")
		want.Description = "Saved"
		g.asAdmin().get("access/tenants/acme").form("access/tenants/acme/update", "description", "Saved").press().want(200, "Saved acme")
		assert.Equal(t, *assert.Must(g.Config.Load(g.Context(), nil)).View.Tenant("acme"), want)
	}
}
