package notice_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/notice"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const toSlack = "notices: [{id: team, type: slack, url: '${SLACK}', network: private}]"

// A gate is a gateway whose tenant acme has its notices posted to a stand-in for Slack.
type gate struct {
	*gatetest.Gate
	slack *slacktest.Server
	notes *upstreamtest.Server
	bot   gatetest.Client
	root  *api.Client
}

func start(t *testing.T, setup gatetest.Setup) *gate {
	t.Parallel()
	g := &gate{Gate: gatetest.New(t), notes: gatetest.Notes(t, upstreamtest.Stateless)}
	g.slack, g.root = slacktest.Start(t, g.Clock.Now), g.API(gatetest.AdminToken)
	g.Env["SLACK"] = g.slack.WebhookURL
	g.bot = setup.Apply(g.Gate, g.notes)
	return g
}

func (g *gate) ask(arguments string) string {
	g.Helper()
	return g.bot.Call("notes__delete", arguments).Want(g, "approval_required").Refusal().Text("approval")
}

// deliver runs the queued notices on four instances at once, and drops other jobs.
func (g *gate) deliver() {
	var group sync.WaitGroup
	for _, job := range g.TakeJobs() {
		for _, instance := range g.Instances(4) {
			if job.Kind == fleet.JobNotice {
				group.Go(func() { assert.NoError(g, instance.Fleet.Run(g.Context(), job)) })
			}
		}
	}
	group.Wait()
}

// tick is a minute later, on four instances at once.
func (g *gate) tick() {
	g.Clock.Advance(time.Minute)
	var group sync.WaitGroup
	for _, instance := range g.Instances(4) {
		group.Go(func() { assert.NoError(g, instance.Notices.Tick(g.Context())) })
	}
	group.Wait()
	g.deliver()
}

func (g *gate) undelivered() []notice.Notice {
	return assert.OK(api.ListNotices(g.Context(), g.root, admin.NoticeQuery{}))(g).Items
}

func (g *gate) problems(operator identity.Operator) string {
	return fmt.Sprint(assert.OK(g.Admin.Status(g.Context(), operator))(g).Problems)
}

func TestACallWaitsForNoPostAndALostJobLosesNoNotice(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: toSlack})
	id := g.ask(`{"id":7}`)
	g.ask(`{"id":7}`)
	assert.Equal(t, g.slack.Posts(), 0, "posts within the call")
	g.TakeJobs() // as in a restart
	g.tick()
	g.tick()
	assert.Equal(t, g.slack.Posts(), 1, "posts")
	assert.Contains(t, g.slack.Channel()[0].Shown, id, `Arguments: {"id": 7}`)
	assert.Equal(t, len(g.slack.Channel()[0].Buttons), 0, "buttons without a signing secret")
	assert.Equal(t, len(g.undelivered()), 0, "undelivered")
}

func TestAWebhookIsSignedAndRetriedWithOneID(t *testing.T) {
	g := start(t, gatetest.Setup{})
	var bodies []string
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%d.%s", g.Clock.Now().Unix(), body)
		assert.Equal(t, r.Header.Get(egress.HeaderSignature), fmt.Sprintf("v1=%x", mac.Sum(nil)))
		if bodies = append(bodies, string(body)); len(bodies) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer hook.Close()
	g.Env["HOOK"], g.Env["KEY"] = hook.URL, "key"
	setup := gatetest.Setup{Tenant: "notices: [{id: pager, type: webhook, url: '${HOOK}', secret: '${KEY}', network: private}]"}
	g.bot = setup.Apply(g.Gate, g.notes)
	id := g.ask(`{"of":"canary","password":"hunter2hunter2"}`)
	g.deliver()
	g.deliver() // The retry's job comes early.
	assert.Equal(t, len(bodies), 1, "posts")
	g.tick()
	assert.Equal(t, bodies[1], bodies[0])
	assert.Contains(t, bodies[0], `"id":"`+g.undelivered()[0].ID, `"kind":"approval"`, id, "canary")
	assert.NotContains(t, bodies[0], "hunter2")

	setup.Tenant += "\naudit_payloads: none"
	setup.Apply(g.Gate, g.notes)
	g.tick()
	assert.Contains(t, bodies[2], id, `"payloads_omitted":true`)
	assert.NotContains(t, bodies[2], "canary")
	assert.Equal(t, len(g.undelivered()), 0, "undelivered")
}

func TestRetryAfterHoldsEveryNoticeToThatDestination(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: toSlack})
	g.slack.Fail(http.StatusTooManyRequests, "rate_limited", "Retry-After", "150")
	g.ask(`{"id":1}`)
	g.deliver()
	g.slack.Fail(0, "")
	g.ask(`{"id":2}`)
	g.deliver()
	g.tick()
	g.tick()
	assert.Equal(t, g.slack.Posts(), 1, "posts during the pause")
	g.tick()
	assert.Equal(t, len(g.slack.Channel()), 2, "messages after it")
}

