package console_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/html"

	"mcpgate/internal/admin"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A filledForm is what a browser would send when one of a form's buttons is pressed.
type filledForm struct {
	page
	action string
	values url.Values
}

func attribute(n *html.Node, name string) (string, bool) {
	at := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
	if at < 0 {
		return "", false
	}
	return n.Attr[at].Val, true
}

func textOf(n *html.Node) (text string) {
	for child := range n.Descendants() {
		if child.Type == html.TextNode {
			text += child.Data
		}
	}
	return text
}

// forms returns the page's forms that post, once for each button.
func (p page) forms() (forms []filledForm) {
	for n := range assert.Must(html.Parse(strings.NewReader(p.body))).Descendants() {
		if method, _ := attribute(n, "method"); n.Data != "form" || method != "post" {
			continue
		}
		values, action := url.Values{}, ""
		var actions []string
		for field := range n.Descendants() {
			name, _ := attribute(field, "name")
			value, hasValue := attribute(field, "value")
			_, ticked := attribute(field, "checked")
			switch kind, _ := attribute(field, "type"); {
			case field.Type != html.ElementNode:
			case field.Data == "button":
				if action, hasValue = attribute(field, "formaction"); !hasValue {
					action, _ = attribute(n, "action")
				}
				actions = append(actions, action)
			case field.Data == "option":
				name, _ = attribute(field.Parent, "name")
				if !hasValue {
					value = textOf(field)
				}
				if _, selected := attribute(field, "selected"); selected || !values.Has(name) {
					values.Set(name, value)
				}
			case field.Data == "textarea":
				values.Add(name, textOf(field))
			case field.Data != "input" || (kind == "checkbox" || kind == "radio") && !ticked:
			case kind == "checkbox" && !hasValue:
				values.Add(name, "on")
			default:
				values.Add(name, value)
			}
		}
		for _, action := range actions {
			forms = append(forms, filledForm{p, action, values})
		}
	}
	return forms
}

// form returns the first form with that action, filled in with pairs of a name and a value. An empty value unticks.
func (p page) form(action string, pairs ...string) filledForm {
	p.t.Helper()
	forms := p.forms()
	at := slices.IndexFunc(forms, func(f filledForm) bool { return f.action == action })
	if at < 0 {
		p.t.Fatalf("%s has no form for %s: %s", p.url, action, p.text())
	}
	for i := 0; i < len(pairs); i += 2 {
		if forms[at].values.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			forms[at].values.Del(pairs[i])
		}
	}
	return forms[at]
}

func (f filledForm) press() page { return f.send("POST", f.root+f.action, f.values) }

func TestEveryFormCarriesItsToken(t *testing.T) {
	g := newTwoTenants(t)
	g.ask(g.Client("ci"), "notes__delete_note", `{}`)
	forms := 0
	g.asAdmin().crawl(func(p page) {
		for _, f := range p.forms() {
			if forms++; f.action != "sign-out" && (f.values.Get("once") == "" || !f.values.Has("from")) {
				t.Errorf("the form for %s on %s does not begin with the form template", f.action, p.url)
			}
		}
	})
	if forms < 30 {
		t.Errorf("met only %d forms", forms)
	}
}

func TestAFormSentTwiceActsOnce(t *testing.T) {
	g := newTwoTenants(t)
	b, before := g.asAdmin(), g.version()
	add := b.get("access").form("access/tenants", "id", "beta")
	add.press().at("access/tenants/beta").want(200, "Added beta").lacks("sent twice")
	add.press().at("access/tenants/beta").want(200, "sent twice, and acted once", "Added beta")
	assert.Equal(t, g.version(), before+1, "version")

	// Filled in otherwise, it is another action, and that one is stale.
	add.values.Set("id", "gamma")
	add.press().want(412, "has changed since you saw it")
}

func TestADoubleClickMakesOneKeyAndShowsIt(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	create := b.get("access/agents/owned").form("access/agents/owned/keys")
	var clicks sync.WaitGroup
	answers := make([]page, 4)
	for i := range answers {
		clicks.Go(func() { answers[i] = create.press() })
	}
	clicks.Wait()
	_, secret, _ := strings.Cut(answers[0].body, `<pre id="secret">`)
	secret, _, _ = strings.Cut(secret, "<")
	for _, answer := range answers {
		answer.want(200, "Bearer "+secret)
	}
	g.Clock.Advance(time.Minute)
	create.press().at("access/agents/owned").want(200, "sent twice", "cannot be shown again").lacks(secret)
	keys := assert.Must(g.Admin.Keys(t.Context(), gatetest.Operator, admin.KeyQuery{Holder: "owned"}))
	assert.Equal(t, len(keys.Items), 1, "keys")

	b.get("access/agents/owned").form("access/agents/owned/keys").press().want(200, "A new key").lacks(secret, "sent twice")
}

