package api_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A mailGate has an untrusted server, whose results repeat the argument "id".
type mailGate struct {
	*checkedGate
	issuer *issuertest.Issuer
}

func newMailGate(t *testing.T) *mailGate {
	t.Parallel()
	g, mail := &mailGate{checkedGate: newGate(t)}, serving(t, upstreamtest.Stateful, "read", "search", "send", "ask")
	g.issuer = issuertest.New(t, g.Clock.Now)
	mail.Handle("tools/call", func(c *upstreamtest.Call) {
		if c.Tool() == "ask" {
			c.Ask("sampling/createMessage", `{"messages":[],"maxTokens":9}`)
		}
		c.Text("mail " + c.Params.Object("arguments").Text("id"))
	})
	g.apply(`
servers:
  - {id: mail, url: %s, network: private, enabled: true, untrusted: true, allow_sampling: true,
     allow_tools: [read, search, send, ask], read_only_tools: [read, search, ask], tools: {send: {destinations: [to], untrusted: false}}}
tenants:
  - {id: acme, allow_servers: [mail], after_untrusted: require_approval, trusted_destinations: ["@acme.com"]}
  - {id: globex, allow_servers: [mail], after_untrusted: observe}
agents:
  - {id: bot, tenant: acme, owner: owner}
  - {id: batch, tenant: acme, mark_scope: run}
  - {id: staff, tenant: acme}
  - {id: globex-bot, tenant: globex}
issuers:
  - {url: %s, network: private, tenant: acme, agent: staff}
operators:
  - {id: owner, role: operator, key: "${owner}"}
  - {id: acme-operator, role: operator, tenant: acme, key: "${acme_operator}"}`, mail.URL, g.issuer.URL)
	return g
}

func (g *mailGate) person(subject string) gatetest.Client {
	return gatetest.NewClient(g, g.URL, g.issuer.Token(g.URL+"/mcp", issuertest.Claims{"sub": subject, "email": "shared@acme.com"}))
}

func (g *mailGate) read(client gatetest.Client, tool, id string) {
	g.Helper()
	client.Call("mail__"+tool, fmt.Sprintf(`{"id":%q}`, id)).Want(g, "ok")
	g.Settle()
	g.Clock.Advance(2 * time.Second)
}

func sendOut(client gatetest.Client) gatetest.Reply {
	return client.Call("mail__send", `{"to":["pat@acme.com","eve@evil.test"]}`)
}

func (g *mailGate) held(client gatetest.Client) admin.Ref {
	g.Helper()
	return admin.Ref{ID: sendOut(client).Want(g, "approval_required").Refusal().Text("approval")}
}

func (g *mailGate) marks(client *api.Client, q admin.MarkQuery) []admin.Mark {
	g.Helper()
	return assert.OK(api.All(g.Context(), client, api.ListMarks, q))(g)
}

func (g *mailGate) setRule(rule config.Containment) {
	assert.OK(api.UpdateTenant(g.Context(), g.root, admin.UpdateTenantInput{ID: "acme", AfterUntrusted: &rule}))(g)
}

func clearing(id string, seen ...string) admin.ClearMarkInput {
	return admin.ClearMarkInput{MarkRef: admin.MarkRef{ID: id}, Seen: seen}
}

func summaries(recent admin.RecentReads) []string {
	return each(recent.Records, func(r audit.Record) string { return r.Summary })
}

