package confirm_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A hold is something besides the tenant's level that stops pat's call of notes__delete with {"n":2}.
type hold struct {
	setup   gatetest.Setup
	marked  bool
	rule    string
	outcome string
}

func ruled(condition string) gatetest.Setup {
	return gatetest.Setup{Rest: `rules: [{id: big, action: require_approval, cedar: 'forbid (principal, action, resource == Tool::"notes__delete") when { ` + condition + ` };'}]`}
}

func holds() map[string]hold {
	onMark := ruled("principal.marked")
	onMark.Tenant = "after_untrusted: observe"
	return map[string]hold{
		"a rule":             {ruled("context.arguments.n > 1"), false, "rule:big", "approval_required"},
		"a rule on the mark": {onMark, true, "rule:big", "approval_required"},
		"a rule that errors": {ruled("context.arguments.absent > 1"), false, "", "policy_denied"},
		"after_untrusted":    {gatetest.Setup{Tenant: "after_untrusted: require_approval"}, true, "tenant.after_untrusted", "approval_required"},
		"forbid":             {gatetest.Setup{Tenant: "after_untrusted: forbid"}, true, "", "policy_denied"},
		"a skill": {gatetest.Setup{Agent: "skills: [tidy]", Rest: "skills: [{id: tidy, servers: [notes], overrides: {notes__delete: {require_approval: true}}}]"},
			false, "skill:tidy.require_approval", "approval_required"},
	}
}

// asProfile gives people the profile bot, and the server text that marks them.
func asProfile(s gatetest.Setup) gatetest.Setup {
	s.Tenant, s.Rest, s.Server = confirms+s.Tenant, "    agent: bot\n"+s.Rest, "untrusted: true\nallow_elicitation: true"
	return s
}

func (h hold) impose(c company) {
	if c.Reapply(asProfile(h.setup)); h.marked {
		c.pat.Call("notes__get", "").Want(c, "ok")
		c.Notes.Reset()
	}
}

func TestWhatElseHoldsACallTakesAnOperator(t *testing.T) {
	t.Parallel()
	const arguments = `{"n":2}`
	// Each returns the id that the caller would pass.
	before := map[string]func(c company) string{
		"nothing":   func(company) string { return "" },
		"asked":     func(c company) string { return c.ask(c.pat, arguments) },
		"confirmed": func(c company) string { id := c.ask(c.pat, arguments); c.confirm(id); return id },
		"extended": func(c company) string {
			assert.NoError(c, c.extend(c.ask(c.pat, `{"n":0}`)))
			c.pat.Call("notes__delete", arguments).Want(c, "ok")
			return ""
		},
	}
	for name, h := range holds() {
		for earlier, prepare := range before {
			t.Run(name+" after "+earlier, func(t *testing.T) {
				t.Parallel()
				c := newCompany(t, asProfile(gatetest.Setup{}))
				c.instances()
				call := fmt.Sprintf(`{"name":"notes__delete","arguments":%s,"_meta":{"mcpgate/approval":%q}}`, arguments, prepare(c))
				h.impose(c)
				assert.Equal(t, c.Race(c.pat, 8, func(pat gatetest.Client) gatetest.Reply { return pat.Send("tools/call", call) }), map[string]int{h.outcome: 8})
				if gatetest.WantCalls(t, c.Notes, 0); h.rule == "" {
					return
				}

				refused := c.pat.Call("notes__delete", arguments)
				id := refused.Refusal().Text("approval")
				assert.Contains(t, refused.Text(), "held by "+h.rule)
				assert.NotContains(t, refused.Body+c.status(id).Body, approval.ConfirmPath, "is covered")
				assert.Strings(t, c.show(id).HeldBy, "tenant.require_approval", h.rule)
				assert.Equal(t, assert.OK(c.Admin.PendingApprovals(c.Context(), gatetest.Operator))(t), 1)
				assert.NotContains(t, c.review(id).want(http.StatusOK, "An operator must decide", h.rule).Body, "<button")
				_, err := c.Admin.DecideOwn(c.Context(), admin.OwnRef{ID: id, Issuer: c.Issuer.URL, Subject: "sub-pat"}, true, nil)
				assert.Equal(t, errors.Is(err, admin.ErrConflict) && errors.Is(c.extend(id), admin.ErrConflict), true)

				c.Decide(id, true, "")
				c.pat.Call("notes__delete", arguments).Want(t, "ok")
			})
		}
	}
}

func TestOnlyTheLevelGoesWithRequireApprovalNone(t *testing.T) {
	t.Parallel()
	for name, h := range holds() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, asProfile(gatetest.Setup{Tenant: "require_approval: none"}))
			c.pat.Call("notes__delete", `{"n":2}`).Want(t, "ok")
			h.setup.Tenant += "\nrequire_approval: none"
			h.impose(c)
			assert.NotContains(t, c.pat.Call("notes__delete", `{"n":2}`).Want(t, h.outcome).Body, approval.ConfirmPath)
		})
	}
}

