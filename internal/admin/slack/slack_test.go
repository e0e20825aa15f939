package slack_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/slack"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	toSlack  = "notices: [{id: team, type: slack, url: '${SLACK}', network: private}]\n"
	settings = "settings: {slack: {signing_secret: '${SIGNING}'}}\n"
	olga     = "operators: [{id: olga, role: operator, slack: {workspace: T0ACME, user: U0OLGA}}]\n"
)

type gate struct {
	*gatetest.Gate
	slack *slacktest.Server
	notes *upstreamtest.Server
	bot   gatetest.Client
}

func newGate(t *testing.T) *gate {
	t.Parallel()
	g := &gate{Gate: gatetest.New(t), notes: gatetest.Notes(t, upstreamtest.Stateless)}
	g.slack = slacktest.Start(t, g.Clock.Now)
	g.Env["SLACK"], g.Env["SIGNING"] = g.slack.WebhookURL, slacktest.SigningSecret
	return g
}

func start(t *testing.T, setup gatetest.Setup) *gate {
	g := newGate(t)
	setup.Tenant, setup.Rest = toSlack+setup.Tenant, settings+olga+setup.Rest
	g.bot = setup.Apply(g.Gate, g.notes)
	return g
}

// ask opens a request, and returns it with its message.
func (g *gate) ask(tool, arguments string) (string, slacktest.Message) {
	g.Helper()
	id := g.bot.Call(tool, arguments).Want(g, "approval_required").Refusal().Text("approval")
	g.RunJobs()
	channel := g.slack.Channel()
	return id, channel[len(channel)-1]
}

func byOlga(m slacktest.Message, label string) slacktest.Click {
	return slacktest.Click{Message: m, Button: m.Button(label), User: "U0OLGA"}
}

// click returns what the person alone was told.
func (g *gate) click(c slacktest.Click) string {
	g.Helper()
	assert.Equal(g, g.slack.Request(c).Send(g, g.URL+slack.Path), http.StatusOK)
	return g.slack.Told(c.User)
}

func (g *gate) wantStatus(id string, want approval.Status) {
	g.Helper()
	assert.Equal(g, assert.OK(g.Admin.Approval(g.Context(), gatetest.Operator, admin.Ref{ID: id}))(g).Status, want)
}

func TestAButtonDecidesOnce(t *testing.T) {
	g := start(t, gatetest.Setup{})
	_, m := g.ask("notes__delete", `{"id":7}`)
	request := g.slack.Request(byOlga(m, "Approve"))
	request.Send(t, g.URL+slack.Path)
	request.Send(t, g.Instance().URL+slack.Path)
	records := g.RecordsOf("admin:approval:")
	assert.Equal(t, []any{len(records), records[0].Operator, g.slack.Told("U0OLGA")}, []any{1, "olga", ""})
	replaced := g.slack.Channel()[0]
	assert.Contains(t, replaced.Shown, `{"id": 7}`, "Approved by olga.")
	assert.Equal(t, len(replaced.Buttons)+len(replaced.Unfurled), 0, "buttons and previews")
	assert.Contains(t, g.click(byOlga(m, "Deny")), "already approved")
	g.bot.Call("notes__delete", `{"id":7}`).Want(t, "ok")

	_, m = g.ask("notes__delete", "")
	assert.Contains(t, m.Shown, "Arguments: {}")
	assert.Equal(t, g.click(byOlga(m, "Deny")), "")
	g.bot.Call("notes__delete", "").Want(t, "approval_denied")
}