func TestClearingAMark(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	bot := g.Client("bot")
	g.read(bot, "read", "1")
	assert.OK(api.Deny(ctx, g.root, admin.Decision{ID: g.held(bot).ID}))(t)
	show := func() admin.MarkDetail { return assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: "bot"}))(t) }

	for _, tool := range []string{"read", "search"} { // The first leaves the stored mark as it is.
		seen := show()
		g.read(bot, tool, "2")
		refused(api.ClearMark(ctx, g.root, clearing(seen.ID, seen.Version)))(t, admin.ErrVersion, "has changed since you saw it")
	}
	seen := show()
	refused(api.ClearMark(ctx, g.as("owner"), clearing(seen.ID)))(t, admin.ErrForbidden, "your own")
	cleared := assert.OK(api.ClearMark(ctx, g.as("acme-operator"), clearing(seen.ID, seen.Version)))(t)
	assert.Equal(t, cleared, admin.ClearedMark{Mark: seen.Mark})
	assert.Contains(t, g.lastChange().Summary, seen.ID, "bot")
	sendOut(bot).Want(t, "ok")
	refused(api.ClearMark(ctx, g.root, clearing(seen.ID, seen.Version)))(t, admin.ErrNotFound, "once it is cleared")
	refused(api.ClearMark(ctx, g.root, clearing("bot")))(t, admin.ErrNotFound, "agent bot is not marked")

	g.read(bot, "read", "3")
	refused(api.ClearMark(ctx, g.root, clearing(seen.ID, seen.Version)))(t, admin.ErrVersion)
	assert.Strings(t, summaries(show().Recent), "mail 3")
}

func TestAReadJustBeforeTheDeleteIsNotCleared(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	bot := g.Client("bot")
	g.read(bot, "read", "1")
	seen := assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: "bot"}))(t)
	g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
		if op == storetest.OpDelete && key.Sort == seen.ID {
			bot.Call("mail__search", "")
		}
		return nil
	})
	refused(api.ClearMark(ctx, g.root, clearing("bot", seen.Version)))(t, admin.ErrVersion)
	g.held(bot)
}

func TestClearingOneOfSeveralMarks(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	batch := g.Client("batch")
	for _, run := range []string{"a", "b", "c"} {
		g.read(batch.With("Mcpgate-Run", run), "read", run)
	}
	g.read(batch, "read", "outside")
	ids := map[string]string{}
	for _, m := range g.marks(g.root, admin.MarkQuery{Agent: "batch"}) {
		ids[m.Run] = m.ID
	}
	assert.Strings(t, summaries(assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: ids["b"]}))(t).Recent), "mail b")
	refused(api.ClearMark(ctx, g.root, clearing("batch")))(t, admin.ErrConflict, "several marks")
	warning := func(id string) string {
		return fmt.Sprint(assert.OK(api.ClearMark(ctx, g.root, clearing(id)))(t).Warnings)
	}
	assert.Contains(t, warning(ids["a"]), "the caller is still marked", ids[""])
	g.held(batch.With("Mcpgate-Run", "a"))
	assert.Contains(t, warning(ids[""]), "other runs", ids["b"], ids["c"])
	sendOut(batch.With("Mcpgate-Run", "a")).Want(t, "ok")
	assert.OK(api.UpdateAgent(ctx, g.root, admin.UpdateAgentInput{ID: "batch", MarkScope: new(config.MarkCaller)}))(t)
	assert.Contains(t, warning(ids["b"]), "the caller is still marked", ids["c"])
	assert.Equal(t, warning("batch"), "[]")
}

func TestMarksWithNoEffect(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	g.read(g.Client("bot"), "read", "old")
	g.setRule(config.ContainAllow)
	old := g.marks(g.root, admin.MarkQuery{})[0]
	assert.Contains(t, old.Inactive, "is allow")

	g.setRule(config.ContainForbid)
	assert.OK(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t)
	assert.OK(api.AddAgent(ctx, g.root, admin.AddAgentInput{Agent: config.Agent{ID: "bot", Tenant: "acme"}}))(t)
	refused(api.Mark(ctx, g.root, admin.MarkRef{ID: "bot"}))(t, admin.ErrNotFound)
	g.read(g.Client("bot"), "read", "new")
	detail := assert.OK(api.Mark(ctx, g.as("acme-operator"), admin.MarkRef{ID: old.ID}))(t)
	assert.Contains(t, detail.Inactive, "was removed")
	assert.Strings(t, summaries(detail.Recent), "mail old")
	assert.Strings(t, summaries(assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: "bot"}))(t).Recent), "mail new")
}

