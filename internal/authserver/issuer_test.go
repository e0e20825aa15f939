package authserver_test

import (
	"fmt"
	"net/http"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestNoAnswerFromUserInfoIsTakenForNoGroups(t *testing.T) {
	c := start(t, `rules: [{id: staff-only, cedar: 'forbid (principal, action, resource) when { principal.groups.contains("contractors") };'}]`)
	c.Issuer.SetUserInfo(issuertest.Claims{"groups": []string{"contractors"}})
	client := c.Register("Editor")
	tokens := client.SignIn()
	for _, answer := range []http.HandlerFunc{answering(403, "Blocked"), answering(404, ""), answering(200, "<html>"), answering(200, `{"sub":"another"}`), answering(302, "")} {
		c.Issuer.Intercept("/userinfo", answer)
		wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "The issuer at")
		wantPage(t, client.Browser.Submit(client.Browser.Open(client.Link()), ""), "The issuer at")
		c.call(c.Issuer.Token(c.URL+"/mcp", nil)).WantStatus(t, http.StatusServiceUnavailable)
	}
	// It may refuse a token that is for an API, but not one like those that it has taken.
	c.Issuer.Intercept("/userinfo", answering(401, ""))
	wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "The issuer at")
	wantTokens(t, client.Refresh(client.SignIn().RefreshToken))

	c.Issuer.Intercept("", nil)
	c.call(wantTokens(t, client.Refresh(tokens.RefreshToken)).AccessToken).Want(t, "policy_denied")
}

func TestOperatorsLearnThatTheIssuerRefusesTheGateway(t *testing.T) {
	for name, try := range map[string]func(*gatetest.OAuthClient, gatetest.OAuthReply){
		"refresh": func(client *gatetest.OAuthClient, tokens gatetest.OAuthReply) { client.Refresh(tokens.RefreshToken) },
		"sign-in": func(client *gatetest.OAuthClient, _ gatetest.OAuthReply) {
			client.Browser.Submit(client.Browser.Open(client.Link()), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, "")
			client := c.Register("Editor")
			tokens := client.SignIn()
			c.Issuer.RequireSecret("rotated")
			try(client, tokens)
			assert.Contains(t, string(wire.MustMarshal(assert.OK(api.Status(t.Context(), c.Instance().API(gatetest.AdminToken)))(t))), "invalid_client", "check client_id and client_secret")
		})
	}
}

func TestAnInstanceWithAnOldViewSignsWithTheNewKey(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor").At(c.Instance(c.OneAddress))
	tokens := wantTokens(t, client.Refresh(client.SignIn().RefreshToken))
	assert.Must(c.Config.RotateKey(t.Context(), assert.Must(c.Live(t.Context())), config.SignsTokens, 0, "olga"))
	c.Forget()
	c.wantSignedOut(tokens.AccessToken, "has been replaced")
	c.call(wantTokens(t, client.Refresh(tokens.RefreshToken)).AccessToken).Want(t, "ok")
}

func TestOperatorsKnowAPersonBeforeTheyCall(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	tokens := client.SignIn()
	assert.OK(c.Admin.Person(t.Context(), gatetest.Operator, admin.PersonRef{Person: issuertest.Email}))(t)
	c.Issuer.Change(issuertest.Subject, issuertest.Claims{"email": "renamed@example.com"})
	wantTokens(t, client.Refresh(tokens.RefreshToken))
	suspend := func(person string) admin.PersonChange {
		return assert.OK(c.Admin.SuspendPerson(t.Context(), gatetest.Operator, admin.SuspendInput{PersonRef: admin.PersonRef{Person: person}}))(t)
	}
	assert.Contains(t, fmt.Sprint(suspend(c.Issuer.URL+"#renamed@example.com").Warnings), "never been seen")
	change := suspend(c.Issuer.URL + "#" + issuertest.Subject)
	assert.Equal(t, fmt.Sprint(change.Person.Name, len(change.Ended.Grants), change.Warnings), "renamed@example.com1 []")
}

func TestAPlanSaysWhoWillBeSignedOut(t *testing.T) {
	c := start(t, "clients: [{id: ide, redirect_uris: ['http://127.0.0.1/callback']}]")
	plan := func(rest string) string {
		file := fmt.Appendf(nil, "tenants: [{id: acme}]\nissuers: [{url: %s, network: private, tenant: acme, client_id: x%s", c.Issuer.URL, rest)
		return fmt.Sprint(assert.OK(c.Admin.Plan(t.Context(), gatetest.Operator, admin.PlanInput{File: admin.File{Data: file}}))(t).Warnings)
	}
	const same = ", front: true}]\nclients: [{id: ide, redirect_uris: ['http://127.0.0.1/callback']}]\n"
	assert.NotContains(t, plan(same+"settings: {sign_in: {redirect_schemes: [cursor]}}"), "signed")
	assert.Contains(t, plan(same+"settings: {sign_in: {registration: closed}}"), "allows less")
	assert.Contains(t, plan("}]"), "client ide is signed out", "through the gateway is signed out")
}

func TestAnIssuersOwnTokenWithUnknownGroups(t *testing.T) {
	const rule = `rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"notes__put") when { principal.groups.contains("contractors") };'}]`
	c := start(t, rule)
	c.Issuer.SetUserInfo(issuertest.Claims{})
	c.Person("pat", "contractors")
	c.Issuer.Intercept("/userinfo", answering(401, ""))
	direct := func(claims issuertest.Claims) gatetest.Client {
		return gatetest.NewClient(t, c.URL, c.Issuer.Token(c.URL+"/mcp", claims.With(issuertest.Claims{"sub": "sub-pat", "email": "pat@example.com"})))
	}
	direct(nil).Call("notes__get", "{}").Want(t, "ok")
	assert.Contains(t, direct(nil).Call("notes__put", "{}").Want(t, "policy_denied").Text(), "neither this token nor its issuer tells")
	assert.Contains(t, string(wire.MustMarshal(assert.OK(c.Admin.Person(t.Context(), gatetest.Operator, admin.PersonRef{Person: "pat@example.com"}))(t))), "contractors")
	direct(issuertest.Claims{"groups": []string{}}).Call("notes__put", "{}").Want(t, "ok")

	c.Reapply(gatetest.Setup{Rest: "    groups_claim: groups\n    mappings: [{claim: groups, value: contractors, agent: other}]"})
	assert.Contains(t, direct(nil).Call("notes__get", "{}").WantStatus(t, http.StatusUnauthorized).Body, "no groups claim")

	c.Reapply(gatetest.Setup{Rest: "    front_only: true"})
	assert.Contains(t, direct(issuertest.Claims{"groups": "staff"}).Call("notes__get", "{}").WantStatus(t, http.StatusUnauthorized).Body, "straight from this issuer")
	c.Person("pat", "staff").Call("notes__get", "{}").Want(t, "ok")
}
