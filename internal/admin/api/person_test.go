package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"slices"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// staffed is a gateway with people in two tenants, of whom some are operators.
type staffed struct {
	*checkedGate
	issuer   *issuertest.Issuer
	upstream *upstreamtest.Server
	provider *oauthtest.Provider
	mail     string
}

const staffedFile = `
servers:
  - {id: notes, url: %[1]s, network: private, enabled: true, allow_tools: [get_note, put_note, delete_note], read_only_tools: [get_note], tools: {get_note: {untrusted: true}}}
  - {id: mail, url: %[2]s, network: private, enabled: true, allow_tools: [get_mail], auth: {type: authorization-code, per_user: true}}
tenants:
  - {id: acme, allow_servers: [notes, mail]}
  - {id: globex, allow_servers: [notes], after_untrusted: forbid}
issuers:
  - {url: %[3]s, network: private, tenant: acme, client_id: %[4]s, front: true, mappings: [{claim: groups, value: far, tenant: globex}]}
agents:
  - {id: by-name, tenant: acme, owner: Pat@Example.com}
  - {id: by-entry, tenant: acme, owner: pat-op}
  - {id: by-account, tenant: acme, owner: "%[3]s/#sub-pat"}
  - {id: unowned, tenant: acme}
  - {id: globex-bot, tenant: globex, owner: wide@example.com}
workflows:
  - {id: save, steps: [{id: one, tool: notes__put_note}, {id: two, tool: notes__put_note}]}
operators:
  - {id: pat-op, role: operator, tenant: acme, issuer: %[3]s, claim: email, value: pat@example.com, key: "${pat_op}"}
  - {id: bosses, role: admin, issuer: %[3]s, claim: groups, value: bosses, key: "${bosses}"}
  - {id: acme-admin, role: admin, tenant: acme, key: "${acme_admin}"}
  - {id: on-call, role: operator, key: "${on_call}"}
`

func newStaffed(t *testing.T, inner *gatetest.Gate) *staffed {
	g := &staffed{checkedGate: watch(inner), issuer: issuertest.New(t, inner.Clock.Now), upstream: notesServer(t, upstreamtest.Stateful), provider: oauthtest.Start(t, inner.Clock.Now)}
	g.issuer.OfferRefresh()
	g.mail = protect(t, g.provider, serving(t, upstreamtest.Stateless, "get_mail"))
	g.reapply()
	return g
}

// reapply takes pairs of old and new text.
func (g *staffed) reapply(pairs ...string) {
	g.apply(strings.NewReplacer(pairs...).Replace(staffedFile), g.upstream.URL, g.mail, g.issuer.URL, issuertest.ClientID)
}

func claimsOf(subject, name string, groups ...string) issuertest.Claims {
	return issuertest.Claims{"sub": "sub-" + subject, "email": name + "@example.com", "groups": append(groups, "staff")}
}

// bearer returns a client with the issuer's own token, which has listed its tools.
func (g *staffed) bearer(subject, name string, groups ...string) gatetest.Client {
	client := gatetest.NewClient(g, g.URL, g.issuer.Token(g.URL+"/mcp", claimsOf(subject, name, groups...)))
	client.Send("tools/list", "{}").WantStatus(g, http.StatusOK)
	return client
}

// signedIn returns a client with the gateway's token.
func (g *staffed) signedIn(name string, groups ...string) gatetest.Client {
	g.issuer.SignInAs(claimsOf(name, name, groups...))
	client := gatetest.NewClient(g, g.URL, g.Register("Desk").SignIn().AccessToken)
	client.Tools()
	return client
}

func (g *staffed) operator(subject, name string, groups ...string) *api.Client {
	return g.with(g.issuer.Token(g.URL+"/v1", claimsOf(subject, name, groups...)))
}

func (g *staffed) account(subject string) string { return g.issuer.URL + "#sub-" + subject }

func named(person string) admin.PersonRef { return admin.PersonRef{Person: person} }

