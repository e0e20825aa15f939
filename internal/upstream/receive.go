package upstream

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

var errNoReply = errors.New("the server's stream ended without a reply")

// refusalTimeout is how long a server without sessions has to reply after its own request was refused.
// It may be unable to match the refusal to the call, and would then wait for ever.
const refusalTimeout = 2 * time.Second

// awaitReply reads events until the reply to pending. The server's own requests and notifications may come
// first (MCP 2025-11-25, Transports, "Sending Messages to the Server"). Closing source ends the wait.
func (c *connection) awaitReply(ctx context.Context, pending *pendingRequest, events *sse.Reader, source io.Closer) (*Reply, *Failure) {
	var refusalTimer *time.Timer
	defer func() {
		if refusalTimer != nil {
			refusalTimer.Stop()
		}
	}()
	for {
		event, err := events.Next()
		if reply, failure := c.receiveEvent(ctx, pending, event, err); reply != nil || failure != nil {
			return reply, failure
		}
		switch {
		case err == nil, errors.Is(err, sse.ErrTooLarge):
		case refusalTimer != nil && !refusalTimer.Stop():
			return nil, &Failure{Kind: KindProtocol, Sent: true, Err: errors.New("the server kept waiting for a request that the gateway had refused")}
		case errors.Is(err, io.EOF) && ctx.Err() == nil:
			return nil, unreadableFailure("%w", errNoReply)
		default:
			return nil, networkFailure(ctx, err, true)
		}
		if pending.refused && refusalTimer == nil && c.sessionID == "" && c.legacySSE == nil {
			refusalTimer = time.AfterFunc(refusalTimeout, func() { source.Close() })
		}
	}
}

// receiveEvent is receive for what sse.Reader.Next returned.
func (c *connection) receiveEvent(ctx context.Context, pending *pendingRequest, event sse.Event, err error) (*Reply, *Failure) {
	switch {
	case event.Name == endpointEvent && c.legacySSE == nil:
		return nil, unreadableFailure("the server speaks legacy SSE; set transport: sse or auto")
	case event.Name != "", len(event.Data) == 0: // Empty data only primes a stream for resumption.
		return nil, nil
	case errors.Is(err, sse.ErrTooLarge):
		return pending.receiveTruncated(event.Data)
	case err != nil && !jsontext.Value(event.Data).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)):
		return nil, nil // The stream ended in the middle of it.
	}
	return c.receive(ctx, pending, event.Data)
}

// receive acts on one JSON text. It returns neither a reply nor a failure while the reply is still to come.
func (c *connection) receive(ctx context.Context, pending *pendingRequest, data []byte) (*Reply, *Failure) {
	if jsontext.Value(data).Kind() != '[' {
		return c.receiveMessage(ctx, pending, data)
	}
	batch, _ := wire.ParseArray(data) // MCP 2025-03-26, Overview, "Batching"
	for _, member := range batch {
		if reply, failure := c.receiveMessage(ctx, pending, member); reply != nil || failure != nil {
			return reply, failure
		}
	}
	return nil, nil
}

func (c *connection) receiveMessage(ctx context.Context, pending *pendingRequest, data []byte) (*Reply, *Failure) {
	m, err := wire.ParseReply(content.WithoutOwnKeys(data))
	switch {
	case m.Method != "" && hasID(m.ID): // A request needs an answer even if its params are malformed.
		return nil, c.answerServerRequest(ctx, pending, m)
	case err != nil && pending.hasID(m.ID):
		return nil, unreadableFailure("%w", safeError{"the server's reply is not valid JSON-RPC", err})
	case err != nil: // Some servers send keep-alives as data.
	case m.Method != "":
		c.relayNotification(ctx, pending, m)
	case pending.answeredBy(m) && m.Error != nil:
		return &Reply{Error: m.Error, Extra: m.Extra}, nil
	case pending.answeredBy(m):
		return &Reply{Result: m.Result, Extra: m.Extra}, nil
	}
	return nil, nil
}

func hasID(id jsontext.Value) bool { return id != nil && id.Kind() != 'n' }

// answeredBy reports whether m is the response to p. An error has a null id, or none, if the server could
// not read the request's (JSON-RPC 2.0, section 5).
func (p *pendingRequest) answeredBy(m wire.Message) bool {
	return p.hasID(m.ID) || m.Error != nil && !hasID(m.ID) && !p.standalone()
}

func (p *pendingRequest) hasID(id jsontext.Value) bool { return wire.SameID(p.id, id) }

// receiveTruncated is receive for a message of which only the first bytes were read.
func (p *pendingRequest) receiveTruncated(prefix []byte) (*Reply, *Failure) {
	m, _ := wire.ParseReply(prefix) // It fails, but returns the members that were complete.
	switch {
	case strings.HasPrefix(m.Method, "notifications/"):
		return nil, nil
	case m.Method != "", m.Params != nil, jsontext.Value(prefix).Kind() != '{':
		return nil, unreadableFailure("the server sent over %d bytes that are not a reply", p.limit)
	case p.standalone(), hasID(m.ID) && !p.hasID(m.ID):
		return nil, nil
	}
	return &Reply{Truncated: prefix}, nil
}

func (c *connection) relayNotification(ctx context.Context, pending *pendingRequest, m wire.Message) {
	switch m.Method {
	case "notifications/tools/list_changed", "notifications/prompts/list_changed", "notifications/resources/list_changed":
		if pending.standalone() { // Many servers say so to each new session. Health checks notice a real change.
			return
		}
		if changed := c.listChanged; changed != nil && (c.legacySSE == nil || c.serverStats().legacyListChangedDue(c.client.now())) {
			c.listChanged = nil
			changed(ctx, c.Server.ID)
		}
	case wire.MethodCancelled:
		pending.questions.cancel(m.Params.Get("requestId"))
	default:
		if pending.Notify != nil {
			pending.Notify(m.Method, cloneObject(m.Params), pending.standalone()) // The next event takes this one's memory.
		}
	}
}
