package upstream

import (
	"context"
	"net/http"
	"sync"
	"time"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

const (
	// standalonePatience is how long a request waits for the stream, since a server drops what it sends while none is open.
	standalonePatience = 2 * time.Second
	// shortPatience is for a stream that another call holds, and for a server that sends no headers before its first event.
	shortPatience = 250 * time.Millisecond
	// A session has one stream at a time, so each of its calls keeps asking until it gets its turn.
	minStandaloneRetry = 20 * time.Millisecond
	maxStandaloneRetry = 500 * time.Millisecond
)

// A standaloneStream is a session's GET stream (MCP 2025-11-25, Transports, "Listening for Messages from the Server").
// Many servers ask their questions there, so it is held for as long as a request of a session that can be asked any.
type standaloneStream struct {
	pending *pendingRequest
	stop    context.CancelFunc
	stopped chan struct{}
}

// needsHeldStream reports a server whose sessions must declare nothing, so that their stream is never opened.
// Playwright pings a session that has ever had one, and closes its browser when a ping goes unanswered between two calls.
// Its only question is for roots, which it does without.
func (p Protocol) needsHeldStream() bool {
	info, _ := wire.ParseObject(p.Info)
	return info.Text("name") == "Playwright"
}

// mayAsk is false for the requests that a server answers from what it knows, and that clients send in quick succession.
func mayAsk(method string) bool {
	return method != wire.MethodGetTask && method != wire.MethodCancelTask && method != wire.MethodComplete && method != "ping"
}

// listen opens the current session's stream on behalf of request, in place of any earlier session's.
func (c *connection) listen(ctx context.Context, request *Request, limit int) {
	if c.serverStats().lacksStandalone(c.client.now()) {
		return
	}
	streamCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &standaloneStream{pending: &pendingRequest{Request: request, limit: limit}, stop: stop, stopped: make(chan struct{})}
	settled := make(chan struct{})
	c.standalone = s
	go func() {
		defer close(s.stopped)
		settle := sync.OnceFunc(func() { close(settled) })
		defer settle()
		for delay := minStandaloneRetry; c.readStandalone(streamCtx, s.pending, settle); delay = min(2*delay, maxStandaloneRetry) {
			if delay > shortPatience/2 { // The delays so far add up to about this one.
				settle()
			}
			select {
			case <-time.After(delay):
			case <-streamCtx.Done():
				return
			}
		}
	}()
	stats, patience := c.serverStats(), standalonePatience
	if stats.silentStandalone.Load() {
		patience = shortPatience
	}
	select {
	case <-settled:
		stats.silentStandalone.Store(false)
	case <-time.After(patience):
		stats.silentStandalone.Store(true)
	case <-ctx.Done():
	}
}

// readStandalone reads the stream until it ends, and reports whether it is worth asking for again.
func (c *connection) readStandalone(ctx context.Context, pending *pendingRequest, opened func()) bool {
	response, failure := c.do(ctx, httpRequest{method: http.MethodGet})
	if failure != nil {
		if failure.Status == http.StatusMethodNotAllowed {
			c.serverStats().noteNoStandalone(c.client.now())
		}
		return failure.Status == http.StatusConflict
	}
	defer response.Body.Close()
	if opened(); !isStream(response) {
		return false
	}
	_, _ = c.awaitReply(ctx, pending, sse.NewReader(response.Body, nil, pending.limit), response.Body) // It has no reply, and ends with the stream.
	return c.serverRequests.Load() <= maxServerRequests
}

// close ends the stream and withdraws its questions. s may be nil.
func (s *standaloneStream) close() {
	if s != nil {
		s.stop()
		<-s.stopped
		s.pending.questions.cancelAll()
	}
}

// linger lets the open questions be answered before the stream is closed. They may be another call's.
func (s *standaloneStream) linger() {
	s.pending.questions.answered.Wait()
	s.close()
}