func (g *staffed) suspend(as *api.Client, person string) (admin.PersonChange, error) {
	return api.SuspendPerson(g.Context(), as, admin.SuspendInput{PersonRef: named(person)})
}

func (g *staffed) restore(as *api.Client, person string) (admin.PersonChange, error) {
	return api.RestorePerson(g.Context(), as, admin.RestoreInput{PersonRef: named(person)})
}

func (g *staffed) show(person string) admin.PersonDetail {
	g.Helper()
	return assert.OK(api.Person(g.Context(), g.root, named(person)))(g)
}

func (g *staffed) names(as *api.Client, q admin.PersonQuery) []string {
	g.Helper()
	return each(assert.OK(admin.All(func(p admin.Paging) (admin.Page[admin.Person], error) {
		q.Cursor = p.Cursor
		return api.ListPeople(g.Context(), as, q)
	}))(g), func(p admin.Person) string { return strings.TrimSuffix(p.Name, "@example.com") })
}

func TestThePeopleListHasCallersOperatorsAndTheSuspended(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newStaffed(t, inner)
		g.bearer("zoe", "Zoe")
		g.bearer("zoe", "bea")
		g.signedIn("pat")
		g.bearer("far", "fay", "far")
		assert.OK(api.WhoAmI(t.Context(), g.operator("boss", "boss", "bosses")))(t)
		refused(api.WhoAmI(t.Context(), g.operator("eve", "eve")))(t, admin.ErrUnauthenticated)
		assert.OK(g.suspend(g.root, g.account("never")))(t)
		assert.OK(g.suspend(g.root, "zoe@example.com"))(t)

		for _, limit := range []int{0, 1, 2} {
			assert.Strings(t, g.names(g.root, admin.PersonQuery{Paging: admin.Paging{Limit: limit}}), "bea", "boss", "fay", "pat", "sub-never")
			assert.Strings(t, g.names(g.root, admin.PersonQuery{Suspended: true, Paging: admin.Paging{Limit: limit}}), "bea", "sub-never")
		}
		assert.Strings(t, g.names(g.root, admin.PersonQuery{Name: "B"}), "bea", "boss")
		assert.Strings(t, g.names(g.root, admin.PersonQuery{Tenant: "globex"}), "fay")
		assert.Strings(t, g.names(g.as("acme-admin"), admin.PersonQuery{}), "bea", "pat")
		for _, other := range []string{"fay@example.com", g.account("far"), "boss@example.com", g.account("never"), g.account("nobody")} {
			refused(api.Person(t.Context(), g.as("acme-admin"), named(other)))(t, admin.ErrNotFound, "tenant acme has no person")
		}
		refused(api.Person(t.Context(), g.root, named("https://elsewhere.example#1")))(t, admin.ErrNotFound, "there is no issuer")
		refused(api.Person(t.Context(), g.root, named("guest#EXT#@example.com")))(t, admin.ErrNotFound, "ISSUER#SUBJECT")
		refused(api.Person(t.Context(), g.root, named(" ")))(t, admin.ErrInvalid)

		g.StateTable.Fail(func(_ storetest.Op, key store.Key) error {
			if strings.HasPrefix(key.Partition, "person#") && key.Partition != "person#name" {
				t.Error("a listing read a proof")
			}
			return nil
		})
		g.names(g.root, admin.PersonQuery{})
	})
}

