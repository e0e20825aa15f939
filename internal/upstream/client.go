// Package upstream is the gateway's MCP client. It speaks 2026-07-28 ("modern"), the older Streamable HTTP
// with or without sessions, and the HTTP+SSE transport of 2024-11-05 ("legacy SSE").
//
// It also reaches REST APIs, whose requests and results package rest makes: see callREST.
//
// Client.Send, Client.List and Client.Detect each work through one connection: start reading at connection.call.
//
// A request is retried only after proof that it did not run (RFC 9110, section 9.2.2): a 307 or 308 within
// the origin, a challenge that a fresh credential may meet, or the rejection of its session.
package upstream

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/rest"
)

// A Client talks to any number of upstreams. Set its fields before first use.
// Every error that it returns is a *Failure.
type Client struct {
	Guard *egress.Guard
	State store.Table // holds the sessions, for all instances
	Box   *secret.Box // encrypts their cookies, which without it stay in memory
	Now   func() time.Time
	// Version is the gateway's own, sent in clientInfo and User-Agent.
	Version string
	// ListChanged, if set, is called at most once in a Send during which the server says that a list has changed.
	ListChanged func(ctx context.Context, server string)

	once      sync.Once
	info      jsontext.Value
	userAgent []string
	lastID    atomic.Uint32
	sessions  sessionCache
	stats     sync.Map // server id to *serverStats
}

// A Credential signs the requests to one upstream.
type Credential interface {
	Sign(r *http.Request, body []byte) error
	// Renew is called after a 401, or a 403 with insufficient_scope. It reports
	// whether a different credential is now in place, which is then tried once.
	Renew(ctx context.Context, status int, challenge http.Header) (bool, error)
}

// A Target is an upstream as one caller reaches it.
type Target struct {
	Server     *config.Server
	Protocol   Protocol
	Credential Credential // nil for none
	Caller     string     // whose session to use; "" for the gateway's own
	// Run, or else ClientSession, chooses among the caller's sessions. MaxSessions bounds those.
	Run, ClientSession string
	MaxSessions        int
	// IdleFor is how long a session may go unused before it is ended.
	IdleFor time.Duration
}

// A Request is one JSON-RPC call.
type Request struct {
	Method string
	Params wire.Object // with _meta, less the keys that describe one hop
	Name   string      // for Mcp-Name
	Header http.Header // Mcp-Param-* and trace context
	// HTTP is what a REST API is sent for it.
	HTTP *rest.Request
	// Write marks a call that may change something. It is retried in a new session only on stricter evidence
	// that the old one was rejected: see rejectsSession.
	Write bool
	// Capabilities are declared to a 2026-07-28 upstream, and to an older one as a session starts.
	Capabilities wire.Object
	LogLevel     string
	// Notify, if set, is given each notification but list_changed. Neither it nor Ask is called from one goroutine only.
	// standalone is as in a Question.
	Notify func(method string, params wire.Object, standalone bool)
	Ask    Asker // nil refuses every question
	// Numbered, if set, is told the id under which the request is sent.
	Numbered func(id jsontext.Value)
}

// A Reply is an upstream's answer. One of Result, Error and Cut is set.
type Reply struct {
	Result wire.Object
	Error  *wire.Error
	Extra  wire.Object // envelope members that JSON-RPC does not define
	// Truncated holds the first bytes of a message that exceeded the server's MaxResponseBytes.
	Truncated []byte

	buffer     *buffer
	standalone *standaloneStream // set while questions are open on it
}

// Release lets the reply's memory be reused, and nothing of the reply may be used afterwards. It first
// waits for the answers to any questions that the session's standalone stream has brought.
func (r *Reply) Release() {
	if r == nil || r.buffer == nil {
		return
	}
	if r.standalone != nil {
		r.standalone.linger()
	}
	r.buffer.release()
	*r = Reply{}
}

// Send makes one call, within ctx's deadline or else the server's timeout.
func (c *Client) Send(ctx context.Context, target Target, request *Request) (*Reply, error) {
	ctx, cancel := withDeadline(ctx, target.Server)
	defer cancel()
	conn := c.newConnection(target)
	defer conn.close()
	conn.listChanged = c.ListChanged

	limit := target.Server.MaxResponseBytes
	if limit <= 0 {
		limit = defaultResponseBytes
	}
	call := conn.call
	if target.Server.IsREST() {
		call = conn.callREST
	}
	reply, failure := call(ctx, request, limit)
	if failure != nil {
		return nil, failure
	}
	if conn.standalone != nil && conn.standalone.pending.questions.close() {
		reply.standalone, conn.standalone = conn.standalone, nil
	}
	reply.buffer, conn.buffer = conn.buffer, nil
	return reply, nil
}

// Ping asks whether a server is up. Any MCP reply will do, even an error.
func (c *Client) Ping(ctx context.Context, target Target) error {
	if target.Server.IsREST() {
		return c.pingREST(ctx, target)
	}
	request := &Request{Method: "ping", Params: wire.Object{}, Capabilities: ownCapabilities(target.Server, target.Protocol)}
	if target.Protocol.Revision.Modern() { // It has no ping.
		request.Method = methodDiscover
	}
	reply, err := c.Send(ctx, target, request)
	reply.Release()
	return err
}

// The limits for a server whose configuration has not had its defaults filled in.
const (
	defaultResponseBytes = 4 << 20
	defaultTimeout       = 45 * time.Second
)

func withDeadline(ctx context.Context, server *config.Server) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	if server.Timeout > 0 {
		return context.WithTimeout(ctx, server.Timeout.Std())
	}
	return context.WithTimeout(ctx, defaultTimeout)
}

// now is wall-clock time, since the monotonic clock may stand still in a frozen instance.
func (c *Client) now() time.Time {
	if c.Now == nil {
		return time.Now().UTC()
	}
	return c.Now().UTC()
}
