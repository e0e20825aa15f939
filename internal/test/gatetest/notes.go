package gatetest

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"mcpgate/internal/upstream/upstreamtest"
)

// Tools returns definitions that take any object.
func Tools(names ...string) (definitions []string) {
	for _, name := range names {
		definitions = append(definitions, fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name))
	}
	return definitions
}

// Notes returns an upstream with a tool of each effect, and one that no Setup allows.
func Notes(t testing.TB, flavour upstreamtest.Flavour) *upstreamtest.Server {
	s := upstreamtest.New(t, flavour)
	s.SetTools(Tools("get", "put", "delete", "hidden")...)
	return s
}

// A Setup is the usual configuration, with further lines for each of its parts.
type Setup struct {
	Server, Tenant, Agent, Rest string
}

// Apply configures s as the server "notes" of the tenant "acme", and returns a client of its agent "bot".
// The tenant also has the agent "other".
func (c Setup) Apply(g *Gate, s *upstreamtest.Server) Client {
	g.Helper()
	indent := func(lines string) string { return strings.ReplaceAll(lines, "\n", "\n    ") }
	g.Apply(`
servers:
  - id: notes
    url: %s
    network: private
    enabled: true
    allow_tools: [get, put, delete]
    read_only_tools: [get]
    %s
tenants:
  - id: acme
    allow_servers: [notes]
    %s
agents:
  - id: other
    tenant: acme
  - id: bot
    tenant: acme
    %s
%s
`, s.URL, indent(c.Server), indent(c.Tenant), indent(c.Agent), c.Rest)
	s.Reset()
	return g.Client("bot")
}

// Start applies the Setup to a new gateway on SQLite, with stateless Notes.
func (c Setup) Start(t testing.TB, options ...Option) (*Gate, *upstreamtest.Server, Client) {
	t.Helper()
	g, s := New(t, options...), Notes(t, upstreamtest.Stateless)
	return g, s, c.Apply(g, s)
}

// Race makes n requests at once, spread over four instances, and counts their outcomes.
func (g *Gate) Race(client Client, n int, request func(Client) Reply) map[string]int {
	instances := g.Instances(4)
	var (
		group    sync.WaitGroup
		mu       sync.Mutex
		outcomes = map[string]int{}
	)
	for i := range n {
		group.Go(func() {
			outcome := request(client.On(instances[i%len(instances)])).Outcome()
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcome]++
		})
	}
	group.Wait()
	return outcomes
}
