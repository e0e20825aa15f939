package console_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// decide sends the form of a request's page with one of its verbs.
func (p page) decide(verb string, pairs ...string) page {
	request := strings.TrimPrefix(p.url.String(), p.root)
	return p.post(request+"/"+verb, append(pairs, "seen", p.hidden("seen"), "from", request)...)
}

func TestTheQueueNamesAgentsAsTheyArrived(t *testing.T) {
	g := newTwoTenants(t)
	g.ask(g.Client("owned"), "notes__delete_note", `{"n":"first"}`)
	g.ask(g.Client("ci"), "notes__delete_note", `{"n":"second"}`)
	if text := g.asAdmin().get("approvals").text(); !regexp.MustCompile(`first.* owned ?acme · owner oncall .*second.* ci ?acme`).MatchString(text) {
		t.Error(text)
	}
}

func TestARequestsPageSaysWhatIsTrue(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci")
	ask := func() page {
		return b.get(g.ask(client, "notes__delete_note", `{"secret":"prod/db","a":"[REDACTED]"}`))
	}

	first := ask().want(200, "[REDACTED 7 bytes #", "text that looks like a masked value")
	tooLong := "one\n" + strings.Repeat("a", 1000)
	assert.Contains(t, first.decide("deny", "reason", tooLong).want(400, "limit is 1000").body, tooLong)
	first.decide("deny", "reason", "not today").want(200, "Denial ends", "in 60 min")
	first.decide("approve").want(412, "already denied")

	g.Clock.Advance(time.Hour)
	approved := ask().want(200, "The same call was denied by oncall", "not today").decide("approve").want(200, "Withdraw the approval")
	approved.decide("withdraw", "reason", "my mistake").want(200, "withdrawn", "my mistake").lacks("Withdraw the approval", "will run")

	approved = ask().want(200, "approved and withdrawn").decide("approve")
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Drop() })
	client.Call("notes__delete_note", `{"secret":"prod/db","a":"[REDACTED]"}`).Want(t, "outcome_unknown")
	approved.decide("withdraw").want(409, "already taken", "outcome unknown").lacks("Ran")

	request := g.ask(client, "notes__delete_note", `{}`)
	stale := b.get(request).want(200, "Approve this call")
	assert.Must(g.Admin.RevokeTools(g.Context(), gatetest.Operator, admin.RevokeInput{Tools: []string{"notes__delete_note"}}))
	b.get(request).want(200, "can no longer run, because the tool has been revoked").lacks("Approve this call", "will run")
	stale.decide("approve").want(409, "it was not approved")
}

func TestExtendingAndRevoking(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci").With("Mcpgate-Run", "<i>")
	asked := b.get(g.ask(client, "notes__delete_note", `{}`)).want(200, "Approve more calls of this tool", "Only in the run")
	asked.decide("extend", "for", "9h").want(409, "max_extension, which is 8h")
	extended := asked.decide("extend", "for", "1h", "this_run", "on").want(200, "Its extension", "in this run")
	asked.decide("extend", "for", "8h").want(412, "already approved")
	record := g.Recorded(func() { client.Call("notes__delete_note", `{"n":1}`).Want(t, "ok") })
	b.get("audit/calls/"+record.Call).want(200, "Extension", record.Extension)
	assert.NotContains(t, b.get("approvals/extensions").want(200, "notes__delete_note", "by oncall").body, "<i>")
	extended.decide("revoke").want(200, "can still run once", "oncall revoked that")
	b.get("approvals/extensions").want(200, "No approval is extended")
}
