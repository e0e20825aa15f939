// Package upstreamtest runs scriptable MCP servers on loopback. They speak raw
// JSON, so a test decides every byte, and they record what they receive.
package upstreamtest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A Flavour is a way of carrying MCP over HTTP.
type Flavour string

// The flavours.
const (
	Stateless Flavour = "stateless" // 2025-11-25 without sessions
	Stateful  Flavour = "stateful"  // 2025-11-25 with sessions
	Modern    Flavour = "modern"    // 2026-07-28 only
	LegacySSE Flavour = "legacy"    // 2024-11-05
)

// Each runs a subtest against a new server of each flavour.
func Each(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	for _, flavour := range []Flavour{Stateless, Stateful, Modern, LegacySSE} {
		t.Run(string(flavour), func(t *testing.T) { test(t, New(t, flavour)) })
	}
}

// EchoTool is the one tool that a new Server lists. Unless tools/call has a
// handler, every tool returns its arguments as text.
const EchoTool = `{"name":"echo","description":"Returns its arguments.","inputSchema":{"type":"object"}}`

// A Server is an upstream. It may be scripted at any time.
type Server struct {
	URL     string
	Flavour Flavour

	http *httptest.Server
	stop context.CancelFunc

	mu           sync.Mutex
	handlers     map[string]func(*Call)
	intercept    func(*Call) bool
	lists        map[string][]jsontext.Value
	pageSize     int
	capabilities string
	requests     []Request
	connections  int
	sessions     map[string]*session
	waiting      map[string]chan wire.Message // for the answers to Ask, by id
}

// A Request is an HTTP request as it was received.
type Request struct {
	wire.Message // zero if the body holds none
	HTTPMethod   string
	Path         string // with any query
	Header       http.Header
	Body         []byte
	Session      string
}

// New starts a server, which ends with the test.
func New(t testing.TB, flavour Flavour) *Server {
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		Flavour:  flavour,
		stop:     stop,
		handlers: map[string]func(*Call){},
		lists:    map[string][]jsontext.Value{wire.MethodListTools: {jsontext.Value(EchoTool)}},
		sessions: map[string]*session{},
		waiting:  map[string]chan wire.Message{},
	}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.http.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	s.http.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		s.locked(func() { s.connections++ })
		return ctx
	}
	s.http.Start()
	s.URL = s.http.URL + "/mcp"
	t.Cleanup(s.Close)
	return s
}

// Close stops the server, and ends the calls that hang.
func (s *Server) Close() {
	s.stop()
	s.http.CloseClientConnections()
	s.http.Close()
}

// Config returns an enabled entry for the server, which allows nothing yet.
func (s *Server) Config(id string) config.Server {
	return config.Server{ID: id, URL: s.URL, Enabled: true, Network: config.NetworkPrivate}
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Handle sets what answers a JSON-RPC method. Nil restores the default.
func (s *Server) Handle(method string, handler func(*Call)) {
	s.locked(func() { s.handlers[method] = handler })
}

// Intercept sets a function that sees each HTTP request once it is recorded,
// and reports whether it has answered it. Nil removes it.
func (s *Server) Intercept(intercept func(*Call) bool) { s.locked(func() { s.intercept = intercept }) }

// SetTools sets the tools' definitions, as JSON.
func (s *Server) SetTools(definitions ...string) { s.SetList(wire.MethodListTools, definitions...) }

// SetList sets what a list method returns, and has the server advertise it.
func (s *Server) SetList(method string, definitions ...string) {
	items := make([]jsontext.Value, len(definitions))
	for i, definition := range definitions {
		items[i] = jsontext.Value(definition)
	}
	s.locked(func() { s.lists[method] = items })
}

// SetPageSize has lists served in pages. Zero means one page.
func (s *Server) SetPageSize(n int) { s.locked(func() { s.pageSize = n }) }

// SetCapabilities replaces the capabilities, which otherwise are logging, completions and the lists that are set.
func (s *Server) SetCapabilities(json string) { s.locked(func() { s.capabilities = json }) }

// Restart forgets every session.
func (s *Server) Restart() { s.locked(func() { clear(s.sessions) }) }

// Sessions returns how many sessions are open.
func (s *Server) Sessions() (n int) {
	s.locked(func() { n = len(s.sessions) })
	return n
}

// Connections returns how many have been accepted since the last Reset.
func (s *Server) Connections() (n int) {
	s.locked(func() { n = s.connections })
	return n
}

// Requests returns those received since the last Reset: all, or only those with one of the given JSON-RPC or HTTP methods.
func (s *Server) Requests(methods ...string) (found []Request) {
	s.locked(func() {
		for _, r := range s.requests {
			if len(methods) == 0 || slices.Contains(methods, r.Method) || slices.Contains(methods, r.HTTPMethod) {
				found = append(found, r)
			}
		}
	})
	return found
}

// Count returns how many requests Requests would.
func (s *Server) Count(methods ...string) int { return len(s.Requests(methods...)) }

// Reset forgets the recorded requests and connections.
func (s *Server) Reset() { s.locked(func() { s.requests, s.connections = nil, 0 }) }