func TestAPersonIsShownUnderThePresentConfiguration(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	pat := g.signedIn("pat", "support")
	record := g.Recorded(func() { pat.Call("notes__get_note", "").Want(t, "ok") })
	d := g.show("PAT@example.com")
	assert.Equal(t, d.Placement, admin.Placement{Tenant: "acme", Scopes: d.Placement.Scopes, Groups: []string{"staff", "support"}, Because: "no mapping matches, and the issuer's entry gives the tenant"})
	assert.Strings(t, each(d.Abilities, func(a admin.Ability) string { return a.Tool + " " + string(a.Verdict) }), "mail__get_mail refused", "notes__delete_note needs_approval", "notes__get_note allowed", "notes__put_note allowed")
	assert.Contains(t, d.Abilities[1].Grant, "acme", "allow_servers")
	assert.Equal(t, d.Roles, []admin.PersonRole{{Entry: "pat-op", Role: config.RoleOperator, Tenant: "acme", Own: true}})
	assert.Strings(t, d.Agents, "by-name", "by-entry", "by-account")
	assert.Strings(t, []string{d.Calls[0].Call, record.Client, record.Grant}, record.Call, "Desk", d.Grants[0].ID)

	g.reapply("value: far", "value: support")
	assert.Equal(t, g.show(g.account("pat")).Placement.Because, "the first mapping that matches is that of groups support")
	g.heard()
	assert.Equal(t, assert.OK(api.Person(t.Context(), g.as("acme-admin"), named("pat@example.com")))(t).Placement, admin.Placement{Because: "They are now placed in another tenant."})
	assert.NotContains(t, g.heard(), "globex")
	refused(g.suspend(g.as("acme-admin"), "pat@example.com"))(t, admin.ErrForbidden, "holds in every tenant")
}

func TestAPersonsRecordsFollowTheAccount(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	calls := func(person string) []string {
		t.Helper()
		g.Settle()
		page := assert.OK(api.Records(t.Context(), g.root, admin.RecordQuery{Person: person, Action: "mcp:", OldestFirst: true}))(t)
		return each(page.Records, func(r audit.Record) string { return strings.TrimSuffix(r.Person, "@example.com") })
	}
	call := func(client gatetest.Client) {
		g.Clock.Advance(time.Second)
		g.Recorded(func() { client.Call("notes__get_note", "").Want(t, "ok") })
	}
	assert.OK(api.WhoAmI(t.Context(), g.operator("pat", "pat")))(t)
	call(g.bearer("pat", "pat"))
	call(g.bearer("pat", "patricia"))
	call(g.Client("by-entry"))
	call(g.Client("globex-bot"))
	for _, name := range []string{"pat@example.com", " Patricia@example.com", g.account("pat")} {
		assert.Strings(t, calls(name), "pat", "patricia", "pat-op")
	}
	assert.Strings(t, calls("WIDE@example.com"), "wide")

	call(g.bearer("new", "pat"))
	refused(api.Records(t.Context(), g.root, admin.RecordQuery{Person: "pat@example.com"}))(t, admin.ErrConflict, g.account("pat"), g.account("new"))
	refused(g.suspend(g.root, "pat@example.com"))(t, admin.ErrConflict, g.account("pat"), g.account("new"))
	assert.Strings(t, calls(g.account("pat")), "pat", "patricia")

	// The name, with the entry and the agents that go by it, is now the other account's.
	assert.Strings(t, assert.OK(g.suspend(g.root, "patricia@example.com"))(t).Agents, "by-account")
	g.Client("by-name").Call("notes__get_note", "").Want(t, "ok")
	assert.OK(api.WhoAmI(t.Context(), g.as("pat-op")))(t)
}

func TestSomeoneWhoIsOnlyInOlderRecordsIsFound(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	old := audit.Record{Call: audit.NewID(g.Clock.Now()), Phase: audit.PhaseOutcome, Action: "mcp:call:notes:get_note", Outcome: "ok",
		Tenant: "acme", TenantSince: 1, Person: "pat@example.com", Issuer: g.issuer.URL, Subject: "sub-pat"}
	assert.NoError(t, g.Audit.Write(t.Context(), &old, 90*24*time.Hour))
	g.Clock.Advance(3 * time.Hour)
	assert.Equal(t, len(g.show(g.account("pat")).Calls), 1, "calls")
	refused(g.suspend(g.as("acme-admin"), "pat@example.com"))(t, admin.ErrForbidden, "claims are not known")
	assert.Strings(t, assert.OK(g.suspend(g.root, "pat@example.com"))(t).Agents, "by-name", "by-entry", "by-account")
	g.bearer("pat", "renamed").Call("notes__get_note", "").Want(t, "suspended")
}

