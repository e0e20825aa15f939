package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/upstreamtest"
)

// neighbours are two tenants of one server, whose breakers open at the second failure.
type neighbours struct {
	*gatetest.Gate
	server     *upstreamtest.Server
	acme, bolt gatetest.Client
}

const bad = `{"bad":true}`

func neighboursOn(g *gatetest.Gate, flavour upstreamtest.Flavour, timeout string) *neighbours {
	n := &neighbours{Gate: g, server: upstreamtest.New(g, flavour)}
	n.server.SetTools(append(gatetest.Tools("get", "find"), `{"name":"typed","inputSchema":{"type":"object"},"outputSchema":{"type":"object"}}`)...)
	n.server.SetList(wire.MethodListResources, `{"uri":"note://1","name":"one"}`)
	n.apply(timeout, "notes", "acme")
	n.acme, n.bolt = g.Client("acme-bot"), g.Client("bolt-bot")
	return n
}

func (n *neighbours) apply(timeout, server, tenant string) {
	n.Apply(`
servers:
  - id: %[3]s
    url: %[1]s
    network: private
    enabled: true
    max_response_bytes: 4096
    breaker: {threshold: 2}
    allow_tools: [get, find, typed]
    read_only_tools: [get, find, typed]
    allow_resources: ["note://"]
    tools: {get: {timeout: %[2]s}}
tenants: [{id: %[4]s, allow_servers: [%[3]s]}, {id: bolt, allow_servers: [%[3]s]}]
agents: [{id: acme-bot, tenant: %[4]s}, {id: bolt-bot, tenant: bolt}]
operators: [{id: bolt-operator, role: operator, tenant: bolt}]`, n.server.URL, timeout, server, tenant)
}

// onBad has the server do something else for the arguments bad.
func (n *neighbours) onBad(act func(*upstreamtest.Call)) {
	n.server.Handle(call, func(c *upstreamtest.Call) {
		if string(c.Arguments()) == bad {
			act(c)
		} else {
			c.Text("done")
		}
	})
}

func answers(status int) func(*upstreamtest.Call) {
	return func(c *upstreamtest.Call) { c.Status(status, "") }
}

func (n *neighbours) trip(client gatetest.Client, tool string) gatetest.Reply {
	n.Helper()
	for range 2 {
		if outcome := client.Call(tool, bad).Outcome(); outcome == "ok" || outcome == "circuit_open" {
			n.Fatalf("a call that was to fail got %s", outcome)
		}
	}
	return client.Call(tool, "").Want(n, "circuit_open")
}

// tripServer opens the server's breaker, and leaves the server mended.
func (n *neighbours) tripServer() {
	n.Helper()
	n.server.Intercept(func(c *upstreamtest.Call) bool { c.Status(http.StatusServiceUnavailable, ""); return true })
	assert.Contains(n, n.trip(n.acme, "notes__find").Text(), "The server notes keeps failing")
	n.server.Intercept(nil)
}

func (n *neighbours) status(token string) admin.Server {
	n.Helper()
	return assert.OK(api.Status(n.Context(), n.API(token)))(n).Servers[0]
}

func open(breakers []breaker.TenantBreaker) (names []string) {
	for _, b := range breakers {
		names = append(names, b.Tenant+" "+b.What())
	}
	return names
}

