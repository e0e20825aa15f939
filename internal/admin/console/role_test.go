package console_test

import (
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestRolesAreThoseOfTheAPI(t *testing.T) {
	g := newTwoTenants(t)
	request := g.ask(g.Client("ci"), "notes__delete_note", `{}`)
	key, _ := g.NewKey("ci")
	reader, oncall, limited, version := g.as("reader"), g.as("oncall"), g.as("acme-admin"), g.version()
	form := []string{"version", strconv.Itoa(version), "id", "x", "tenant", "acme", "server", "notes", "tool", "get_note", "to", "off", "name", "x"}
	refused := func(b *browser, addresses ...string) {
		t.Helper()
		for _, address := range addresses {
			b.post(address, form...).want(403)
		}
	}
	configuring := []string{"add-server", "access/tenants", "access/operators", "access/operators/reader/keys", "access/tenants/acme/grant", "access/tenants/acme/revoke"}
	for verb := range strings.FieldsSeq("enable disable remove login move secret allow revoke accept grant") {
		configuring = append(configuring, "servers/notes/"+verb)
	}
	refused(oncall, append(configuring, "servers/notes/revoke-login", "access/agents", "access/agents/ci/keys", "access/agents/ci/remove", "access/keys/"+key+"/revoke")...)
	refused(limited, append(configuring, "switch", "audit/seals")...)
	refused(reader, "switch", "servers/notes/test", "servers/notes/reset", "audit/run", request+"/approve", request+"/deny", request+"/withdraw")
	if g.version() != version {
		t.Error("the configuration changed")
	}
	reader.get(request).want(200, "pending").lacks("Approve this call")
	reader.get("servers/notes").want(200, "get_note").lacks("Allow selected", "Disable", "Remove")
	reader.get("audit?outcome=forbidden&action=admin:switch").want(200, "admin:switch:off", "reader")
	oncall.get(request).decide("approve").want(200, "by oncall")
}

func TestALimitedRoleSeesOnlyItsTenant(t *testing.T) {
	g := newTwoTenants(t)
	g.ask(g.Client("ci").With("Mcpgate-Run", "nightly"), "notes__delete_note", `{}`)
	theirs := g.ask(g.Client("rival-bot").With("Mcpgate-Run", "rival-run"), "rival-vault__delete_note", `{"rival":1}`)
	call := assert.Must(g.Admin.Records(t.Context(), gatetest.Operator, admin.RecordQuery{Agent: "rival-bot"})).Records[0].Call
	g.asAdmin().get("").want(200, "rival-vault", "2 calls waiting")

	b := g.as("acme-admin")
	b.get("").want(200, "notes", "1 call waiting")
	if kinds := b.crawl(func(p page) { p.lacks("rival") }); kinds < 15 {
		t.Errorf("met only %d kinds of page", kinds)
	}
	for _, address := range []string{theirs, "audit/calls/" + call, "servers/rival-vault", "servers/rival-vault/tool?name=delete_note", "access/tenants/rival", "access/agents/rival-bot"} {
		b.get(address).want(404)
	}
	b.get("audit?tenant=rival").want(403).lacks("rival-bot")
	b.get("audit/run?name=rival-run").want(200).lacks("rival-bot")
	b.post(theirs + "/approve").want(404)
	b.post("access/agents/rival-bot/keys").want(404)
	b.get("access").submit("access/agents/ci/keys").want(200, "A new key for ci")
}

func TestNobodyApprovesTheirOwnCall(t *testing.T) {
	g := newTwoTenants(t)
	client, b := g.Client("owned"), g.as("oncall")
	request := g.ask(client, "notes__delete_note", `{}`)
	b.get(request).want(200, "your own call").lacks("Approve this call")
	b.get(request).decide("approve").want(403)
	b.get(request).decide("deny", "reason", "Not today").want(200, "Denied", "Not today")
	client.Call("notes__delete_note", `{}`).Want(t, "approval_denied")
}