func TestASuspensionHoldsOnEveryInstanceWhateverTheCredential(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	other := g.Instance(g.OneAddress)
	own, raw, unowned := g.signedIn("pat"), g.bearer("pat", "pat"), g.Client("unowned")
	clients := []gatetest.Client{own, raw, g.Client("by-name"), g.Client("by-entry"), g.Client("by-account")}
	for _, client := range clients {
		client.On(other).Call("notes__get_note", "").Want(t, "ok")
	}
	change := assert.OK(api.SuspendPerson(t.Context(), g.root, admin.SuspendInput{PersonRef: named("pat@example.com"), Reason: "under review"}))(t)
	assert.Equal(t, change.Ended.String(), "1 grant and 4 upstream sessions")
	g.Clock.Advance(5 * time.Second)
	g.upstream.Reset()

	for _, client := range clients {
		client = client.On(other)
		record := g.Recorded(func() {
			assert.NotContains(t, client.Call("notes__get_note", "").Want(t, "suspended").Text(), "review")
		})
		assert.Equal(t, record.Outcome, "suspended")
		for _, tool := range []string{"mcpgate__save", "mcpgate__approval_status", "no_such_tool"} {
			client.Call(tool, "").Want(t, "suspended")
		}
		client.At("/mcp/broker").Call("list_mcp_tools", "").Want(t, "suspended")
		client.At("/mcp/servers/notes").Call("get_note", "").Want(t, "suspended")
		for _, method := range []string{"initialize", "ping", "tools/list", "prompts/list", "resources/list", "resources/read", "logging/setLevel", "tasks/list", "tasks/get"} {
			client.Send(method, `{"taskId":"x","uri":"mcpgate://x"}`).Want(t, "suspended")
		}
	}
	gatetest.WantCalls(t, g.upstream, 0)
	unowned.Call("notes__get_note", "").Want(t, "ok")
	assert.Equal(t, assert.OK(api.Agent(t.Context(), g.root, admin.AgentRef{ID: "by-entry"}))(t).Abilities[1].Because, "suspension: pat-op is suspended")
	refused(api.WhoAmI(t.Context(), g.operator("pat", "pat")))(t, admin.ErrUnauthenticated, "suspended")
	refused(api.WhoAmI(t.Context(), g.as("pat-op")))(t, admin.ErrUnauthenticated, "suspended")
	refused(g.Admin.WhoAmI(t.Context(), identity.Operator{Entry: "pat-op"}))(t, admin.ErrUnauthenticated, "suspended")

	// Another account with the name is not suspended, and a file neither counts as edited nor lifts it.
	g.bearer("new", "pat").Call("notes__get_note", "").Want(t, "ok")
	assert.OK(api.WhoAmI(t.Context(), g.operator("new", "pat")))(t)
	g.reapply("id: unowned,", "id: unowned, description: changed,")
	raw.Call("notes__get_note", "").Want(t, "suspended")

	assert.OK(g.restore(g.root, g.account("pat")))(t)
	own.Call("notes__get_note", "").WantStatus(t, http.StatusUnauthorized)
	for _, client := range clients[1:] {
		client.Call("notes__get_note", "").Want(t, "ok")
	}
	assert.OK(api.WhoAmI(t.Context(), g.as("pat-op")))(t)
	assert.Equal(t, assert.OK(g.restore(g.root, g.account("pat")))(t).Changed, false, "a second restore")
	for _, kind := range []string{admin.SuspendedEvent, admin.RestoredEvent} {
		assert.Equal(t, len(assert.OK(api.Events(t.Context(), g.as("acme-admin"), admin.EventQuery{Type: kind}))(t).Items), 1, kind)
	}
}