func TestOnlyWhatSlackSignedJustNowCounts(t *testing.T) {
	g := start(t, gatetest.Setup{})
	id, m := g.ask("notes__delete", "{}")
	good, now := g.slack.Request(byOlga(m, "Approve")), g.Clock.Now()
	for name, request := range map[string]slacktest.Request{
		"unsigned":        {Body: good.Body, Timestamp: good.Timestamp},
		"another secret":  slacktest.Sign(good.Body, "another", now),
		"old":             slacktest.Sign(good.Body, slacktest.SigningSecret, now.Add(-301*time.Second)),
		"ahead":           slacktest.Sign(good.Body, slacktest.SigningSecret, now.Add(302*time.Second)),
		"other body":      {Body: good.Body + "&a=b", Timestamp: good.Timestamp, Signature: good.Signature},
		"other timestamp": {Body: good.Body, Timestamp: "0" + good.Timestamp, Signature: good.Signature},
	} {
		assert.Equal(t, request.Send(t, g.URL+slack.Path), http.StatusUnauthorized, name)
	}
	assert.Equal(t, slacktest.Sign("ssl_check=1", slacktest.SigningSecret, now).Send(t, g.URL+slack.Path), http.StatusOK)
	gatetest.Setup{Tenant: toSlack, Rest: olga}.Apply(g.Gate, g.notes)
	assert.Equal(t, slacktest.Sign(good.Body, "", now).Send(t, g.URL+slack.Path), http.StatusUnauthorized, "with no secret set")
	g.wantStatus(id, approval.Pending)
}

func TestWhoMayClick(t *testing.T) {
	g := newGate(t)
	apply := func(notices, role string) {
		g.Apply(`%s
servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [delete]}]
tenants: [{id: globex}, {id: acme, allow_servers: [notes], %s}]
agents: [{id: bot, tenant: acme, owner: owen}]
operators:
  - {id: olga, role: operator, slack: {workspace: T0ACME, user: U0OLGA}}
  - {id: owen, role: admin, slack: {workspace: T0ACME, user: U0OWEN}}
  - {id: audrey, role: %s, slack: {workspace: T0ACME, user: U0AUDREY}}
  - {id: gil, role: admin, tenant: globex, slack: {workspace: T0ACME, user: U0GIL}}`, settings, g.notes.URL, strings.TrimSpace(notices), role)
	}
	apply(toSlack, "auditor")
	g.bot = g.Client("bot")
	id, m := g.ask("notes__delete", "{}")
	for _, test := range []struct{ user, workspace, want string }{
		{"U0NOBODY", "", "slack: {workspace: T0ACME, user: U0NOBODY}"},
		{"U0OLGA", "T0GUEST", "No operator's entry"},
		{"U0OWEN", "", "this is your own call"},
		{"U0AUDREY", "", "takes the role operator"},
		{"U0GIL", "", "no such approval request"},
	} {
		assert.Contains(t, g.click(slacktest.Click{Message: m, Button: m.Button("Approve"), User: test.user, Workspace: test.workspace, Name: "olga"}), test.want)
	}
	assert.Equal(t, fmt.Sprint(g.slack.Channel()), fmt.Sprint([]slacktest.Message{m}), "the channel")

	refused := g.slack.Request(slacktest.Click{Message: m, Button: m.Button("Approve"), User: "U0AUDREY"})
	refused.Send(t, g.URL+slack.Path)
	apply(toSlack, "operator")
	refused.Send(t, g.URL+slack.Path)
	apply("notices: []", "operator")
	g.click(byOlga(m, "Approve"))
	g.wantStatus(id, approval.Pending)
}