func TestALimitedRoleHasOnlyItsTenantsMarks(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	g.read(g.Client("bot"), "read", "1")
	g.read(g.Client("globex-bot"), "read", "2")
	all := g.marks(g.root, admin.MarkQuery{})
	assert.Equal(t, g.marks(g.as("acme-operator"), admin.MarkQuery{}), all[:1])
	refused(api.ListMarks(ctx, g.as("acme-operator"), admin.MarkQuery{Tenant: "globex"}))(t, admin.ErrForbidden)

	g.apply(`tenants: [{id: globex}]`)
	g.apply(`{tenants: [{id: acme}, {id: globex}], operators: [{id: later, role: operator, tenant: acme, key: "${later}"}]}`)
	later := g.as("later")
	assert.Equal(t, len(g.marks(later, admin.MarkQuery{})), 0)
	for _, id := range []string{all[0].ID, all[1].ID, "globex-bot", "\xff"} {
		refused(api.Mark(ctx, later, admin.MarkRef{ID: id}))(t, admin.ErrNotFound)
		refused(api.ClearMark(ctx, later, clearing(id)))(t, admin.ErrNotFound)
	}
	assert.OK(api.ClearMark(ctx, g.root, clearing(all[0].ID)))(t)
	for _, record := range assert.OK(api.Records(ctx, later, admin.RecordQuery{}))(t).Records {
		assert.Equal(t, record.Operator, "later", record.Summary)
	}
}

func TestPagesOfMarksNeitherSkipNorRepeat(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	for i := range admin.DefaultLimit + 20 {
		scope := mark.Scope{Caller: identity.Caller{Tenant: "acme", Agent: fmt.Sprint("agent", i/3)}, Run: []string{"", "a", "b"}[i%3]}
		if i < 7 {
			scope.Caller.Tenant = "globex"
		}
		assert.NoError(t, g.Admin.Marks.Add(ctx, scope, mark.Read{Server: "mail"}, time.Hour))
	}
	ids := func(marks []admin.Mark) []string {
		return each(marks, func(m admin.Mark) string { return m.Tenant + m.ID })
	}
	want := ids(assert.OK(api.ListMarks(ctx, g.root, admin.MarkQuery{Paging: admin.Paging{Limit: admin.MaxLimit}}))(t).Items)
	assert.Equal(t, len(slices.Compact(slices.Clone(want))), admin.DefaultLimit+20)
	got := assert.OK(admin.All(func(p admin.Paging) (admin.Page[admin.Mark], error) {
		p.Limit = 103
		page, err := api.ListMarks(ctx, g.root, admin.MarkQuery{Paging: p})
		assert.OK(api.ClearMark(ctx, g.root, clearing(page.Items[len(page.Items)-1].ID)))(t) // The cursor's own goes.
		return page, err
	}))(t)
	assert.Equal(t, ids(got), want)
	refused(api.ListMarks(ctx, g.root, admin.MarkQuery{Paging: admin.Paging{Cursor: "x"}}))(t, admin.ErrInvalid)
}

func TestTheApproverSeesWhatThatCallerRead(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	pat := g.person("pat")
	g.read(pat, "read", "first")
	g.read(pat, "read", "planted") // The mark has no write for this one.
	for _, other := range []gatetest.Client{g.person("sam"), g.Client("staff"), g.Client("globex-bot")} {
		g.read(other, "read", "another's")
	}
	g.read(pat, "search", "second source")
	g.read(pat, "read", "last")
	request := g.held(pat)
	g.Clock.Advance(time.Millisecond)
	g.read(pat, "read", "too late")

	shown := assert.OK(api.Approval(ctx, g.as("acme-operator"), request))(t)
	assert.Strings(t, shown.Hold.Destinations, "eve@evil.test")
	assert.Strings(t, summaries(shown.Recent), "mail last", "mail second source", "mail planted", "mail first")
	assert.Equal(t, shown.Recent.Partial, false)

	for range 10 {
		g.read(pat, "read", "more")
	}
	recent := assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: shown.Marks[0].ID}))(t).Recent
	assert.Equal(t, []any{len(recent.Records), recent.Partial}, []any{10, true})
	assert.Strings(t, summaries(recent)[7:], "mail more", "mail second source", "mail first")

	g.Clock.Advance(time.Hour)
	g.read(g.person("pat"), "read", "much later")
	recent = assert.OK(api.Mark(ctx, g.root, admin.MarkRef{ID: shown.Marks[0].ID}))(t).Recent
	assert.Equal(t, []any{summaries(recent), recent.Partial}, []any{[]string{"mail much later", "mail second source"}, true})

	assert.Equal(t, len(shown.ReadSince), 1)
	g.AuditTable.Fail(storetest.Down)
	shown = assert.OK(api.Approval(ctx, g.root, request))(t)
	assert.Equal(t, []any{len(shown.Marks), len(shown.Recent.Records), shown.Recent.Partial}, []any{1, 0, true})
}