func TestASuspendedPersonWhoseTenantIsGoneIsStillRefused(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	fay := g.signedIn("fay", "far")
	assert.OK(g.suspend(g.root, "fay@example.com"))(t)
	g.reapply("globex", "initech")
	fay.Call("notes__get_note", "").Want(t, "suspended")
	fay.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"get_note","arguments":{"a":{}}}`).Want(t, "suspended")
	fay.Send("tools/list", "{}").Want(t, "suspended")
}

func TestASuspensionStopsAWorkflowAndABatchThatAreRunning(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) {
		if _, err := g.suspend(g.root, "pat@example.com"); err != nil {
			t.Error(err)
		}
		c.Default()
	})
	const call = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"notes__put_note"}}`
	for _, client := range []func() gatetest.Client{func() gatetest.Client { return g.signedIn("pat") }, func() gatetest.Client { return g.Client("by-name") }} {
		g.upstream.Reset()
		client().Call("mcpgate__save", "").Want(t, "suspended")
		assert.OK(g.restore(g.root, "pat@example.com"))(t)
		reply := client().With("Mcp-Protocol-Version", "2025-03-26").Do(http.MethodPost, fmt.Sprintf("["+call+","+call+`,{"jsonrpc":"2.0","id":3,"method":"tools/list"}]`, 1, 2))
		assert.Equal(t, strings.Count(reply.Body, `"code":"suspended"`), 2, "refusals in the batch")
		gatetest.WantCalls(t, g.upstream, 2)
		assert.OK(g.restore(g.root, "pat@example.com"))(t)
	}
}

func TestASuspensionEndsWhatThePersonHoldsAndRepeatingItFinishes(t *testing.T) {
	t.Parallel()
	g, ctx := newStaffed(t, gatetest.New(t)), t.Context()
	g.logIn("mail")
	g.signedIn("pat")
	pat, agent, kim := g.bearer("pat", "pat"), g.Client("by-name"), g.bearer("kim", "kim")
	for _, client := range []gatetest.Client{pat, agent, kim} {
		g.connect(client, "mail__get_mail")
	}
	ask := func(client gatetest.Client, n int) string {
		return client.Call("notes__delete_note", fmt.Sprintf(`{"n":%d}`, n)).Want(t, "approval_required").Refusal().Text("approval")
	}
	pending, agents, given, kept := ask(pat, 1), ask(agent, 1), ask(kim, 1), ask(kim, 2)
	assert.OK(api.Approve(ctx, g.root, admin.Decision{ID: agents}))(t)
	assert.OK(api.Approve(ctx, g.operator("pat", "pat"), admin.Decision{ID: given}))(t)
	assert.OK(api.Approve(ctx, g.root, admin.Decision{ID: kept}))(t)
	_, link, _ := strings.Cut(g.Client("by-entry").Call("mail__get_mail", "").Want(t, "authorization_required").Text(), g.URL)
	assert.Equal(t, len(g.show("pat@example.com").Accounts), 2, "accounts")

	g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && !strings.HasPrefix(key.Partition, "event") {
			return storetest.ErrDown
		}
		return nil
	})
	half, version := assert.OK(g.suspend(g.root, "pat@example.com"))(t), g.version()
	assert.Equal(t, []any{half.Changed, half.Incomplete, half.Ended.String()}, []any{true, true, "1 grant"})
	refused(g.restore(g.root, "pat@example.com"))(t, admin.ErrUnavailable, "still suspended")
	g.StateTable.Fail(nil)

	live := g.provider.Live()
	rest := assert.OK(g.suspend(g.root, "pat@example.com"))(t)
	assert.Equal(t, []any{rest.Changed, rest.Incomplete, g.version()}, []any{false, false, version})
	assert.Equal(t, rest.Ended.String(), "2 upstream tokens, 2 requests for approval and 1 unused approval that they gave")
	assert.Strings(t, slices.Sorted(slices.Values(rest.Ended.Requests)), slices.Sorted(slices.Values([]string{pending, agents}))...)
	assert.Strings(t, rest.Ended.Approvals, given)
	if g.provider.Live() >= live {
		t.Error("no token was revoked upstream")
	}
	assert.Equal(t, assert.OK(g.suspend(g.root, "pat@example.com"))(t).Ended.String(), "nothing")
	assert.Contains(t, connecttest.NewBrowser(t).Open(g.URL+strings.Fields(link)[0]).Body, "expired")

	assert.OK(g.restore(g.root, "pat@example.com"))(t)
	for _, client := range []gatetest.Client{pat, agent, kim} {
		ask(client, 1)
	}
	kim.Call("notes__delete_note", `{"n":2}`).Want(t, "ok")
	kim.Call("mail__get_mail", "").Want(t, "ok")
	g.connect(pat, "mail__get_mail")
	g.connect(agent, "mail__get_mail")
}