func TestAnObsoleteNoticeIsDropped(t *testing.T) {
	for name, change := range map[string]func(g *gate, id string){
		"decided":             func(g *gate, id string) { g.Decide(id, false, "") },
		"destination removed": func(g *gate, _ string) { gatetest.Setup{}.Apply(g.Gate, g.notes) },
		"kind removed": func(g *gate, _ string) {
			gatetest.Setup{Tenant: strings.Replace(toSlack, "}]", ", kinds: [tools]}]", 1)}.Apply(g.Gate, g.notes)
		},
		"tenant replaced": func(g *gate, _ string) {
			g.Apply("tenants: [{id: other}]")
			gatetest.Setup{Tenant: toSlack}.Apply(g.Gate, g.notes)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, gatetest.Setup{Tenant: toSlack})
			change(g, g.ask("{}"))
			g.tick()
			assert.Equal(t, []int{g.slack.Posts(), len(g.undelivered())}, []int{0, 0}, "posts and undelivered")
		})
	}
}

func TestALostNoticeIsVisibleUntilItIsRetried(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: toSlack})
	ctx := t.Context()
	g.slack.Fail(http.StatusGone, "channel_is_archived")
	g.ask("{}")
	g.deliver()
	lost := g.undelivered()[0]
	assert.Equal(t, lost.Status, notice.Lost)
	assert.Contains(t, lost.Error, "410 (channel_is_archived)")
	assert.Contains(t, g.Logs(), `"level":"ERROR","msg":"notice lost"`)
	assert.Equal(t, len(assert.OK(api.Events(ctx, g.root, admin.EventQuery{Type: "notice.lost"}))(t).Items), 1, "events")
	assert.Contains(t, g.problems(gatetest.Operator), "Notices were lost", "team")

	own, stranger := identity.Operator{Role: config.RoleAdmin, Tenant: "acme"}, identity.Operator{Role: config.RoleAdmin, Tenant: "globex"}
	assert.Contains(t, g.problems(own), "Notices were lost")
	assert.NotContains(t, g.problems(stranger), "Notices")
	if _, err := g.Admin.DismissNotice(ctx, stranger, admin.Ref{ID: lost.ID}); !errors.Is(err, admin.ErrNotFound) {
		t.Errorf("another tenant's admin dismissing it: %v", err)
	}
	for _, want := range []error{admin.ErrUpstream, nil, admin.ErrNotFound} {
		if _, err := api.RetryNotice(ctx, g.root, admin.Ref{ID: lost.ID}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		g.slack.Fail(0, "")
	}
	assert.Equal(t, len(g.slack.Channel()), 1, "messages")
	assert.NotContains(t, g.problems(gatetest.Operator), "Notices")
}

func TestRetriesBackOffAndEnd(t *testing.T) {
	for ttl, want := range map[string]string{"2h": "status 503", "20m": "status 503, and the request expired before this destination took it"} {
		t.Run(ttl, func(t *testing.T) {
			g := start(t, gatetest.Setup{Tenant: toSlack, Rest: "settings: {approvals: {ttl: " + ttl + "}}"})
			g.slack.Fail(http.StatusServiceUnavailable, g.slack.WebhookURL)
			g.ask("{}")
			for range 72 {
				g.Clock.Advance(time.Minute)
				assert.NoError(t, g.Notices.Tick(t.Context()))
				g.RunJobs()
			}
			lost := g.undelivered()[0]
			if lost.Status != notice.Lost || !strings.HasSuffix(lost.Error, want) || lost.Attempts < 5 || lost.Attempts > 20 {
				t.Errorf("got %+v", lost)
			}
			assert.NotContains(t, g.Logs(), slacktest.Token)
		})
	}
}

func TestANoticeThatCannotBeStoredIsReported(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: toSlack})
	request, view := g.Decide(g.ask("{}"), true, ""), assert.OK(g.View(t.Context()))(t)
	g.FailStore(storetest.Down)
	g.Notices.Announce(t.Context(), view, *request)
	assert.Contains(t, g.Logs(), `"level":"ERROR","msg":"notice lost"`)
}

func TestATestNamesItsFailureAndNoPartOfTheURL(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: `notices:
  - {id: good, type: slack, url: '${SLACK}', network: private}
  - {id: public, type: slack, url: '${SLACK}'}
  - {id: dropped, type: slack, url: '${DROPPED}', network: private}
  - {id: unset, type: slack, url: '${secret:unset}'}`})
	dropping := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dropping.Close()
	g.Env["DROPPED"] = dropping.URL + "/" + slacktest.Token
	tested := assert.OK(api.TestNotices(t.Context(), g.root, admin.TestNoticesInput{Tenant: "acme"}))(t).Destinations
	assert.Equal(t, tested[0].Error, "")
	for i, want := range []string{"network: private", "connection", "${secret:unset}"} {
		assert.Contains(t, tested[i+1].Error, want)
	}
	assert.Equal(t, g.slack.Posts(), 1, "posts")
	assert.NotContains(t, string(wire.MustMarshal(tested))+g.Logs(), slacktest.Token, "127.0.0.1")
}

func TestTheApprovalWebhookLinksOnlyToTheConsole(t *testing.T) {
	g := start(t, gatetest.Setup{Rest: "settings: {approvals: {webhook: {url: '${SLACK}', network: private}}}"})
	id := g.ask(`{"url":"https://evil.test/a.png","note":"<!channel>"}`)
	m := g.slack.Channel()[0]
	assert.Strings(t, m.Links, g.URL+"/console/approvals/"+id)
	assert.Strings(t, append(m.Unfurled, m.Mentions...))
}
