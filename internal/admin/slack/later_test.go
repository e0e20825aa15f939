package slack_test

import (
	"testing"
	"time"

	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func ruled(condition string) string {
	return `rules: [{id: big, action: require_approval, cedar: 'forbid (principal, action, resource == Tool::"notes__delete") when { ` + condition + ` };'}]`
}

func TestAReadAfterTheMessageTakesTheConsole(t *testing.T) {
	for mode, test := range map[string]struct {
		wait time.Duration
		want string
	}{
		"require_approval":           {time.Second, "has read untrusted text since"},
		"observe":                    {time.Second, "has read untrusted text since"},
		"require_approval # at once": {0, "now held by tenant.require_approval, tenant.after_untrusted"},
	} {
		t.Run(mode, func(t *testing.T) {
			g := start(t, gatetest.Setup{Server: "untrusted: true", Tenant: "after_untrusted: " + mode})
			id, m := g.ask("notes__delete", "{}")
			g.Clock.Advance(test.wait)
			g.bot.Call("notes__get", "").Want(t, "ok")
			assert.Contains(t, g.click(byOlga(m, "Approve")), test.want, "use the console")
			g.wantStatus(id, approval.Pending)
			g.click(byOlga(m, "Deny"))
			g.wantStatus(id, approval.Denied)
		})
	}
}

func TestAButtonApprovesOnlyWhatItsMessageSaysHoldsTheCall(t *testing.T) {
	g := start(t, gatetest.Setup{})
	small, before := g.ask("notes__delete", `{"n":1}`)
	big, stale := g.ask("notes__delete", `{"n":2}`)
	g.bot.Call("notes__delete", `{"n":3}`) // Its notice is posted only after the repeat below.
	g.bot = gatetest.Setup{Tenant: toSlack, Rest: settings + olga + ruled("context.arguments.n > 1")}.Apply(g.Gate, g.notes)
	assert.Contains(t, g.click(byOlga(stale, "Approve")), "now held by tenant.require_approval, rule:big", "use the console")
	g.wantStatus(big, approval.Pending)
	g.click(byOlga(before, "Approve"))
	g.wantStatus(small, approval.Approved)

	for _, arguments := range []string{`{"n":3}`, `{"n":4}`} {
		id, m := g.ask("notes__delete", arguments)
		assert.Contains(t, m.Shown, "Held by: tenant.require_approval, rule:big\n")
		g.click(byOlga(m, "Approve"))
		g.wantStatus(id, approval.Approved)
	}
}

func TestALaterRuleAboutAGroupTakesTheConsole(t *testing.T) {
	g := newGate(t)
	setup := gatetest.Setup{Tenant: toSlack, Rest: settings + "operators: [{id: olga@acme.test, role: operator, slack: {workspace: T0ACME, user: U0OLGA}}]\n"}
	company := setup.Company(g.Gate)
	g.bot = company.Person("pat", "interns")
	id, m := g.ask("notes__delete", "{}")
	assert.Contains(t, m.Shown, "Person: pat@example.com")
	setup.Rest += ruled(`principal.groups.contains("interns")`)
	company.Reapply(setup)
	assert.Contains(t, g.click(byOlga(m, "Approve")), "a rule about a group")
	g.wantStatus(id, approval.Pending)

	id, m = g.ask("notes__delete", `{"n":1}`)
	g.click(byOlga(m, "Approve"))
	g.wantStatus(id, approval.Approved)
}

func TestTheMessageNamesTheOwnerAndTheRun(t *testing.T) {
	g := start(t, gatetest.Setup{Agent: "owner: olga"})
	g.bot = g.bot.With("Mcpgate-Run", "<!channel>")
	_, m := g.ask("notes__delete", "{}")
	assert.Contains(t, m.Shown, "Owner: olga\n", `Run: \u003c!channel>`)
	assert.NotContains(t, m.Shown, "Person:")
}

func TestAModelsAnswerHasNoApproveButton(t *testing.T) {
	g := newGate(t)
	g.notes = gatetest.Notes(t, upstreamtest.Stateful)
	g.notes.Handle("tools/call", func(c *upstreamtest.Call) {
		c.Ask("sampling/createMessage", `{"messages":[],"maxTokens":9}`)
		c.Text("")
	})
	bot := gatetest.Setup{Server: "untrusted: true\nallow_sampling: true", Tenant: toSlack + "after_untrusted: require_approval", Rest: settings + olga}.Apply(g.Gate, g.notes)
	bot.Initialized(`{"sampling":{}}`).Answering(`{"role":"assistant","model":"m","content":{"type":"text","text":"canary"}}`).Call("notes__get", "")
	g.Settle()
	g.RunJobs()
	m := g.slack.Channel()[0]
	assert.Contains(t, m.Shown, "a model's answer")
	assert.NotContains(t, m.Shown, "canary")
	assert.Equal(t, m.Button("Approve"), slacktest.Button{})
	forged := byOlga(m, "Deny")
	forged.Button.Label, forged.Button.ActionID = "Approve", "Approve"
	assert.Contains(t, g.click(forged), "cannot be approved in Slack")
}