func TestALoginLinkEndsWithItsOperatorsSuspension(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	boss := g.operator("boss", "boss", "bosses")
	link := func() string { return assert.OK(api.StartLogin(t.Context(), boss, admin.Ref{ID: "mail"}))(t).Link }
	g.openLink(link(), "")
	unused := link()
	assert.Contains(t, strings.Join(assert.OK(g.suspend(g.root, "boss@example.com"))(t).Warnings, "\n"), "server mail still uses the shared login")
	assert.Contains(t, connecttest.NewBrowser(t).Open(unused).Body, "expired")
}

func TestAMarkOutlastsASuspension(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	g.signedIn("fay", "far").Call("notes__get_note", "").Want(t, "ok")
	assert.OK(g.suspend(g.root, "fay@example.com"))(t)
	assert.OK(g.restore(g.root, "fay@example.com"))(t)
	g.signedIn("fay", "far").Call("notes__put_note", "").Want(t, "policy_denied")
}

func TestNobodySuspendsBeyondTheirOwnRole(t *testing.T) {
	t.Parallel()
	g, ctx := newStaffed(t, gatetest.New(t)), t.Context()
	limited, onCall, boss := g.as("acme-admin"), g.as("on-call"), g.operator("boss", "boss", "bosses")
	for _, name := range []string{"boss", "pat", "kim", "wide"} {
		g.bearer(name, name) // The boss's group is only in the token for the admin API.
	}
	g.bearer("both", "both", "far")
	g.bearer("both", "both")
	assert.OK(api.WhoAmI(ctx, boss))(t)

	g.heard()
	refused(g.suspend(limited, "boss@example.com"))(t, admin.ErrForbidden, "goes beyond yours")
	refused(g.suspend(limited, "wide@example.com"))(t, admin.ErrForbidden, "holds in every tenant")
	refused(g.suspend(limited, "both@example.com"))(t, admin.ErrForbidden, "holds in every tenant")
	assert.OK(api.Person(ctx, limited, named("wide@example.com")))(t)
	assert.NotContains(t, g.heard(), "globex")
	refused(g.suspend(onCall, "boss@example.com"))(t, admin.ErrForbidden, "goes beyond yours")
	refused(g.suspend(onCall, g.account("unseen")))(t, admin.ErrForbidden, "claims are not known")
	refused(api.SuspendPerson(ctx, onCall, admin.SuspendInput{PersonRef: named("kim@example.com"), Names: []string{"wide@example.com"}}))(t, admin.ErrForbidden, "further name")
	refused(g.suspend(boss, "boss@example.com"))(t, admin.ErrForbidden, "this is you")
	refused(g.suspend(g.as("pat-op"), "pat@example.com"))(t, admin.ErrForbidden, "this is you")

	assert.OK(g.suspend(limited, "pat@example.com"))(t)
	assert.OK(g.restore(limited, "pat@example.com"))(t)
	assert.OK(g.suspend(limited, "pat@example.com"))(t)
	assert.OK(g.suspend(onCall, "pat@example.com"))(t)
	assert.OK(g.suspend(limited, "pat@example.com"))(t)
	refused(g.restore(limited, "pat@example.com"))(t, admin.ErrForbidden, "an operator of all tenants suspended")

	// A group's key is not one member's.
	assert.OK(g.suspend(g.root, "boss@example.com"))(t)
	refused(api.WhoAmI(ctx, boss))(t, admin.ErrUnauthenticated, "suspended")
	assert.OK(api.WhoAmI(ctx, g.as("bosses")))(t)
}

