package upstream

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A connection is the MCP state of one operation on one upstream: a call, a listing or a detection. It may
// span several HTTP requests, and owns no socket.
type connection struct {
	Target
	client     *Client
	buffer     *buffer           // holds the latest reply
	sessionID  string            // sent as Mcp-Session-Id, unless ""
	legacySSE  *legacySSEStream  // the open stream of a legacy SSE upstream
	standalone *standaloneStream // the session's, while it is listened to
	touchDue   bool              // the session is yet to be stored as in use
	jar        cookieJar
	renewed    atomic.Bool // the credential is renewed at most once

	listChanged    func(ctx context.Context, server string) // nil once called
	serverRequests atomic.Int32                             // how many requests the server has made
}

func (c *Client) prepare() {
	c.once.Do(func() {
		version := cmp.Or(c.Version, "dev")
		c.info = wire.Object{}.With("name", wire.Quote("mcpgate")).With("version", wire.Quote(version)).JSON()
		c.userAgent = []string{"mcpgate/" + version}
		c.lastID.Store(rand.Uint32())
	})
}

func (c *Client) newConnection(target Target) *connection {
	c.prepare()
	return &connection{Target: target, client: c, buffer: newBuffer()}
}

func (c *connection) close() {
	c.standalone.close()
	if c.legacySSE != nil {
		c.legacySSE.close()
	}
	if c.buffer != nil {
		c.buffer.release()
	}
}

// A pendingRequest is a Request that has been given an id and awaits its reply. Without an id,
// it only listens to the standalone stream.
type pendingRequest struct {
	*Request
	id    jsontext.Value
	limit int // the most bytes to read of any one message from the server

	questions openQuestions
	refused   bool        // one was refused
	abort     func(error) // ends the wait with a *Failure, if it is set
}

func (p *pendingRequest) standalone() bool { return p.id == nil }

// call sends a request after whatever handshake the upstream needs. The reply is valid until the next call.
func (c *connection) call(ctx context.Context, request *Request, limit int) (*Reply, *Failure) {
	switch {
	case c.Protocol.Transport == config.TransportSSE && c.legacySSE == nil:
		if failure := c.openLegacySSE(ctx, request); failure != nil {
			return nil, failure
		}
	case c.Protocol.Stateful && c.legacySSE == nil:
		return c.callInSession(ctx, request, limit)
	}
	reply, failure := c.send(ctx, request, limit)
	// A server without sessions may still want a handshake, once after each start.
	if failure != nil && failure.sessionLost && c.legacySSE == nil {
		if failure = c.initialize(ctx, request.Capabilities); failure == nil {
			defer c.abandonSession(ctx)
			return c.send(ctx, request, limit)
		}
	}
	return reply, failure
}

// send sends a request in the current session, if there is one, and waits for the reply.
func (c *connection) send(ctx context.Context, request *Request, limit int) (reply *Reply, failure *Failure) {
	pending := &pendingRequest{Request: request, id: c.client.NewID(), limit: limit}
	if request.Numbered != nil {
		request.Numbered(pending.id)
	}
	if len(request.Capabilities) > 0 { // Without any, no question can be open.
		ctx, pending.abort = context.WithCancelCause(ctx)
		defer pending.abort(nil)
	}
	if c.legacySSE != nil {
		reply, failure = c.sendLegacySSE(ctx, pending)
	} else {
		reply, failure = c.sendStreamable(ctx, pending)
	}
	pending.questions.cancelAll()
	switch {
	case failure == nil:
	case failure.errorReply != nil:
		return failure.errorReply, nil
	case failure.Sent && (ctx.Err() != nil || pending.refused):
		c.sendCancellation(ctx, pending)
	}
	return reply, failure
}

// NewID returns a number that is not in use in any session, for a request's id or its progress token. Neither may repeat
// there (MCP 2025-11-25, Overview, "Requests"), and instances share a session without sharing a counter, so each
// counts from a random start. Some servers take only an integer, and only one of 32 bits.
func (c *Client) NewID() jsontext.Value {
	c.prepare()
	return wire.Int(1 + int64(c.lastID.Add(1)%math.MaxInt32))
}

func (c *connection) encode(pending *pendingRequest) []byte {
	m := wire.Message{ID: pending.id, Method: pending.Method, Params: pending.Params}
	if c.Protocol.Revision.Modern() {
		m.Params = m.Params.With("_meta", c.requestMeta(pending.Request))
	}
	return m.Append(make([]byte, 0, m.Params.Size()+len(pending.Method)+64))
}

// requestMeta returns the request's _meta with the keys that replace the handshake (MCP 2026-07-28, Overview, "_meta").
func (c *connection) requestMeta(request *Request) jsontext.Value {
	own := request.Params.Object("_meta").Without(wire.MetaRevision, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel)
	meta := append(append(make(wire.Object, 0, 8), own...),
		wire.Member{Name: wire.MetaRevision, Value: wire.Quote(string(c.Protocol.Revision))},
		wire.Member{Name: wire.MetaClientInfo, Value: c.client.info},
		wire.Member{Name: wire.MetaCapabilities, Value: request.Capabilities.JSON()})
	if request.LogLevel != "" {
		meta = append(meta, wire.Member{Name: wire.MetaLogLevel, Value: wire.Quote(request.LogLevel)})
	}
	return meta.JSON()
}

// cleanupTimeout bounds a cancellation or a session's DELETE, which may be sent after the caller's context has ended.
const cleanupTimeout = 500 * time.Millisecond

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// sendCancellation asks the server to stop work on a request, unless that is initialize (MCP 2025-11-25,
// Cancellation, "Behavior Requirements"). A modern server takes the closed stream as the cancellation (MCP
// 2026-07-28, Streamable HTTP, "Cancellation").
func (c *connection) sendCancellation(ctx context.Context, pending *pendingRequest) {
	if c.Protocol.Revision.Modern() || pending.Method == methodInitialize {
		return
	}
	reason := "the request was cancelled"
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		reason = "the request timed out"
	}
	ctx, stop := cleanupContext(ctx)
	defer stop()
	c.renewed.Store(true) // There is no time for a renewal.
	params := wire.Object{}.With("requestId", pending.id).With("reason", wire.Quote(reason))
	_ = c.post(ctx, wire.Message{Method: wire.MethodCancelled, Params: params}) // The call has failed either way.
}
