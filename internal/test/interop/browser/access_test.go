//go:build interop

package browser

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"mcpgate/internal/admin"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAccessJobs(t *testing.T) {
	upstream := upstreamtest.New(t, upstreamtest.Stateless)
	upstream.SetTools(`{"name":"get_note","inputSchema":{"type":"object"}}`)
	o := newOffice(t, `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get_note]}]
tenants: [{id: acme, allow_tools: [notes__get_note]}]
agents: [{id: ci, tenant: acme}]`, upstream.URL)
	typing := func(label, text string) func(*tab) { return func(b *tab) { b.fill(label, text) } }
	for _, j := range []job{
		{"access", "Add a tenant", typing("Name", "team"), "Add tenant", "Added team"},
		{"access/tenants/team", "Edit the tenant", func(b *tab) { b.choose("Needs approval", "all") }, "Save", "every call"},
		{"access/tenants/team", "", nil, "Grant notes", "Granted notes to team"},
		{"access/tenants/team", "", typing("Name of the new agent", "helper"), "Add agent", "Added helper"},
		{"access/agents/helper", "Edit the agent", typing("Scopes", "notes:read"), "Save", "notes:read"},
		{"access/agents/helper", "Remove the agent", nil, "Remove helper", "Removed helper"},
		{"access/tenants/team", "", nil, "Take away notes", "Took notes from team"},
		{"access/tenants/acme", "", nil, "Take away notes__get_note", "Took notes__get_note from acme"},
		{"access/tenants/team", "Remove the tenant", nil, "Remove team", "Removed team"},
		{"access", "Add an operator", typing("Name", "review"), "Add operator", "Added review"},
		{"access/operators/review", "Edit the operator", func(b *tab) { b.choose("Role", "operator") }, "Save", "An operator of every tenant"},
		{"access/operators/review", "Remove the operator", nil, "Remove review", "Removed review"},
	} {
		o.run(j)
	}
}

func TestOneKeyFromADoubleClickAndAReload(t *testing.T) {
	o := newOffice(t, "tenants: [{id: acme}]\nagents: [{id: ci, tenant: acme}]")
	b := o.first
	b.open(o.root + "access/agents/ci")
	b.fill("Note", "laptop")
	o.doubleClick(b, "Create key")
	key := evaluate[string](b, `document.getElementById("secret").textContent`)
	gatetest.NewClient(t, o.URL, key).Send("ping", `{}`).Want(t, "ok")

	o.Clock.Advance(time.Minute)
	b.arrive(chromedp.Reload())
	b.shows("sent twice, and acted once", "cannot be shown again", "laptop")
	keys := assert.Must(o.Admin.Keys(t.Context(), gatetest.Operator, admin.KeyQuery{Holder: "ci"}))
	assert.Equal(t, len(keys.Items), 1, "keys")

	o.second.open(o.root + "access/agents/ci")
	for _, b := range []*tab{o.first, o.second} {
		b.tick("Revoke")
	}
	o.doubleClick(b, "Revoke for good")
	b.shows("Revoked key")
	o.second.press("Revoke for good")
	o.second.shows("already revoked", "by first")
}
