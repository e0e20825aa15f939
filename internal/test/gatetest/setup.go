package gatetest

import (
	"fmt"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
)

// Operator is who the helpers here act as.
var Operator = identity.Operator{Name: "tester", Role: config.RoleAdmin}

// Apply makes the formatted YAML the live configuration of every instance, and discovers its enabled servers.
func (g *Gate) Apply(format string, args ...any) {
	g.Helper()
	ctx := g.Context()
	doc, err := configfile.Parse("test.yaml", fmt.Appendf(nil, format, args...), config.Environment{})
	assert.NoError(g, err)
	live, err := g.Config.Load(ctx, nil)
	assert.NoError(g, err)
	_, err = g.Config.Save(ctx, live, doc, Operator.Name, true)
	assert.NoError(g, err)
	for _, server := range doc.Servers {
		if server.Enabled {
			g.Discover(server.ID)
		}
	}
	g.forgetAll()
}

// Discover discovers a server now. A failure is the server's, and shows as it would in use.
func (g *Gate) Discover(id string) {
	g.Clock.Advance(time.Millisecond) // Of two discoveries, the one that began later wins.
	if _, err := g.Fleet.Discover(g.Context(), id); err != nil {
		g.Logf("discover %s: %v", id, err)
	}
	g.forgetAll()
}

func (d *deployment) forgetAll() {
	for _, g := range d.all() {
		g.Forget()
	}
}

// NewKey makes a key for an agent.
func (g *Gate) NewKey(agent string) (id, secret string) {
	g.Helper()
	live, err := g.Config.Load(g.Context(), nil)
	assert.NoError(g, err)
	holder, _ := identity.FindHolder(live.View, identity.KindAgent, agent)
	key, secret, err := g.Identity.Keys.Create(g.Context(), holder, identity.KeyOptions{})
	assert.NoError(g, err)
	return key.ID, secret
}

// Decide approves or denies a request.
func (g *Gate) Decide(id string, approve bool, reason string) *approval.Request {
	g.Helper()
	live, err := g.Config.Load(g.Context(), nil)
	assert.NoError(g, err)
	request, err := g.Gateway.Approvals.Decide(g.Context(), id, Operator, approve, reason, live.View)
	assert.NoError(g, err)
	return request
}

// Records returns a row for each call so far, in no fixed order: the clock stands still.
func (g *Gate) Records() []audit.Record {
	g.Helper()
	return g.RecordsOf("mcp:")
}

// RecordsOf is Records for the actions with any prefix.
func (g *Gate) RecordsOf(action string) (records []audit.Record) {
	g.Helper()
	g.Settle()
	filter := audit.Filter{Action: action, OldestFirst: true, Since: g.Clock.Now().Add(-24 * time.Hour), Limit: 500}
	for {
		page, err := g.Audit.List(g.Context(), filter)
		assert.NoError(g, err)
		records = append(records, page.Records...)
		if filter.Cursor = page.Next; page.Next == "" {
			return records
		}
	}
}

// Recorded runs act, which must make exactly one call, and returns that call's record.
func (g *Gate) Recorded(act func()) audit.Record {
	g.Helper()
	before := map[string]bool{}
	for _, record := range g.Records() {
		before[record.Call] = true
	}
	act()
	var added []audit.Record
	for _, record := range g.Records() {
		if !before[record.Call] {
			added = append(added, record)
		}
	}
	if len(added) != 1 {
		g.Fatalf("got %d new records, want 1: %+v", len(added), added)
	}
	return added[0]
}
