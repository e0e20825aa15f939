package judge_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
)

// summarize returns a line for each group of a report, in a fixed order.
func summarize(report *judge.Report) []string {
	lines := []string{fmt.Sprint(report.Unchanged, " of ", report.Calls, " same")}
	for list, groups := range map[string][]judge.Group{
		"refused": report.NowRefused, "allowed": report.NewlyAllowed, "approval": report.NowNeedApproval, "no approval": report.NoLongerNeedApproval, "unjudged": report.Unjudged,
	} {
		for _, g := range groups {
			lines = append(lines, fmt.Sprint(list, " ", g.Calls, " ", g.Tool, " ", g.Rule))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestAReplayGivesNoFalseAllClear(t *testing.T) {
	const root = "sandbox: {root: '/srv/{run}'}"
	flow := fmt.Sprintf(refundOne, "")
	const skill = "skills: [{id: s, servers: [shop], tools: [mcpgate__refund_one]%s}]\n"
	live := oneAgent + flow + fmt.Sprintf(skill, "")
	s := newShop(t, root, live)
	client := s.Client("bot")
	client.At("/mcp/skills/s").Call("mcpgate__refund_one", `{"amount":5}`).Want(t, "ok")
	client.Call("shop__save", `{"path":"a"}`).Want(t, "ok")
	client.With("Mcpgate-Run", "r1").Call("shop__save", `{"path":"a"}`).Want(t, "ok")
	client.Call("shop__fetch", `{"url":"example.com","token":"hunter2"}`).Want(t, "ok")
	client.Call("mcpgate__approval_status", `{"id":"none"}`)

	for _, c := range []struct {
		name, server, rest string
		want               []string
	}{
		{"no change", root, live, []string{"6 of 6 same"}},
		{"the workflow goes", root, oneAgent + "skills: [{id: s, servers: [shop]}]", []string{
			"3 of 6 same", "refused 1 mcpgate__refund_one tenant.grant", "refused 1 shop__get workflow:refund_one", "refused 1 shop__refund workflow:refund_one"}},
		{"an override for a step", root, oneAgent + flow + fmt.Sprintf(skill, ", overrides: {shop__refund: {require_approval: true}}"), []string{
			"4 of 6 same", "approval 1 mcpgate__refund_one skill:s.require_approval", "approval 1 shop__refund skill:s.require_approval"}},
		{"other steps", root, strings.Replace(live, `"{{input.amount}}"`, "five", 1), []string{
			"3 of 6 same", "refused 1 mcpgate__refund_one schema", "unjudged 1 shop__get workflow.steps", "unjudged 1 shop__refund workflow.steps"}},
		{"paths under a run's root", root + ", tools: {save: {paths: [path]}}", live, []string{"5 of 6 same", "refused 1 shop__save sandbox.run"}},
		{"a misspelt guard", root + ", tools: {save: {paths: [file]}}", live, []string{"4 of 6 same", "refused 2 shop__save tool.guard"}},
		{"a rule on what is masked", root, live + `rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"shop__fetch") when { context.arguments.token == "x" };'}]`,
			[]string{"5 of 6 same", "unjudged 1 shop__fetch rule:r"}},
		{"another address", root + ", transport: sse", live, []string{
			"0 of 6 same", "unjudged 1 mcpgate__refund_one catalog", "unjudged 1 shop__fetch catalog", "unjudged 1 shop__get catalog", "unjudged 1 shop__refund catalog", "unjudged 2 shop__save catalog"}},
	} {
		assert.Equal(t, summarize(s.plan(c.server, c.rest).Replay), c.want, c.name)
	}
	assert.Equal(t, s.plan(root, live).Replay.UnusedGrants, []judge.UnusedGrant{{Tenant: "acme", Server: "shop", Tools: []string{"shop__close"}}})
}

func TestAReplayPlacesATokenByItsRecord(t *testing.T) {
	const rest = oneAgent + "issuers: [{url: 'https://login.example', tenant: acme}]\n"
	s := newShop(t, "tools: {close: {scopes: [admin]}}", rest)
	for i, change := range []func(*audit.Record){
		func(*audit.Record) {},
		func(r *audit.Record) { r.Agent = "bot" }, // The profile lacks the token's scope, so it was refused already.
		func(r *audit.Record) { r.ReadOnly = true },
		func(r *audit.Record) { r.Arguments, r.ArgumentsCut = []byte(`"{\"id\":"`), true },
	} {
		record := audit.Record{
			Call: audit.NewID(s.Clock.Now()), Phase: audit.PhaseOutcome, Action: "mcp:call:shop:close", Server: "shop", Tool: "shop__close", Name: "close", Outcome: audit.OutcomeOK,
			Tenant: "acme", Issuer: "https://login.example", Subject: fmt.Sprint("u", i), Scopes: []string{"admin"},
		}
		change(&record)
		assert.NoError(t, s.Audit.Write(t.Context(), &record, time.Hour))
	}
	assert.Strings(t, summarize(s.plan("tools: {close: {scopes: [admin], effect: write}}", rest).Replay), "2 of 4 same", "no approval 2 shop__close tenant.require_approval")
	assert.Strings(t, summarize(s.plan("", oneAgent).Replay), "2 of 4 same", "refused 2 shop__close issuers")
}

func TestAReplayFailsWithItsSource(t *testing.T) {
	view, broken := config.NewView(&config.Document{}), errors.New("broken")
	records := func(audit.Filter) iter.Seq2[audit.Record, error] {
		return func(yield func(audit.Record, error) bool) { yield(audit.Record{}, broken) }
	}
	if _, err := judge.Replay(t.Context(), view, view, nil, time.Time{}, records); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
