package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestTheLifeOfAKey(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(inner), t.Context()
		g.apply("tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme}]")
		elsewhere := g.Instance()
		works := func(keys ...admin.NewKey) []bool {
			return each(keys, func(k admin.NewKey) bool {
				return gatetest.NewClient(t, elsewhere.URL, k.Secret).Send("ping", "").Status == http.StatusOK
			})
		}
		create := func(life time.Duration) admin.NewKey {
			return assert.OK(api.CreateKey(ctx, g.root, admin.CreateKeyInput{Agent: "bot", ExpiresIn: config.Duration(life)}))(t)
		}
		brief, revoked, old := create(time.Minute), create(0), create(0)
		next := assert.OK(api.RotateKey(ctx, g.root, admin.RotateKeyInput{ID: old.Key.ID, Overlap: config.Duration(time.Hour)}))(t)
		assert.Equal(t, works(brief, revoked, old, next), []bool{true, true, true, true}, "at first")
		g.heard()

		refused(api.RevokeKey(ctx, g.root, admin.Ref{ID: revoked.Secret}))(t, admin.ErrNotFound, "keys list")
		refused(api.RotateKey(ctx, g.root, admin.RotateKeyInput{ID: old.Key.ID}))(t, admin.ErrInvalid, next.Key.ID)
		refused(api.CreateKey(ctx, g.root, admin.CreateKeyInput{Agent: "bot", Note: strings.Repeat("n", 257)}))(t, admin.ErrInvalid, "256")
		refused(api.CreateKey(ctx, g.root, admin.CreateKeyInput{}))(t, admin.ErrInvalid)
		assert.Equal(t, assert.OK(api.RevokeKey(ctx, g.root, admin.Ref{ID: revoked.Key.ID}))(t).RevokedBy, "admin", "revoked by")
		g.Clock.Advance(5 * time.Second)
		assert.Equal(t, works(brief, revoked, old, next), []bool{true, false, true, true}, "after 5 s")
		g.Clock.Advance(time.Minute)
		assert.Equal(t, works(brief, old), []bool{false, true}, "after a minute")
		g.Clock.Advance(time.Hour)
		assert.Equal(t, works(old, next), []bool{false, true}, "after the overlap")
		states := each(assert.OK(api.Keys(ctx, g.root, admin.KeyQuery{Holder: "bot"}))(t).Items, func(k admin.Key) identity.State { return k.State })
		assert.Equal(t, fmt.Sprint(states), "[expired revoked expired active]", "states")

		assert.OK(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t)
		assert.OK(api.AddAgent(ctx, g.root, admin.AddAgentInput{Agent: config.Agent{ID: "bot", Tenant: "acme"}}))(t)
		g.Clock.Advance(5 * time.Second)
		assert.Equal(t, works(next), []bool{false}, "for a namesake")

		assert.OK(api.Records(ctx, g.root, admin.RecordQuery{Since: g.Clock.Now().Add(-2 * time.Hour), OldestFirst: true}))(t)
		later := g.heard() + g.Logs()
		assert.Contains(t, later, "created key "+brief.Key.ID)
		for _, key := range []admin.NewKey{brief, revoked, old, next} {
			assert.NotContains(t, later, key.Secret, identity.HashKey(key.Secret))
		}
	})
}

func TestTheAdminTokenIsForTheFirstSetUp(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	rotated := g.with(assert.OK(api.RotateAdminToken(ctx, g.root))(t).Secret)
	refused(api.WhoAmI(ctx, g.root))(t, admin.ErrUnauthenticated)

	assert.OK(api.AddOperator(ctx, rotated, admin.AddOperatorInput{Operator: config.Operator{ID: "ann", Role: config.RoleAdmin}}))(t)
	refused(api.DisableAdminToken(ctx, rotated))(t, admin.ErrConflict, "no other admin")
	key := assert.OK(api.CreateKey(ctx, rotated, admin.CreateKeyInput{Operator: "ann"}))(t)
	ann := g.with(key.Secret)
	assert.Equal(t, gatetest.NewClient(t, g.URL, key.Secret).Send("ping", "").Status, http.StatusUnauthorized, "an operator's key at /mcp")
	state := assert.OK(api.DisableAdminToken(ctx, ann))(t)
	assert.Equal(t, fmt.Sprint(state.Off, " ", state.By), "true ann", "state")
	refused(api.WhoAmI(ctx, rotated))(t, admin.ErrUnauthenticated)
	refused(api.WhoAmI(ctx, g.root))(t, admin.ErrUnauthenticated)

	refused(api.RevokeKey(ctx, ann, admin.Ref{ID: key.Key.ID}))(t, admin.ErrConflict, "no admin could sign in")
	demoted := file("operators: [{id: ann, role: auditor}]")
	demoted.Force = true
	refused(api.Apply(ctx, ann, demoted))(t, admin.ErrConflict, "no admin could sign in")

	assert.OK(api.Apply(ctx, g.with(assert.OK(api.RotateAdminToken(ctx, ann))(t).Secret), demoted))(t)
	refused(api.RotateAdminToken(ctx, ann))(t, admin.ErrForbidden, "yours is auditor")
}