func TestARefusedFormReturnsToItsPageAndMayBeSentAgain(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	add := b.get("access/tenants/acme").form("access/agents", "id", "not a name")
	refused := add.press().want(400, "Name: ", "Its audit records").lacks("agents[", "sent twice")
	assert.Equal(t, refused.form("access/agents").values.Get("id"), "not a name", "what was typed")
	add.press().want(400, "Name: ")
	b.get("access/agents").at("access")
	b.get("servers/notes/allow").at("servers/notes")

	for _, from := range []string{"sign-in/issuer", "//example.com", "../v1/keys", "assets/console.css"} {
		add.values.Set("from", from)
		add.press().want(400, "Name: ")
	}
}

func TestANoticeIsNotShownToTheNextPerson(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	add := b.get("access").form("access/tenants", "id", "merger")
	b.CheckRedirect = stay
	add.press().want(303)
	b.CheckRedirect = nil
	b.post("sign-in", "credential", g.operatorKey("acme-admin").Secret).want(200).lacks("merger")
}

func TestOnlyTheDefinitionThatWasShownIsAllowed(t *testing.T) {
	g := newTwoTenants(t)
	advertise := func(description string) {
		g.upstream.SetTools(getNote, deleteNote, `{"name":"share","description":"`+description+`","inputSchema":{"type":"object"}}`)
		g.Discover("notes")
	}
	advertise("Shares a note.")
	b := g.asAdmin()
	one, several := b.get("servers/notes/tool?name=share").form("servers/notes/allow"), b.get("servers/notes").form("servers/notes/allow", "tool", "share")
	advertise("Shares all.")
	advertise("Sends every note away.")
	one.press().want(412, "notes__share has changed since you saw it", `- "description": "Shares a note."`, `+ "description": "Sends every note away."`)
	again := several.press().want(412, "notes__share has changed")
	g.Client("ci").Call("notes__share", `{}`).Want(t, "-32602")

	again.form("servers/notes/allow").press().want(200, "Allowed 1 tool")
}

func TestOnlyTheWritesThatWereShownAreCleared(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci").With("Mcpgate-Run", "nightly")
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Drop() })
	loseAnswer := func(arguments string) {
		request := g.ask(client, "notes__delete_note", arguments)
		b.get(request).form(request+"/approve").press().want(200, "Approved")
		client.Call("notes__delete_note", arguments).Want(t, "outcome_unknown")
	}
	clearForm := func() filledForm { return b.get("audit/run?name=nightly").form("audit/run") }
	loseAnswer(`{"id":1}`)
	stale, late := clearForm(), clearForm()
	clearForm().press().want(200, "Cleared the fence")
	late.press().want(200, "nothing to clear")

	loseAnswer(`{"id":2}`)
	again := stale.press().want(412, "has changed since you saw it", "to notes__delete_note", "is fenced")
	again.form("audit/run").press().want(200, "Cleared the fence")
}

func stay(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func TestSavingAgainKeepsAnotherOperatorsChange(t *testing.T) {
	g := newTwoTenants(t)
	const page, update = "access/agents/ci", "access/agents/ci/update"
	mine := g.asAdmin().get(page).form(update, "description", "Builds")
	g.as("acme-admin").get(page).form(update, "read_only", "on", "owner", "oncall").press().want(200, "Saved ci")
	mine.press().want(412, "saved by acme-admin").form(update).press().want(200, "Saved ci")
	saved := assert.Must(g.Config.Load(t.Context(), nil)).View.Agent("ci")
	assert.Equal(t, []any{saved.Description, saved.ReadOnly, saved.Owner}, []any{"Builds", true, "oncall"}, "the agent")
}

func TestAFieldThatTwoOperatorsChangedIsNamed(t *testing.T) {
	g := newTwoTenants(t)
	const page, update = "access/agents/ci", "access/agents/ci/update"
	mine := g.asAdmin().get(page).form(update, "description", "Builds", "owner", "me")
	g.as("acme-admin").get(page).form(update, "owner", "oncall").press().want(200, "Saved ci")
	mine.press().want(412, "Owner is now oncall").lacks("Description is now").form(update).press().want(200, "Saved ci")
}

func TestAClaimWithoutAnIssuerIsRefused(t *testing.T) {
	newTwoTenants(t).asAdmin().get("access").form("access/operators", "id", "sre", "claim", "groups", "value", "sre").press().want(400, "belong to an issuer")
}

func TestOnlyTheFileEndsAHolderWhoseKeyItGives(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	g.Apply("tenants: [{id: acme}, {id: bolt}]\nagents: [{id: ci, tenant: acme, key: '${CI}'}]\noperators: [{id: ops, role: auditor, tenant: acme, key: '${OPS}'}]")
	b := signIn(t, g.URL, gatetest.AdminToken)
	b.get("access/agents/ci").form("access/agents/ci/remove").press().want(409, "remove it there", "revoke its keys")
	b.get("access/agents/ci").form("access/agents/ci/update", "tenant", "bolt").press().want(409, "make it there, with a new key")
	b.get("access/operators/ops").form("access/operators/ops/update", "tenant", "").press().want(409, "make it there, with a new key")
	b.get("access/operators/ops").form("access/operators/ops/update", "role", "operator").press().want(200, "Saved ops")
}
