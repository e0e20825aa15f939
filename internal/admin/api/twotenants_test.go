package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// twoTenants is a gateway in use by two tenants. All that is globex's alone has "globex" in its name.
type twoTenants struct {
	*checkedGate
	file         admin.ApplyInput
	login        string
	acme, globex belongings
}

// belongings are what one tenant has, by their ids.
type belongings struct {
	agent            gatetest.Client
	key, call, token string
	execution        string // stopped at a write that failed
	approvals        [2]string
}

const twoTenantsFile = `
settings:
  approvals: {webhook: {url: "${secret:hook}", network: private}}
servers:
  - id: shared
    url: %s
    network: private
    enabled: true
    headers: {Authorization: "Bearer ${secret:shared}"}
    allow_tools: [get_note, put_note, delete_note, globex_report, globex_missing]
    read_only_tools: [get_note]
    allow_prompts: [globex_prompt]
    tools:
      get_note: {rate_limit: {calls: 1000}, untrusted: true}
      globex_report: {rate_limit: {calls: 1000}}
  - {id: globex-crm, url: %s, network: private, enabled: true, allow_tools: [export], read_only_tools: [export]}
  - {id: mail, url: %s, network: private, enabled: true, allow_tools: [get_mail], auth: {type: authorization-code, per_user: true}}
tenants:
  - {id: acme, allow_servers: [mail], allow_tools: [shared__get_note, shared__put_note, shared__delete_note], after_untrusted: observe,
     notices: [{id: team, type: slack, url: "${secret:team}", network: private}]}
  - {id: globex, allow_servers: [shared, globex-crm, mail], after_untrusted: observe,
     notices: [{id: globex-team, type: slack, url: "${secret:team}", network: private}]}
agents:
  - {id: acme-bot, tenant: acme}
  - {id: globex-bot, tenant: globex, scopes: [globex:all]}
workflows:
  - {id: save, steps: [{id: one, tool: shared__put_note}, {id: two, tool: shared__put_note, arguments: {fail: "{{input.of}}"}}]}
issuers:
  - {url: %s, network: private, tenant_claim: org}
operators:
  - {id: globex-admin, role: admin, tenant: globex, key: "${globex_admin}"}
%s`

var roles = []config.Role{config.RoleAuditor, config.RoleOperator, config.RoleAdmin}

func newTwoTenants(t *testing.T, inner *gatetest.Gate) *twoTenants {
	g, ctx := &twoTenants{checkedGate: watch(inner)}, t.Context()
	tools := []string{"get_note", "put_note", "delete_note", "globex_report", "spare"}
	shared, crm := serving(t, upstreamtest.Stateless, tools...), serving(t, upstreamtest.Stateless, "export", "get_note")
	shared.SetList("prompts/list", `{"name":"globex_prompt"}`)
	shared.SetList("resources/list", `{"name":"r","uri":"doc://globex"}`)
	mail := protect(t, oauthtest.Start(t, g.Clock.Now), serving(t, upstreamtest.Stateless, "get_mail"))
	var operators strings.Builder
	for _, role := range roles {
		fmt.Fprintf(&operators, "  - {id: all-%s, role: %[1]s, key: '${all_%[1]s}'}\n", role)
		fmt.Fprintf(&operators, "  - {id: acme-%s, role: %[1]s, tenant: acme, key: '${acme_%[1]s}'}\n", role)
	}
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "shared", Value: "the-shared-credential"}))(t)
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "hook", Value: upstreamtest.New(t, upstreamtest.Stateless).URL}))(t)
	slack := slacktest.Start(t, g.Clock.Now)
	slack.Fail(http.StatusGone, "channel_is_archived")
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "team", Value: slack.WebhookURL}))(t)
	issuer := issuertest.New(t, g.Clock.Now)
	g.file = file(twoTenantsFile, shared.URL, crm.URL, mail, issuer.URL, operators.String())
	assert.OK(api.Apply(ctx, g.root, g.file))(t)
	g.RunJobs()
	g.login = g.logIn("mail")
	assert.OK(g.Seal(ctx))(t)

	g.acme, g.globex = g.use("acme"), g.use("globex")
	g.RunJobs() // The requests' notices are lost.
	slack.Fail(0, "")
	for _, tenant := range []string{"acme", "globex"} {
		gatetest.NewClient(t, g.URL, issuer.Token(g.URL+"/mcp", issuertest.Claims{"sub": tenant + "-pat", "email": nil, "org": tenant})).Tools()
	}
	g.globex.agent.Call("globex-crm__export", "").Want(t, "ok")
	g.globex.agent.Call("shared__globex_report", `{"fail":1}`).Want(t, "tool_error")
	shared.SetTools(slices.Concat(definitions(`"maxProperties":9,`, "put_note", "globex_report"), definitions("", "get_note", "delete_note", "spare"),
		[]string{`{"name":"globex_invalid","inputSchema":{"type":"int"}}`})...)
	assert.OK(api.RefreshServer(ctx, g.root, admin.Ref{ID: "shared"}))(t)
	g.Clock.Advance(audit.Window + audit.SealDelay)
	assert.OK(g.Seal(ctx))(t)
	g.globex.agent.Call("shared__get_note", `{"fail":"globex"}`).Want(t, "tool_error") // in the unsealed tail
	g.Settle()
	g.heard()
	return g
}

// use has a tenant's agent make a key's worth of history: a call that marks it, a fenced run, an execution, two requests for approval and a token.
func (g *twoTenants) use(tenant string) (b belongings) {
	t, ctx := g.TB, g.Context()
	key := assert.OK(api.CreateKey(ctx, g.root, admin.CreateKeyInput{Agent: tenant + "-bot"}))(t)
	b.key, b.agent = key.Key.ID, gatetest.NewClient(t, g.URL, key.Secret)
	b.call = g.Recorded(func() { b.agent.Call("shared__get_note", `{"of":"`+tenant+`"}`).Want(t, "ok") }).Call
	b.agent.With("Mcpgate-Run", tenant+"-run").Call("shared__put_note", `{"fail":"`+tenant+`"}`).Want(t, "tool_error")
	b.execution = executionOf(b.agent.Call("mcpgate__save", `{"of":"`+tenant+`"}`).Want(t, "tool_error"))
	for i := range b.approvals {
		b.approvals[i] = b.agent.Call("shared__delete_note", fmt.Sprintf(`{%q:%d}`, tenant, i)).Want(t, "approval_required").Refusal().Text("approval")
	}
	g.connect(b.agent, "mail__get_mail")
	tokens := assert.OK(api.Tokens(ctx, g.root, admin.ServerQuery{}))(t).Items
	b.token = tokens[slices.IndexFunc(tokens, func(token credential.Token) bool { return token.Tenant == tenant })].ID
	g.Clock.Advance(time.Second)
	return b
}
