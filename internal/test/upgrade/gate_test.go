package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/rest/resttest"
	"mcpgate/internal/upstream/upstreamtest"
)

// The committed sets depend on these, and on the ports below.
const (
	encryptionKey = "the-sets-encryption-key-0123456789"
	sealKey       = "the-sets-seal-key-0123456789abcdef"
	notesSecret   = "what-notes-is-told"
)

const configuration = `
settings: {public_url: "https://gate.example.com", admin_url: "https://gate.example.com", slack: {signing_secret: "${secret:signing}"}}
issuers: [{url: %q, network: private, tenant: staff, client_id: mcpgate-pages, front: true}]
servers:
  - id: notes
    url: http://notes.test:7001/mcp
    network: private
    enabled: true
    headers: {X-Api-Key: "${secret:notes}"}
    allow_tools: [get, put, delete, scarce, fickle]
    read_only_tools: [get, scarce]
    tools: {scarce: {rate_limit: {calls: 1, per: 1h}}, put: {untrusted: false, destinations: [n], argument_filters: [badge]}}
    untrusted: true
    allow_prompts: [triage]
    allow_resources: ["note://"]
  - {id: asker, url: "http://asker.test:7002/mcp", network: private, enabled: true, allow_tools: [put], allow_elicitation: true}
  - {id: linked, url: "http://linked.test:7003/mcp", network: private, enabled: true, allow_tools: [echo], auth: {type: authorization-code}}
  - {id: machine, url: "http://machine.test:7003/mcp", network: private, enabled: true, auth: {type: client-credentials, client_id: gate, client_secret: "${secret:notes}"}}
  - {id: broken, url: "http://broken.test:7004/mcp", network: private, enabled: true, allow_tools: [echo], breaker: {threshold: 1, base: 1h, max: 1h}}
  - {id: locked, url: "http://locked.test:7005/mcp", network: private, enabled: true, headers: {X-Api-Key: "${secret:notes}"}}
  - id: shop
    url: http://shop.test:7006/v1
    network: private
    enabled: true
    openapi: shop.yaml
    openapi_digest: %s
    fixed: {shop: north}
    allow_tools: [listOrders, createOrder, getOrder]
  - {id: gone, url: "http://gone.test:7004/mcp", network: private}
tenants:
  - {id: acme, allow_servers: [notes, asker, linked, broken, shop]}
  - {id: wary, allow_servers: [notes], after_untrusted: require_approval, trusted_destinations: ["@acme.com"], mark_ttl: 12h, audit_payloads: none}
  - id: staff
    require_approval: write
    groups: [{name: support, allow_servers: [notes]}]
    person_rate_limit: {calls: 100}
    notices: [{id: team, type: slack, url: "${secret:channel}", network: private}]
filters:
  - {id: badge, pattern: 'EMP-[0-9]+'}
agents:
  - {id: reader, tenant: wary, mark_scope: run}
  - {id: bot, tenant: acme, scopes: [notes]}
  - {id: other, tenant: acme}
operators:
  - {id: olga, role: operator, tenant: acme}
  - {id: lee@acme.com, role: operator, slack: {workspace: T0ACME, user: U0LEE}}
rules:
  - {id: no-drafts, cedar: 'forbid (principal, action, resource) when { context.arguments has draft };'}
skills:
  - {id: reading, tools: [notes__get]}
workflows:
  - id: tidy
    steps:
      - {id: find, tool: notes__get, arguments: {name: "{{input.name}}"}}
      - {id: drop, tool: notes__delete, arguments: {found: "{{steps.find.name}}"}}
sources:
  - {id: ecs, type: cloud-map, namespace: tools.internal, service: mcp}
`

// A routedGate is a gateway and its upstreams. A stored URL cannot name a port that
// is chosen anew each time, so the gateway dials through a table, and nowhere else.
type routedGate struct {
	*gatetest.Gate
	notes, asker, linked, broken *upstreamtest.Server
	shop                         *resttest.API
	provider                     *oauthtest.Provider
	ports                        sync.Map // from a stored port to the address that stands for it
}

