package console_test

import (
	"net/url"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestSuspendingAPersonFromTheirRecords(t *testing.T) {
	t.Parallel()
	c := gatetest.Setup{Agent: "owner: <i>pat@example.com"}.Company(gatetest.New(t))
	pat := c.Person("<i>pat", "support")
	record := c.Recorded(func() { pat.Call("notes__get", "").Want(t, "ok") })
	b, address := signIn(t, c.URL, gatetest.AdminToken), "people/person?id="+url.QueryEscape(c.Issuer.URL+"#sub-<i>pat")
	for _, from := range []string{"people", "people?name=<I>&tenant=acme", "audit?person=<i>pat@example.com", "audit/calls/" + record.Call} {
		body := b.get(from).want(200, "<i>pat@example.com").body
		assert.Contains(t, body, "people/person?id=http%3a%2f%2f", "%23sub-%3ci%3epat")
		assert.NotContains(t, body, "<i>")
	}
	b.get("people?suspended=on").want(200, "Nobody matches")

	shown := b.get(address).want(200, "notes__get", "support", "Test client", "bot")
	shown.form("people/person/sign-out").press().want(200, "Signed 1 client out.", "an operator signed it out")
	shown.form("people/person/suspend", "reason", "left").press().want(200, "The keys of 1 agent are refused too. This ended nothing.", "They are suspended.", "left")
	c.Bot.Call("notes__get", "").Want(t, "suspended")
	b.get(address).form("people/person/restore").press().want(200, "Restored.")
	c.Bot.Call("notes__get", "").Want(t, "ok")
	b.get("people/person?id=nobody").want(404, "No account was found")
}

func TestASuspendedOperatorsSessionsDoNotComeBack(t *testing.T) {
	t.Parallel()
	g := newWithIssuer(gatetest.New(t))
	g.Apply("tenants: [{id: acme}]\nissuers: [{url: %q, network: private, client_id: %s}]\noperators: [{id: pat, role: admin, issuer: %[1]q, claim: email, value: %[3]s}]",
		g.issuer.URL, issuertest.ClientID, issuertest.Email)
	root, person := g.API(gatetest.AdminToken), admin.PersonRef{Person: issuertest.Email}
	key := assert.OK(api.CreateKey(t.Context(), root, admin.CreateKeyInput{Operator: "pat"}))(t).Secret
	sessions := func() []*browser {
		return []*browser{g.signInWith(), signIn(t, g.URL, key), signIn(t, g.URL, g.issuer.Token(g.URL+"/v1", nil))}
	}
	used, idle := sessions(), sessions()
	assert.OK(api.SuspendPerson(t.Context(), root, admin.SuspendInput{PersonRef: person}))(t)
	for _, b := range used {
		b.get("").at("sign-in?ended=1")
	}
	newBrowser(t, g.URL).get(g.start).want(401, "is suspended")
	assert.OK(api.RestorePerson(t.Context(), root, admin.RestoreInput{PersonRef: person}))(t)
	for _, b := range idle {
		b.get("").at("sign-in?ended=1")
	}
	for _, b := range sessions() {
		b.get("people").want(200, issuertest.Email, "operator")
	}
}
