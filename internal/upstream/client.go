// Package upstream is the gateway's MCP client. It speaks 2026-07-28 ("modern"), the older Streamable HTTP
// with or without sessions, and the HTTP+SSE transport of 2024-11-05 ("legacy SSE").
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
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// A Client talks to any number of upstreams. Set its fields before first use.
// Every error that it returns is a *Failure.
type Client struct {
	Guard *egress.Guard
	State store.Table // holds the sessions, for all instances
	Now   func() time.Time
	// Version is the gateway's own, sent in clientInfo and User-Agent.
	Version string
	// ListChanged, if set, is called at most once in a Send during which the server says that a list has changed.
	ListChanged func(ctx context.Context, server string)

	once      sync.Once
	info      jsontext.Value
	userAgent []string
	sessions  sessionCache
	stats     sync.Map // server id to *serverStats
}

// A Protocol is the result of detection: a server's transport and revision, and what it says of itself.
type Protocol struct {
	Transport    config.Transport `json:"transport"`
	Revision     wire.Revision    `json:"revision"`
	Stateful     bool             `json:"stateful,omitzero"` // it issues session ids over streamable HTTP
	Capabilities jsontext.Value   `json:"capabilities,omitzero"`
	Info         jsontext.Value   `json:"info,omitzero"`
	Instructions string           `json:"instructions,omitzero"`
}

// Advertises reports whether the upstream has a capability, such as "prompts".
func (p Protocol) Advertises(capability string) bool {
	capabilities, _ := wire.ParseObject(p.Capabilities)
	kind := capabilities.Get(capability).Kind()
	return kind == '{' || kind == 't'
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
}

// A Request is one JSON-RPC call.
type Request struct {
	Method string
	Params wire.Object // with _meta, less the keys that describe one hop
	Name   string      // for Mcp-Name
	Header http.Header // Mcp-Param-* and trace context
	// Write marks a call that may change something. It is retried in a new session only on stricter evidence
	// that the old one was rejected: see rejectsSession.
	Write bool
	// Capabilities are declared to a 2026-07-28 upstream.
	Capabilities jsontext.Value
	LogLevel     string
	// Notify, if set, is given each notification but list_changed, on Send's goroutine.
	Notify func(method string, params wire.Object)
}

// A Reply is an upstream's answer. One of Result, Error and Cut is set.
type Reply struct {
	Result wire.Object
	Error  *wire.Error
	Extra  wire.Object // envelope members that JSON-RPC does not define
	// Truncated holds the first bytes of a message that exceeded the server's MaxResponseBytes.
	Truncated []byte
	// RefusedMethod is the method of a request that the upstream made during the call, and was refused.
	RefusedMethod string

	buffer *buffer
}

// Release lets the reply's memory be reused. It is optional, and nothing of the reply may be used afterwards.
func (r *Reply) Release() {
	if r != nil && r.buffer != nil {
		r.buffer.release()
		*r = Reply{}
	}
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
	reply, failure := conn.call(ctx, request, limit)
	if failure != nil {
		failure.RefusedMethod = conn.refusedMethod
		return nil, failure
	}
	reply.RefusedMethod, reply.buffer, conn.buffer = conn.refusedMethod, conn.buffer, nil
	return reply, nil
}

// Ping asks whether a server is up. Any reply will do, even "method not found", since 2026-07-28 has no ping.
func (c *Client) Ping(ctx context.Context, target Target) error {
	reply, err := c.Send(ctx, target, &Request{Method: "ping", Params: wire.Object{}})
	reply.Release()
	return err
}

// The limits for a server whose configuration has not had its defaults filled in.
const (
	defaultResponseBytes = 1 << 20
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
