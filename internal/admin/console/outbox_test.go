package console_test

import (
	"net/http"
	"testing"

	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestLostNoticesAreRetriedAndDismissed(t *testing.T) {
	t.Parallel()
	g := &twoTenants{gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)}
	slack := slacktest.Start(t, g.Clock.Now)
	g.Env["SLACK"] = slack.WebhookURL
	bot := gatetest.Setup{
		Tenant: "notices: [{id: team, type: slack, url: '${SLACK}', network: private}]", Rest: "operators: [{id: reader, role: auditor}]",
	}.Apply(g.Gate, g.upstream)
	slack.Fail(http.StatusGone, "channel_is_archived")
	g.ask(bot, "notes__delete", `{"id":1}`)
	g.ask(bot, "notes__delete", `{"id":2}`)
	g.RunJobs()

	b := g.asAdmin()
	b.get("./").want(200, "Notices were lost")
	g.as("reader").get("access/notices").want(200, "channel_is_archived").lacks("Dismiss", "Send a test", slacktest.Token)
	b.post("access/notices/test", "tenant", "acme", "from", "access/notices").want(502, "did not take the test")
	slack.Fail(0, "")
	b.post("access/notices/test", "tenant", "acme").want(200, "The test was delivered")
	b.post("access/notices/retry", "notice", b.get("access/notices").hidden("notice")).want(200, "Delivered the notice to team")
	b.post("access/notices/dismiss", "notice", b.get("access/notices").hidden("notice")).want(200, "No notice is lost or pending")
	assert.Equal(t, len(slack.Channel()), 2, "messages")
}