func TestAPersonCannotApproveTheirOwnCall(t *testing.T) {
	g := newGate(t)
	company := gatetest.Setup{}.Company(g.Gate)
	g.bot = company.Person("pat")
	id := g.bot.Call("notes__delete", "{}").Want(t, "approval_required").Refusal().Text("approval")
	pat := assert.OK(g.Admin.Approval(t.Context(), gatetest.Operator, admin.Ref{ID: id}))(t)
	for i, test := range []struct{ entry, owner, want string }{
		{entry: "id: o, ISSUER, value: '" + pat.Subject + "'", want: "this is your own call"},
		{entry: "id: o, ISSUER, claim: email, value: " + strings.ToUpper(pat.Person), want: "this is your own call"},
		{entry: "id: " + pat.Person, want: "this is your own call"},
		{entry: "id: o, ISSUER, value: other"},
		{entry: "id: o, ISSUER, claim: email, value: olga@acme.test"},
		{entry: "id: o, ISSUER, claim: email, value: olga@acme.test", owner: "o", want: "this is your own call"},
		{entry: "id: olga@acme.test, ISSUER, value: other", owner: "olga@acme.test", want: "this is your own call"},
		{entry: "id: olga@acme.test, ISSUER, value: other", owner: "sam@acme.test"},
		{entry: "id: o, ISSUER, value: other", owner: "olga@acme.test", want: "could be your own"},
		{entry: "id: o, ISSUER, value: other", owner: "olga", want: "could be your own"},
	} {
		entry := strings.Replace(test.entry, "ISSUER", "issuer: '"+pat.Issuer+"'", 1)
		agent := company.Reapply(gatetest.Setup{
			Tenant: toSlack, Agent: "owner: '" + test.owner + "'",
			Rest: settings + "operators: [{role: admin, slack: {workspace: T0ACME, user: U0OLGA}, " + entry + "}]",
		})
		if test.owner != "" {
			g.bot = agent
		}
		id, m := g.ask("notes__delete", fmt.Sprintf(`{"id":%d}`, i))
		assert.Contains(t, g.click(byOlga(m, "Approve")), test.want)
		g.wantStatus(id, map[bool]approval.Status{true: approval.Approved, false: approval.Pending}[test.want == ""])
	}
}

func TestTheMessageShowsTheArgumentsExactlyAndInert(t *testing.T) {
	g := start(t, gatetest.Setup{})
	for arguments, want := range map[string]string{
		`{"n":9007199254740993,"f":1.10}`:                        `{"n": 9007199254740993, "f": 1.10}`,
		`{"run":"a && b > c","md":"*a* _b_ :wave: ` + "```\"}":   `"a && b > c", "md": "*a* _b_ :wave: ` + "```",
		`{"to":"<!channel> <@U1> <https://evil.test|ok> &lt;"}`:  `\u003c!channel> \u003c@U1> \u003chttps://evil.test|ok> \u0026lt;`,
		`{"url":"https://evil.test/a.png","run":"\u0072m café"}`: `"https://evil.test/a.png", "run": "rm café"`,
		"{\"a\":\"\u202eb\u200b\u3164\u05d0\u201d😀\\nCall: x\"}": `\u202eb\u200b\u3164\u05d0\u201d\ud83d\ude00\nCall: x`,
		`{"a":"` + strings.Repeat("x", 2800) + `END"}`:           "END",
	} {
		id, m := g.ask("notes__delete", arguments)
		assert.Contains(t, m.Shown, want)
		_, shown, _ := strings.Cut(m.Shown, "Arguments: ")
		shown, _, _ = strings.Cut(shown, "\n")
		var got, sent map[string]any
		assert.NoError(t, json.Unmarshal([]byte(shown), &got))
		assert.NoError(t, json.Unmarshal([]byte(arguments), &sent))
		assert.Equal(t, got, sent)
		assert.Strings(t, m.Links, g.URL+"/console/approvals/"+id)
		assert.Strings(t, append(m.Unfurled, m.Mentions...))
		g.click(byOlga(m, "Approve"))
		g.wantStatus(id, approval.Approved)
	}
}