func TestSecretsNeverComeBack(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	s.Intercept(func(c *upstreamtest.Call) bool {
		got := c.Header.Get("X-Notes")
		if got != "plain words two" {
			c.Status(http.StatusInternalServerError, "who is "+got+"?")
		}
		return got != "plain words two"
	})
	server := s.Config("notes")
	server.Headers = map[string]string{"X-Notes": "${secret:notes}"}
	assert.Contains(t, fmt.Sprint(assert.OK(api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{server}}))(t).Warnings), "secrets set notes")
	refused(api.EnableServer(ctx, g.root, editNotes))(t, admin.ErrInvalid, "secrets set notes")

	assert.Equal(t, assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: "plain words one"}))(t).UsedBy, []string{"server notes"}, "users")
	assert.OK(api.EnableServer(ctx, g.root, editNotes))(t)
	g.RunJobs()
	refused(api.TestServer(ctx, g.root, notes))(t, admin.ErrUpstream)

	// A mended secret brings its server back, with no further command.
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: "plain words two\r\n"}))(t)
	g.RunJobs()
	assert.Equal(t, assert.OK(api.Discoveries(ctx, g.root, admin.DiscoveryQuery{}))(t).Items[0].State, admin.DiscoveryDone, "discovery")

	refused(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes=plain words three", Value: "x"}))(t, admin.ErrInvalid)
	refused(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: strings.Repeat("plain words ", 400)}))(t, admin.ErrInvalid, "4096")
	refused(api.DeleteSecret(ctx, g.root, admin.DeleteSecretInput{Name: "notes"}))(t, admin.ErrConflict, "server notes")
	for operation, in := range map[string]any{
		"ListSecrets": admin.Paging{}, "Export": nil, "Status": nil, "Server": notes, "Events": admin.EventQuery{}, "Records": admin.RecordQuery{},
	} {
		assert.OK(0, invoke(t, g.root, operation, in))(t)
	}
	assert.NotContains(t, g.heard()+g.Logs(), "plain words")

	assert.OK(api.DeleteSecret(ctx, g.root, admin.DeleteSecretInput{Name: "notes", Force: true}))(t)
	refused(api.DeleteSecret(ctx, g.root, admin.DeleteSecretInput{Name: "notes", Force: true}))(t, admin.ErrNotFound)
	assert.Equal(t, assert.OK(api.ServerState(ctx, g.root, notes))(t).Credential.Remedy, "mcpgate secrets set notes", "remedy")
	assert.OK(api.DisableServer(ctx, g.root, editNotes))(t)
}

func TestOperatorsSignInWithOIDC(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	issuer := issuertest.New(t, g.Clock.Now)
	g.notes(s, fmt.Sprintf(`
issuers: [{url: %q, network: private, tenant: acme}]
operators: [{id: leads, role: operator, tenant: acme, issuer: %[1]q, claim: groups, value: leads}]`, issuer.URL))
	lead := issuertest.Claims{"groups": []string{"staff", "leads"}}
	forAPI, forMCP := issuer.Token(g.URL+"/v1", lead), issuer.Token(g.URL+"/mcp", lead)

	me := assert.OK(api.WhoAmI(ctx, g.with(forAPI)))(t)
	assert.Equal(t, []string{me.Name, string(me.Role), me.Tenant, me.Issuer}, []string{issuertest.Email, "operator", "acme", issuer.URL}, "identity")
	for name, token := range map[string]string{
		"the token of an operator's agent": forMCP,
		"a token for the whole gateway":    issuer.Token(g.URL, lead),
		"a token for both":                 issuer.Token("", lead.With(issuertest.Claims{"aud": []string{g.URL + "/v1", g.URL + "/mcp"}})),
		"someone who is no operator":       issuer.Token(g.URL+"/v1", nil),
		"an expired token":                 issuer.Token(g.URL+"/v1", lead.With(issuertest.Claims{"exp": g.Clock.Now().Unix() - 1})),
		"another issuer's token":           issuertest.New(t, g.Clock.Now).Token(g.URL+"/v1", lead),
	} {
		t.Run(name, func(t *testing.T) { refused(api.WhoAmI(ctx, g.with(token)))(t, admin.ErrUnauthenticated) })
	}

	own := gatetest.NewClient(t, g.URL, forMCP).Call("notes__delete_note", "").Want(t, "approval_required").Refusal().Text("approval")
	refused(api.Approve(ctx, g.with(forAPI), admin.Decision{ID: own}))(t, admin.ErrForbidden)
	colleague := issuer.Token(g.URL+"/v1", lead.With(issuertest.Claims{"sub": "user-2", "email": "user-2@example.com"}))
	assert.OK(api.Approve(ctx, g.with(colleague), admin.Decision{ID: own}))(t)
	record := g.lastChange()
	assert.Equal(t, []string{record.Operator, record.Issuer, record.Subject}, []string{"user-2@example.com", issuer.URL, "user-2"}, "author")

	g.apply(notesFile, s.URL, "")
	refused(api.WhoAmI(ctx, g.with(forAPI)))(t, admin.ErrUnauthenticated)
}

func TestAFailingStoreFailsClosed(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	g.notes(notesServer(t, upstreamtest.Stateless), "operators: [{id: lead, role: auditor, tenant: acme, key: '${lead}'}]")
	g.StateTable.Fail(storetest.Down)
	refused(api.Status(ctx, g.root))(t, admin.ErrUnavailable, storetest.ErrDown.Error())
	assert.NotContains(t, refused(api.Status(ctx, g.as("lead")))(t, admin.ErrUnavailable).Message, storetest.ErrDown.Error())

	// The edit stands, and says what is left to do.
	assert.Contains(t, fmt.Sprint(assert.OK(api.DisableServer(ctx, g.root, editNotes))(t).Warnings), "sessions were not ended")

	g.FailStore(storetest.Down)
	refused(api.WhoAmI(ctx, g.root))(t, admin.ErrUnavailable, "could not be checked")
}
