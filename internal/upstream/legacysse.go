package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/sse"
)

const endpointEvent = "endpoint"

// A legacySSEStream is the GET stream on which the replies to all POSTs arrive (MCP 2024-11-05, Transports,
// "HTTP with SSE"). The session ends with it, so it lasts for one operation.
type legacySSEStream struct {
	endpoint string
	events   *sse.Reader
	// Closing pipe interrupts a read but leaves the stream, and so the session, open for a cancellation.
	pipe  *io.PipeReader
	close func()
}

// openLegacySSE opens the stream and initializes a session on it.
func (c *connection) openLegacySSE(ctx context.Context, request *Request) *Failure {
	known := c.Protocol.Revision
	c.Protocol.Revision = ""
	if failure := c.getLegacySSEStream(ctx); failure != nil {
		return failure.inStep("opening the event stream")
	}
	c.Protocol.Revision = known
	if failure := c.initialize(ctx, request.Capabilities); failure != nil {
		return failure
	}
	if request.LogLevel != "" && c.Protocol.Advertises("logging") {
		return c.setLogLevel(ctx, request.LogLevel)
	}
	return nil
}

func (c *connection) getLegacySSEStream(ctx context.Context) *Failure {
	streamCtx, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, disconnect)
	response, failure := c.do(streamCtx, httpRequest{method: http.MethodGet}) //nolint:bodyclose // legacySSEStream.close does.
	stop()
	if failure != nil {
		if disconnect(); ctx.Err() != nil {
			return networkFailure(ctx, nil, false)
		}
		return failure
	}
	c.legacySSE = newLegacySSEStream(response.Body, c.buffer.bytes, disconnect)
	if !isStream(response) {
		return unreadableFailure("the response is not an event stream")
	}
	return c.legacySSE.readEndpoint(ctx, response.Request.URL)
}

func newLegacySSEStream(body io.ReadCloser, buffer []byte, disconnect func()) *legacySSEStream {
	reader, writer := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer body.Close()
		_, err := io.Copy(writer, body)
		writer.CloseWithError(err)
	}()
	return &legacySSEStream{events: sse.NewReader(reader, buffer, maxHandshakeBytes), pipe: reader, close: func() {
		disconnect()
		reader.Close()
		<-copied
	}}
}

// interruptAt ends a read when ctx does. That must be the reader's own context: a parent can end a moment before it.
func (s *legacySSEStream) interruptAt(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { s.pipe.Close() })
}

// readEndpoint reads the event that names the URL for POSTs (MCP 2024-11-05, Transports, "HTTP with SSE").
func (s *legacySSEStream) readEndpoint(ctx context.Context, base *url.URL) *Failure {
	defer s.interruptAt(ctx)()
	const maxPreamble = 16
	for range maxPreamble {
		event, err := s.events.Next()
		if ctx.Err() == nil && (errors.Is(err, io.EOF) || errors.Is(err, sse.ErrTooLarge)) {
			break
		}
		if err != nil {
			return networkFailure(ctx, err, false)
		}
		if event.Name != endpointEvent {
			continue
		}
		to, err := base.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || to.User != nil || !egress.SameOrigin(base, to) {
			return unreadableFailure("%w", errForeignEndpoint)
		}
		s.endpoint = to.String()
		return nil
	}
	return unreadableFailure("the stream named no endpoint")
}

var errForeignEndpoint = errors.New("the stream's endpoint is outside the server's origin, which credentials never leave")

// sendLegacySSE posts a request and reads the stream at the same time, because some servers hold the POST
// open until they have replied.
func (c *connection) sendLegacySSE(ctx context.Context, pending *pendingRequest) (*Reply, *Failure) {
	postCtx, cancelPost := context.WithCancel(ctx)
	defer cancelPost()
	r := httpRequest{method: http.MethodPost, body: c.encode(pending), rpc: pending}
	posted := make(chan *Failure, 1)
	go func() {
		failure := c.doAndDiscard(postCtx, r)
		if failure != nil && postCtx.Err() == nil {
			c.legacySSE.pipe.Close() // No reply will come.
		}
		posted <- failure
	}()

	defer c.legacySSE.interruptAt(ctx)()
	c.legacySSE.events.Limit = pending.limit
	reply, failure := c.awaitReply(ctx, pending, c.legacySSE.events, c.legacySSE.pipe)
	c.buffer.bytes = c.legacySSE.events.Buffer()
	timer := time.AfterFunc(discardTimeout, cancelPost)
	defer timer.Stop()
	switch postFailure := <-posted; {
	case failure == nil, postFailure == nil:
		return reply, failure
	case postFailure.Kind == KindCancelled && ctx.Err() == nil: // by cancelPost
		failure.Sent = postFailure.Sent
		return nil, failure
	default:
		return nil, postFailure
	}
}