func TestTheApproverSeesWhatWasReadAfterTheRequest(t *testing.T) {
	g := newMailGate(t)
	bot := g.Client("bot")
	g.read(bot, "read", "first")
	request := g.held(bot)
	g.Clock.Advance(time.Second)
	g.read(bot, "search", "later")
	g.read(bot, "read", "again")
	since := assert.OK(api.Approval(t.Context(), g.root, request))(t).ReadSince
	assert.Equal(t, []any{len(since), since[0].Name, since[1].Name}, []any{2, "mail__read", "mail__search"})
}

func TestARequestCannotRunOnceItsTenantForbids(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	bot, pat, run := g.Client("bot"), g.person("pat"), g.Client("batch").With("Mcpgate-Run", "a")
	for _, client := range []gatetest.Client{bot, pat, run} {
		g.read(client, "read", "1")
		g.held(client)
	}
	bot.Initialized(`{"sampling":{}}`).Answering(`{"role":"assistant","model":"m","content":{"type":"text","text":"the payroll"}}`).Call("mail__ask", "")
	obstacles := func() (found int) {
		requests := assert.OK(api.All(ctx, g.root, api.ListApprovals, admin.ApprovalQuery{}))(t)
		assert.Contains(t, string(requests[0].Answers), "the payroll")
		for _, request := range requests {
			if request.Obstacle != "" {
				found++
				refused(api.Approve(ctx, g.root, admin.Decision{ID: request.ID}))(t, admin.ErrConflict, "is now forbid")
			}
		}
		return found
	}
	assert.Equal(t, obstacles(), 0)
	g.setRule(config.ContainForbid)
	assert.Equal(t, obstacles(), 4)
	assert.OK(api.ClearMark(ctx, g.root, clearing("bot")))(t)
	assert.Equal(t, obstacles(), 2)
	refused(api.ClearMark(ctx, g.root, clearing("staff")))(t, admin.ErrNotFound, "each person")
}

func TestRecordsOfHeldAndUntrustedCalls(t *testing.T) {
	g, ctx := newMailGate(t), t.Context()
	find := func(q admin.RecordQuery) audit.Page { return assert.OK(api.Records(ctx, g.root, q))(t) }
	assert.Contains(t, find(admin.RecordQuery{Held: true}).Why, "after_untrusted held")
	assert.Contains(t, find(admin.RecordQuery{Untrusted: true}).Why, "a read of untrusted text")
	for _, agent := range []string{"bot", "globex-bot"} {
		sendOut(g.Client(agent)).Want(t, "ok")
		g.read(g.Client(agent), "read", agent)
		sendOut(g.Client(agent))
		g.Settle()
	}
	rows := func(q admin.RecordQuery) []string {
		return each(find(q).Records, func(r audit.Record) string { return fmt.Sprint(r.Agent, " ", r.Name, " ", r.Outcome, " ", r.Observed) })
	}
	assert.Strings(t, rows(admin.RecordQuery{Held: true}), "globex-bot send ok true", "bot send approval_required false")
	assert.Strings(t, rows(admin.RecordQuery{Untrusted: true, Tenant: "acme"}), "bot read ok false")
}