func TestEachRoundIsHeldToWhatCoversIt(t *testing.T) {
	t.Parallel()
	confirmed := func(c company) string { id := c.ask(c.pat, `{}`); c.confirm(id); return id }
	extended := func(c company) string { id := c.ask(c.pat, `{"n":0}`); assert.NoError(c, c.extend(id)); return id }
	revoke := func(c company, id string) {
		assert.Must(c.Admin.RevokeExtension(c.Context(), gatetest.Operator, admin.Ref{ID: id}))
	}
	const marking = "after_untrusted: require_approval" // The server's own question marks the caller.
	for name, test := range map[string]struct {
		tenant  string
		cover   func(company) string
		between func(c company, id string)
		want    string
	}{
		"confirmed":            {"", confirmed, nil, "ok"},
		"extended":             {"", extended, nil, "ok"},
		"confirmed and marked": {marking, confirmed, nil, "approval_required"},
		"extended and marked":  {marking, extended, nil, "approval_required"},
		"revoked":              {"", extended, revoke, "approval_required"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := company{Company: gatetest.Setup{}.Company(gatetest.New(t))}
			c.Notes = gatetest.Notes(t, upstreamtest.Modern)
			c.Notes.Handle("tools/call", func(call *upstreamtest.Call) {
				if call.Params.Get("inputResponses") != nil {
					call.Text("done")
					return
				}
				call.Reply(`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{}}}}`)
			})
			c.Reapply(asProfile(gatetest.Setup{Tenant: test.tenant}))
			c.pat = c.Person("pat").Modern(`{"elicitation":{}}`)
			id := test.cover(c)
			first := c.pat.Call("notes__delete", `{}`).Want(t, "input_required")
			if test.between != nil {
				test.between(c, id)
			}
			retry := func() gatetest.Reply {
				return c.pat.Send("tools/call", fmt.Sprintf(`{"name":"notes__delete","arguments":{},"inputResponses":{"q":{"action":"accept"}},"requestState":%s}`, first.Result.Get("requestState")))
			}
			second := retry().Want(t, test.want)
			for _, r := range c.RecordsOf("mcp:call:notes") {
				assert.Equal(t, r.Extension == id || r.SelfConfirmed, r.Outcome != "approval_required")
			}
			if test.want != "ok" {
				c.Decide(second.Refusal().Text("approval"), true, "")
				retry().Want(t, "ok")
			}
		})
	}
}

func TestAPersonConfirmsAStepButNotAStart(t *testing.T) {
	t.Parallel()
	const flow = "workflows: [{id: tidy, steps: [{id: clear, tool: notes__delete, arguments: {of: '{{input.of}}'}}, {id: log, tool: notes__put, arguments: {to: operators-own}}]}]\n"
	c := newCompany(t, asProfile(gatetest.Setup{Rest: flow}))
	id := c.pat.Call("mcpgate__tidy", `{"of":1}`).Want(t, "approval_required").Refusal().Text("approval")
	assert.NotContains(t, c.review(id).want(http.StatusOK, "clear").press("confirm").Body, "operators-own")
	c.pat.Call("mcpgate__tidy", `{"of":1}`).Want(t, "ok")

	c.Reapply(asProfile(gatetest.Setup{Agent: "skills: [s]", Rest: flow + "skills: [{id: s, servers: [notes], tools: [mcpgate__tidy], overrides: {mcpgate__tidy: {effect: destructive}}}]"}))
	id = c.pat.Call("mcpgate__tidy", `{"of":2}`).Want(t, "approval_required").Refusal().Text("approval")
	c.review(id).want(http.StatusOK, "it starts a workflow")
	assert.Equal(t, errors.Is(c.extend(id), admin.ErrConflict), true)
}

func TestASuspensionEndsAnExtensionForGood(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{})
	c.Reapply(gatetest.Setup{Rest: fmt.Sprintf("operators: [{id: lead, role: operator, issuer: %q, value: sub-lee}]", c.Issuer.URL)})
	lee := assert.OK(c.Admin.Authenticate(c.Context(), c.Issuer.Token(c.URL+"/v1", issuertest.Claims{"sub": "sub-lee"})))(t)
	bounce := func(name string) {
		c.suspend(name)
		assert.Must(c.Config.Restore(c.Context(), assert.Must(c.Config.Load(c.Context(), nil)), c.Issuer.URL, "sub-"+name, "tester"))
		c.Forget()
	}
	assert.NoError(t, c.extend(c.ask(c.pat, `{}`)))
	c.ask(c.Person("sam"), `{"n":1}`)
	c.pat.Call("notes__delete", `{"n":1}`).Want(t, "ok")
	bounce("pat")
	c.ask(c.Person("pat"), `{"n":1}`)

	assert.OK(c.Admin.Extend(c.Context(), lee, admin.ExtendInput{Decision: admin.Decision{ID: c.ask(c.Bot, `{}`)}, For: config.Duration(time.Hour)}))(t)
	c.Bot.Call("notes__delete", `{"n":1}`).Want(t, "ok")
	bounce("lee")
	c.ask(c.Bot, `{"n":1}`)
}

func TestARestoredOwnersAgentHasNoExtension(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Agent: "owner: pat@example.com"})
	c.pat.Call("notes__get", `{}`).Want(t, "ok")
	id := c.ask(c.Bot, `{}`)
	assert.NoError(t, c.extend(id))
	c.Bot.Call("notes__delete", `{}`).Want(t, "ok")
	c.Clock.Advance(5 * time.Minute) // past that call's deadline
	pat := admin.PersonRef{Person: "pat@example.com"}
	assert.Strings(t, assert.OK(c.Admin.SuspendPerson(c.Context(), gatetest.Operator, admin.SuspendInput{PersonRef: pat}))(t).Ended.Extensions, id)
	assert.OK(c.Admin.RestorePerson(c.Context(), gatetest.Operator, admin.RestoreInput{PersonRef: pat}))(t)
	c.ask(c.Bot, `{"n":1}`)
}