func TestWhatACallCouldHaveCausedStopsOnlyItsTenantAndTool(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(*upstreamtest.Call){
		"timeout": (*upstreamtest.Call).Hang,
		"500":     answers(500),
		"502":     answers(502),
		"503":     answers(503),
		"dropped": (*upstreamtest.Call).Drop,
		"garbage": func(c *upstreamtest.Call) { c.Send("<html>") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
				timeout := "45s"
				if name == "timeout" {
					timeout = "1s"
				}
				n := neighboursOn(g, upstreamtest.Stateful, timeout)
				n.onBad(act)
				assert.Contains(t, n.trip(n.acme, "notes__get").Text(), "your tenant, acme, to tool get of the server notes")
				n.acme.On(g.Instance()).Call("notes__get", "").Want(t, "circuit_open")
				n.acme.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"get"}`).Want(t, "circuit_open")
				assert.Strings(t, n.acme.Tools(), n.bolt.Tools()...)
				n.acme.Call("notes__find", "").Want(t, "ok")
				n.bolt.Call("notes__get", "").Want(t, "ok")

				n.server.Reset()
				if n.RunJobs(); n.server.Count(wire.MethodListTools) == 0 {
					t.Error("no check was asked for")
				}
				n.acme.Call("notes__get", "").Want(t, "circuit_open") // Neither a check nor another's success closes it.
				assert.Equal(t, n.status(gatetest.AdminToken).Breaker.Clean(), true, "the server's breaker is clean")
				g.Clock.Advance(30 * time.Second)
				n.acme.Call("notes__get", "").Want(t, "ok")
				assert.Strings(t, open(n.status(gatetest.AdminToken).TenantBreakers))
			})
		})
	}
}

func TestAnOversizedReplyCountsUnlessItsExcerptServes(t *testing.T) {
	t.Parallel()
	n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
	n.onBad(func(c *upstreamtest.Call) { c.Text(strings.Repeat("x", 10_000)) })
	for range 3 {
		n.acme.Call("notes__get", bad).Want(t, "ok")
	}
	n.trip(n.acme, "notes__typed")
	n.bolt.Call("notes__typed", "").Want(t, "ok")
}

func TestTenantsCountsAreApart(t *testing.T) {
	t.Parallel()
	n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
	n.onBad(answers(500))
	n.acme.Call("notes__get", bad)
	n.bolt.Call("notes__get", bad)
	n.bolt.Call("notes__get", "").Want(t, "ok")
	n.acme.Call("notes__find", "").Want(t, "ok")
	n.acme.Call("notes__get", bad).Want(t, "upstream_error")
	n.acme.Call("notes__get", "").Want(t, "circuit_open")
	n.bolt.Call("notes__get", bad).Want(t, "upstream_error")
	n.bolt.Call("notes__get", "").Want(t, "ok")
}

func TestMadeUpResourcesShareOneBreakerAndFewChecks(t *testing.T) {
	t.Parallel()
	n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
	n.server.Handle(wire.MethodReadResource, answers(500))
	for i := range 10 {
		n.acme.At("/mcp/servers/notes").Send(wire.MethodReadResource, fmt.Sprintf(`{"uri":"note://%d"}`, i))
	}
	assert.Equal(t, n.server.Count(wire.MethodReadResource), 2, "reads")
	assert.Strings(t, open(n.status(gatetest.AdminToken).TenantBreakers), "acme resources")

	n.onBad(answers(500))
	for range 20 {
		n.acme.Call("notes__get", bad).Want(t, "upstream_error")
		n.acme.Call("notes__get", "").Want(t, "ok")
	}
	assert.Equal(t, len(n.TakeJobs()), 2, "checks: one now, and one after the least interval")
}

func TestAServerThatIsDownIsCutOffForAll(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Stateful, upstreamtest.Modern, upstreamtest.LegacySSE} {
		t.Run(string(flavour), func(t *testing.T) {
			n := neighboursOn(gatetest.New(t), flavour, "45s")
			n.tripServer()
			n.bolt.Call("notes__get", "").Want(t, "circuit_open")
			n.Clock.Advance(30 * time.Second)
			n.bolt.Call("notes__get", "").Want(t, "ok")

			n.server.Close()
			n.Guard.Client(true).CloseIdleConnections()
			n.trip(n.acme, "notes__get")
			n.bolt.Call("notes__find", "").Want(t, "circuit_open")
			assert.Strings(t, open(n.status(gatetest.AdminToken).TenantBreakers))
		})
	}
}

func TestAServerThatHangsOnEverythingIsCutOffByItsChecks(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Server: "timeout: 1s\nbreaker: {threshold: 2}"}.Start(t)
	s.Intercept(func(c *upstreamtest.Call) bool { c.Hang(); return true })
	// Each failure prompts a check, and neither is enough to open the tenant's own breaker.
	for _, tool := range []string{"notes__get", "notes__put"} {
		client.Call(tool, "")
		g.RunJobs()
		g.Clock.Advance(20 * time.Second)
	}
	assert.Contains(t, client.Call("notes__delete", "").Want(t, "circuit_open").Text(), "The server notes keeps failing")
}

func TestOneTenantsProbeCannotKeepAServerFromAnother(t *testing.T) {
	t.Parallel()
	t.Run("slow", func(t *testing.T) {
		gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
			n := neighboursOn(g, upstreamtest.Stateless, "45s")
			n.tripServer()
			arrived, release, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
			n.onBad(func(c *upstreamtest.Call) { close(arrived); <-release; c.Drop() })
			g.Clock.Advance(30 * time.Second)
			go func() { defer close(ended); n.acme.Call("notes__get", bad) }()
			<-arrived
			n.bolt.Call("notes__get", "").Want(t, "circuit_open")
			g.Clock.Advance(breaker.ProbePatience)
			for _, job := range n.TakeJobs() {
				assert.Equal(t, job.Due.Equal(g.Clock.Now()), true, "the check is due when it may take over")
				assert.Equal(t, g.Fleet.Run(t.Context(), job), nil)
			}
			assert.Equal(t, n.bolt.Call("notes__get", "").Outcome(), "ok")
			close(release)
			<-ended
			n.bolt.Call("notes__get", "").Want(t, "ok")
		})
	})
	t.Run("failing", func(t *testing.T) {
		n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
		n.tripServer()
		n.onBad(answers(503))
		n.Clock.Advance(30 * time.Second)
		n.acme.Call("notes__get", bad).Want(t, "upstream_error")
		n.bolt.Call("notes__get", "").Want(t, "ok")
	})
}

func TestTheGatewaysOwnFaultsCountAgainstNoBreaker(t *testing.T) {
	t.Parallel()
	clean := func(t *testing.T, n *neighbours) {
		n.Settle()
		items := assert.OK(n.StateTable.Query(t.Context(), store.Range{Partition: "breaker#servers"}))(t)
		assert.Equal(t, len(items), 0, "breakers written")
	}
	within := func(n *neighbours, limit func(context.Context) (context.Context, context.CancelFunc)) gatetest.Client {
		client := n.acme
		client.Base = n.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
			ctx, cancel := limit(r.Context())
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
		return client
	}
	soon := func(ctx context.Context) (context.Context, context.CancelFunc) {
		return context.WithTimeout(ctx, app.Reserve+time.Second)
	}
	t.Run("store", func(t *testing.T) {
		n := neighboursOn(gatetest.New(t), upstreamtest.Stateful, "45s")
		n.StateTable.Fail(func(_ storetest.Op, key store.Key) error {
			if strings.HasPrefix(key.Partition, "session#") {
				return storetest.ErrDown
			}
			return nil
		})
		assert.Contains(t, n.acme.Call("notes__get", "").Body, `"isError":true`)
		clean(t, n)
	})
	t.Run("deadline", func(t *testing.T) {
		n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
		n.onBad((*upstreamtest.Call).Hang)
		within(n, soon).Call("notes__get", bad).Want(t, "timeout")
		clean(t, n)
	})
	t.Run("the caller leaves", func(t *testing.T) {
		n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
		within(n, func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, leave := context.WithCancel(ctx)
			n.onBad(func(c *upstreamtest.Call) { leave(); c.Hang() })
			return ctx, leave
		}).Call("notes__get", bad)
		gatetest.WantCalls(t, n.server, 1)
		clean(t, n)
	})
	t.Run("but all the time that the front door has is a whole timeout", func(t *testing.T) {
		n := neighboursOn(gatetest.New(t, func(p *app.Platform) { p.Door.MaxTimeout = time.Millisecond }), upstreamtest.Stateless, "45s")
		n.onBad((*upstreamtest.Call).Hang)
		n.trip(within(n, soon), "notes__get")
	})
}

func TestOperatorsSeeAndResetTheirOwnTenantsBreakers(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		ctx, notes := t.Context(), admin.Ref{ID: "notes"}
		n := neighboursOn(g, upstreamtest.Stateless, "45s")
		n.onBad(answers(500))
		n.trip(n.acme, "notes__get")
		n.trip(n.bolt, "notes__find")
		root := g.API(gatetest.AdminToken)
		key := assert.OK(api.CreateKey(ctx, root, admin.CreateKeyInput{Operator: "bolt-operator"}))(t).Secret

		all := n.status(gatetest.AdminToken)
		assert.Strings(t, open(all.TenantBreakers), "acme tool get", "bolt tool find")
		assert.Contains(t, all.TenantBreakers[0].Cause, "HTTP 500")
		assert.Equal(t, all.State, fleet.Ready)
		assert.Strings(t, open(n.status(key).TenantBreakers), "bolt tool find")
		assert.Strings(t, open(assert.OK(api.Connector(ctx, g.API(key), notes))(t).TenantBreakers), "bolt tool find")
		events := assert.OK(api.Events(ctx, g.API(key), admin.EventQuery{Type: breaker.TenantEvent}))(t).Items
		if len(events) != 1 || events[0].Summary != "The breaker of tenant bolt for tool find of notes is open for 30s" {
			t.Errorf("events: %+v", events)
		}
		for agent, refused := range map[string]bool{"acme-bot": true, "bolt-bot": false} {
			detail := assert.OK(api.Tool(ctx, root, admin.ToolRef{Name: "notes__get", Agent: agent}))(t)
			assert.Equal(t, strings.Contains(fmt.Sprint(detail.Explanation), "circuit_open"), refused, agent)
		}

		assert.OK(api.ResetServer(ctx, g.API(key), notes))(t)
		n.bolt.Call("notes__find", "").Want(t, "ok")
		n.acme.Call("notes__get", "").Want(t, "circuit_open")
		assert.Strings(t, open(assert.OK(api.ResetServer(ctx, root, notes))(t).TenantBreakers))
		n.acme.Call("notes__get", "").Want(t, "ok")
	})
}

func TestANameThatIsUsedAgainInheritsNoBreaker(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		n := neighboursOn(g, upstreamtest.Stateless, "45s")
		n.onBad(answers(500))
		n.trip(n.acme, "notes__get")
		n.apply("45s", "notes", "other")
		assert.Strings(t, open(n.status(gatetest.AdminToken).TenantBreakers))
		n.apply("45s", "notes", "acme")
		assert.Strings(t, open(n.status(gatetest.AdminToken).TenantBreakers))
		n.acme = g.Client("acme-bot")
		n.acme.Call("notes__get", "").Want(t, "ok")

		n.trip(n.bolt, "notes__get")
		n.tripServer()
		n.apply("45s", "other", "acme")
		n.apply("45s", "notes", "acme")
		assert.Equal(t, n.status(gatetest.AdminToken).Breaker, breaker.Initial())
		n.bolt.Call("notes__get", "").Want(t, "ok")
	})
}

func TestATenantsBreakerCostsOthersNoRoundTrip(t *testing.T) {
	t.Parallel()
	n := neighboursOn(gatetest.New(t), upstreamtest.Stateless, "45s")
	n.onBad(answers(500))
	n.trip(n.acme, "notes__get")
	n.bolt.Call("notes__get", "").Want(t, "ok")
	n.Clock.Advance(breaker.Fresh)
	n.ResetCounts()
	for range 3 {
		n.bolt.Call("notes__get", "").Want(t, "ok")
		n.acme.Call("notes__find", "").Want(t, "ok")
	}
	n.Settle()
	assert.Equal(t, [2]int{n.StateTable.Reads(), n.StateTable.Writes()}, [2]int{1, 0}, "reads and writes of the state table")
}