func TestASuspendedAdminDoesNotCountAsTheOneWhoRemains(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	g.reapply("claim: groups, value: bosses", "claim: email, value: boss@example.com")
	in := admin.SuspendInput{PersonRef: named(g.account("boss")), Names: []string{"boss@example.com"}}
	assert.Equal(t, assert.OK(api.SuspendPerson(t.Context(), g.root, in))(t).Roles, []admin.PersonRole{{Entry: "bosses", Role: config.RoleAdmin, Own: true}})
	refused(api.DisableAdminToken(t.Context(), g.root))(t, admin.ErrConflict, "no other admin")
}

func TestASuspensionActsOnWhatWasSeen(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	g.signedIn("pat")
	in := admin.SuspendInput{PersonRef: named("pat@example.com"), Seen: admin.Seen{g.show("pat@example.com").Version}}
	g.reapply("id: unowned,", "id: unowned, owner: pat@example.com,")
	refused(api.SuspendPerson(t.Context(), g.root, in))(t, admin.ErrVersion)
	in.Seen = admin.Seen{g.show("pat@example.com").Version}
	g.signedIn("pat")
	assert.OK(api.SuspendPerson(t.Context(), g.root, in))(t)

	first := admin.RestoreInput{PersonRef: in.PersonRef, Seen: admin.Seen{g.show("pat@example.com").Version}}
	assert.OK(api.RestorePerson(t.Context(), g.root, first))(t)
	assert.OK(g.suspend(g.root, "pat@example.com"))(t)
	refused(api.RestorePerson(t.Context(), g.root, first))(t, admin.ErrVersion)
}

func TestSuspensionsThatRaceAllHold(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	var group errgroup.Group
	for i := range 6 {
		group.Go(func() error { _, err := g.suspend(g.root, g.account(fmt.Sprint(i))); return err })
	}
	assert.NoError(t, group.Wait())
	assert.Equal(t, len(g.names(g.root, admin.PersonQuery{Suspended: true})), 6, "suspended")
}

func TestSigningAPersonsClientsOut(t *testing.T) {
	t.Parallel()
	g := newStaffed(t, gatetest.New(t))
	first, kim := g.signedIn("pat"), g.signedIn("kim")
	signOut := func(person, grant string) (admin.PersonChange, error) {
		return api.SignOutPerson(t.Context(), g.as("acme-admin"), admin.SignOutInput{PersonRef: named(person), Grant: grant})
	}
	grant, second := g.show("pat@example.com").Grants[0].ID, g.signedIn("pat")
	refused(signOut("kim@example.com", grant))(t, admin.ErrNotFound)
	assert.Equal(t, assert.OK(signOut("pat@example.com", grant))(t).Ended.String(), "1 grant")
	assert.Equal(t, assert.OK(signOut("pat@example.com", grant))(t).Changed, false, "a second time")
	first.Send("ping", "{}").WantStatus(t, http.StatusUnauthorized)
	second.Send("ping", "{}").WantStatus(t, http.StatusOK)
	assert.Equal(t, assert.OK(signOut("pat@example.com", ""))(t).Ended.String(), "1 grant")
	second.Send("ping", "{}").WantStatus(t, http.StatusUnauthorized)
	kim.Send("ping", "{}").WantStatus(t, http.StatusOK)
}