func newRoutedGate(t *testing.T, tables store.Tables, clock *storetest.Clock, options ...gatetest.Option) *routedGate {
	g := &routedGate{
		notes: upstreamtest.New(t, upstreamtest.Stateful), asker: upstreamtest.New(t, upstreamtest.Modern),
		linked: upstreamtest.New(t, upstreamtest.Stateless), broken: upstreamtest.New(t, upstreamtest.Stateless),
		provider: oauthtest.Start(t, clock.Now), shop: resttest.New(t, ""),
	}
	g.notes.SetTools(notesTools("object")...)
	g.notes.SetList(wire.MethodListPrompts, `{"name":"triage"}`)
	g.notes.SetList(wire.MethodListResources, `{"uri":"note://first","name":"first"}`)
	g.notes.SetList(wire.MethodListTemplates, `{"uriTemplate":"note://{name}","name":"any"}`)
	g.asker.SetTools(`{"name":"put","inputSchema":{"type":"object"}}`)
	g.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = notesSecret })

	for port, address := range map[uint16]string{7001: g.notes.URL, 7002: g.asker.URL, 7003: g.linked.URL, 7004: g.broken.URL, 7006: g.shop.URL} {
		g.route(t, port, address)
	}
	g.Gate = gatetest.On(t, tables, clock, func(p *app.Platform) {
		p.EncryptionKey = func(context.Context) ([]byte, error) { return []byte(encryptionKey), nil }
		p.SealKey = func(context.Context) ([]byte, error) { return []byte(sealKey), nil }
		p.AuthKey = p.SealKey // as under `serve`
		p.AWS = func(context.Context) (aws.Config, error) { return aws.Config{}, errors.New("there is no Cloud Map") }
		p.Guard.Resolve = func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		p.Guard.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if address, ok := g.ports.Load(to.Port()); ok {
				return new(net.Dialer).DialContext(ctx, "tcp", address.(string))
			}
			return nil, fmt.Errorf("nothing stands for port %d", to.Port())
		}
		for _, option := range options {
			option(p)
		}
	})
	return g
}

func notesTools(fickleType string) (tools []string) {
	for _, name := range []string{"get", "put", "delete", "scarce"} {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"description":"Works on notes.","inputSchema":{"type":"object","properties":{"n":{"maximum":9007199254740993}}}}`, name))
	}
	return append(tools, `{"name":"misshapen","inputSchema":{"type":"int"}}`,
		fmt.Sprintf(`{"name":"fickle","inputSchema":{"type":"object","properties":{"a":{"type":%q}}}}`, fickleType))
}

func (g *routedGate) route(t *testing.T, port uint16, address string) {
	g.ports.Store(port, assert.OK(url.Parse(address))(t).Host)
}

// routeAs is route for the port of a stored URL.
func (g *routedGate) routeAs(t *testing.T, stored, address string) {
	g.route(t, netip.MustParseAddrPort(assert.OK(url.Parse(stored))(t).Host).Port(), address)
}

// demandCredentials has linked and machine ask for the provider's tokens, and locked refuse everything.
func (g *routedGate) demandCredentials(t *testing.T) {
	g.routeAs(t, g.provider.URL, g.provider.URL)
	for port, handler := range map[uint16]http.Handler{
		7003: g.provider.Protect(httputil.NewSingleHostReverseProxy(assert.OK(url.Parse(g.linked.URL))(t))),
		7005: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }),
	} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		g.route(t, port, server.URL)
	}
}

// browse makes one request of the console, and returns the cookie that it sets, if any.
func (g *routedGate) browse(t *testing.T, method, path, cookie string, form ...string) (status int, set string) {
	request := assert.OK(http.NewRequestWithContext(t.Context(), method, g.URL+path, strings.NewReader(strings.Join(form, "&"))))(t)
	request.Header.Set("Cookie", cookie)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	set, _, _ = strings.Cut(response.Header.Get("Set-Cookie"), ";")
	return response.StatusCode, set
}

func lastCall(t *testing.T, s *upstreamtest.Server) upstreamtest.Request {
	t.Helper()
	calls := s.Requests(wire.MethodCallTool)
	if len(calls) == 0 {
		t.Fatal("the upstream got no call")
	}
	return calls[len(calls)-1]
}

// secondRound returns the params that go on with the call to asker.
func secondRound(state string) string {
	return fmt.Sprintf(`{"name":"asker__put","arguments":{},"requestState":%q}`, state)
}

const hasTasks = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// pollTask has asker's task end, and fetches its result.
func (f facts) pollTask(t *testing.T, g *routedGate) {
	g.asker.Handle(wire.MethodGetTask, func(c *upstreamtest.Call) {
		c.Reply(`{"status":"completed","result":{"content":[],"of":` + string(c.Params.Get("taskId")) + `}}`)
	})
	reply := gatetest.NewClient(t, g.URL, f.Key).Modern(hasTasks).Send(wire.MethodGetTask, fmt.Sprintf(`{"taskId":%q}`, f.Task))
	assert.Equal(t, reply.Result.Object("result").Text("of"), "its own", reply.Body)
}
