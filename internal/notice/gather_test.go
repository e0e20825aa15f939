package notice_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func shown(s *slacktest.Server) (all string) {
	for _, m := range s.Channel() {
		all += m.Shown
	}
	return all
}

func TestEachTenantHearsOnceOfItsOwnAmong500ChangedTools(t *testing.T) {
	g := start(t, gatetest.Setup{})
	var names, changed, tenants []string
	for i := range 500 {
		names = append(names, fmt.Sprintf("t%03d", i))
		changed = append(changed, fmt.Sprintf(`{"name":"t%03d","inputSchema":{"type":"object","maxProperties":1}}`, i))
	}
	channels := map[string]*slacktest.Server{}
	for tenant, grant := range map[string]string{
		"whole": "allow_servers: [big]", "named": "allow_tools: [big__t001]", "grouped": "groups: [{name: g, allow_tools: [big__t498]}]",
		"flow": "allow_workflows: [w]", "none": "description: nothing",
	} {
		channels[tenant] = slacktest.Start(t, g.Clock.Now)
		g.Env[tenant] = channels[tenant].WebhookURL
		tenants = append(tenants, fmt.Sprintf("{id: %s, %s, notices: [{id: team, type: slack, url: '${%[1]s}', network: private}]}", tenant, grant))
	}
	g.notes.SetTools(gatetest.Tools(names...)...)
	g.Apply("servers: [{id: big, url: %s, network: private, enabled: true, allow_tools: [%s]}]\ntenants: [%s]\nworkflows: [{id: w, steps: [{id: s, tool: big__t499}]}]",
		g.notes.URL, strings.Join(names, ", "), strings.Join(tenants, ", "))
	g.tick()
	g.notes.SetTools(changed...)
	g.Discover("big")
	g.tick()
	g.tick()

	assert.Equal(t, channels["none"].Posts(), 0, "posts to a tenant without the server")
	assert.Equal(t, channels["whole"].Posts(), 1, "posts")
	assert.Contains(t, shown(channels["whole"]), "The tool t000 of big changed its schema", "And 480 more")
	for tenant, tool := range map[string]string{"named": "t001", "grouped": "t498", "flow": "t499"} {
		text := shown(channels[tenant])
		assert.Contains(t, text, "The tool "+tool)
		assert.Equal(t, strings.Count(text, "The tool"), 1, "tools told to "+tenant)
		assert.NotContains(t, text, "more", "whole")
	}
}

func TestAFlappingDiscoveryIsToldOnceAnHour(t *testing.T) {
	g := start(t, gatetest.Setup{Tenant: toSlack})
	flap := func() {
		g.notes.Intercept(func(c *upstreamtest.Call) bool { c.Status(http.StatusForbidden, "globex's words"); return true })
		g.Discover("notes")
		g.notes.Intercept(nil)
		g.Discover("notes")
		g.tick()
	}
	for range 5 {
		flap()
	}
	assert.Equal(t, g.slack.Posts(), 1, "posts")
	g.Clock.Advance(time.Hour)
	flap()
	assert.Equal(t, strings.Count(shown(g.slack), "The discovery of notes failed"), 2, "notices")
	assert.NotContains(t, shown(g.slack), "globex")
}

func TestABreakerIsToldOnceToThoseThatItHoldsBack(t *testing.T) {
	for name, test := range map[string]struct {
		fail       func(*upstreamtest.Call) bool
		want       string
		toStranger int
	}{
		"the server's": {func(c *upstreamtest.Call) bool { c.Status(http.StatusServiceUnavailable, "down"); return true }, "The server notes kept failing", 1},
		"the tenant's": {func(c *upstreamtest.Call) bool {
			if c.Method == "tools/call" {
				c.Status(http.StatusInternalServerError, "broken")
			}
			return c.Method == "tools/call"
		}, "this tenant's calls to notes", 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, gatetest.Setup{})
			stranger := slacktest.Start(t, g.Clock.Now)
			g.Env["OTHER"] = stranger.WebhookURL
			g.Apply(`
servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [get], read_only_tools: [get], breaker: {threshold: 2}}]
tenants: [{id: acme, allow_servers: [notes], %s}, {id: globex, allow_servers: [notes], %s}]
agents: [{id: bot, tenant: acme}]`, g.notes.URL, toSlack, strings.Replace(toSlack, "SLACK", "OTHER", 1))
			g.notes.Intercept(test.fail)
			for range 3 {
				g.bot.Call("notes__get", "")
				g.bot.Call("notes__get", "")
				g.bot.Call("notes__get", "").Want(t, "circuit_open")
				g.tick()
				assert.OK(api.ResetServer(t.Context(), g.root, admin.Ref{ID: "notes"}))(t)
			}
			assert.Equal(t, []int{g.slack.Posts(), stranger.Posts()}, []int{1, test.toStranger}, "posts")
			assert.Contains(t, shown(g.slack), test.want)
			assert.NotContains(t, shown(stranger), "acme")
		})
	}
}