func TestWhatIsNotAllShownIsNotApproved(t *testing.T) {
	for name, test := range map[string]struct {
		gatetest.Setup
		tool, arguments, want string
	}{
		"long":                            {arguments: `{"a":"` + strings.Repeat("x", 3000) + `canary"}`, want: "too long"},
		"longer":                          {arguments: `{"a":"` + strings.Repeat("x", 20000) + `canary"}`, want: "too long"},
		"long escaped":                    {arguments: `{"a":"` + strings.Repeat("\u200b", 600) + `canary"}`, want: "too long"},
		"masked":                          {arguments: `{"password":"canary123"}`, want: "masked"},
		"masked only outside the console": {arguments: `{"password":"my canary words"}`, want: "masked"},
		"imitation":                       {arguments: `{"a":"[REDACTED]"}`, want: "masked"},
		"no payloads":                     {Setup: gatetest.Setup{Tenant: "audit_payloads: none"}, arguments: `{"a":"canary"}`, want: "not sent to Slack"},
		"marked":                          {Setup: gatetest.Setup{Server: "untrusted: true", Tenant: "after_untrusted: require_approval"}, tool: "notes__put", want: "untrusted text"},
		"workflow": {
			Setup: gatetest.Setup{Rest: "workflows: [{id: w, steps: [{id: a, tool: notes__delete}, {id: b, tool: notes__put}]}]"}, tool: "mcpgate__w", want: "workflow",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, test.Setup)
			g.bot.Call("notes__get", "").Want(t, "ok")
			id, m := g.ask(cmp.Or(test.tool, "notes__delete"), test.arguments)
			assert.Contains(t, m.Shown, "This is not the whole request", test.want)
			assert.NotContains(t, m.Shown, "canary")
			assert.Equal(t, m.Button("Approve"), slacktest.Button{})

			forged := byOlga(m, "Deny")
			forged.Button.Label, forged.Button.ActionID = "Approve", "Approve"
			assert.Contains(t, g.click(forged), "cannot be approved in Slack")
			g.click(byOlga(m, "Deny"))
			g.wantStatus(id, approval.Denied)
		})
	}
}

func TestAButtonApprovesOnlyUnderItsOwnWords(t *testing.T) {
	g := start(t, gatetest.Setup{})
	_, harmless := g.ask("notes__delete", `{"id":"draft"}`)
	id, m := g.ask("notes__delete", `{"id":"all"}`)
	moved, relabelled := byOlga(m, "Approve"), byOlga(m, "Approve")
	moved.Message, relabelled.Button.Label = harmless, "Deny"
	assert.Contains(t, g.click(moved), "does not show exactly what would run")
	g.click(relabelled)
	g.wantStatus(id, approval.Pending)
}

func TestAReplyGoesToNoOtherOrigin(t *testing.T) {
	g := start(t, gatetest.Setup{})
	id, m := g.ask("notes__delete", "{}")
	elsewhere, click := slacktest.Start(t, g.Clock.Now), byOlga(m, "Approve")
	click.ResponseURL = elsewhere.WebhookURL
	g.click(click)
	g.wantStatus(id, approval.Approved)
	assert.Equal(t, elsewhere.Posts(), 0, "posts")
	assert.Contains(t, g.Logs(), "Slack was not told")
	assert.NotContains(t, g.Logs(), slacktest.Token)
}

func TestASlackAccountDoesNotPassToAnotherPerson(t *testing.T) {
	g := newGate(t)
	company := gatetest.Setup{}.Company(g.Gate)
	issuer := assert.OK(g.View(t.Context()))(t).Issuers[0].URL
	g.bot = company.Reapply(gatetest.Setup{Tenant: toSlack, Rest: settings + strings.Replace(olga, "role:", "issuer: '"+issuer+"', value: olga, role:", 1)})
	_, m := g.ask("notes__delete", "{}")
	edit := assert.OK(g.Admin.UpdateOperator(t.Context(), gatetest.Operator, admin.UpdateOperatorInput{ID: "olga", Value: new("sam")}))(t)
	assert.Contains(t, fmt.Sprint(edit.Warnings), "Slack account")
	assert.Contains(t, g.click(byOlga(m, "Approve")), "No operator's entry")
}

func TestASuspendedOperatorsClickDoesNothing(t *testing.T) {
	g := newGate(t)
	company := gatetest.Setup{}.Company(g.Gate)
	g.bot = company.Reapply(gatetest.Setup{
		Tenant: toSlack, Rest: settings + "operators: [{id: o, role: operator, issuer: '" + company.Issuer.URL + "', value: sub-olga, slack: {workspace: T0ACME, user: U0OLGA}}]",
	})
	id, m := g.ask("notes__delete", "{}")
	assert.OK(g.Admin.SuspendPerson(t.Context(), gatetest.Operator, admin.SuspendInput{PersonRef: admin.PersonRef{Person: company.Issuer.URL + "#sub-olga"}}))(t)
	for _, button := range []string{"Approve", "Deny"} {
		assert.Contains(t, g.click(byOlga(m, button)), "suspended")
	}
	g.wantStatus(id, approval.Pending)
}
