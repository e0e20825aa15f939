package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// sendStreamable posts a request, and reads the reply as JSON or from an event stream: the server chooses
// (MCP 2025-11-25, Transports, "Sending Messages to the Server").
func (c *connection) sendStreamable(ctx context.Context, pending *pendingRequest) (*Reply, *Failure) {
	response, failure := c.do(ctx, httpRequest{method: http.MethodPost, body: c.encode(pending), rpc: pending})
	if failure != nil {
		return nil, failure
	}
	if pending.Method == methodInitialize { // MCP 2025-11-25, Transports, "Session Management"
		c.sessionID = response.Header.Get(wire.HeaderSession)
	}
	if isStream(response) {
		return c.readStream(ctx, response, pending)
	}
	defer response.Body.Close()
	body, err := c.buffer.read(response.Body, response.ContentLength, pending.limit)
	if err != nil {
		return nil, networkFailure(ctx, err, true)
	}
	var reply *Reply
	if len(body) > pending.limit {
		reply, failure = pending.receiveTruncated(body[:pending.limit])
	} else {
		// A parser may ignore a byte order mark (RFC 8259, section 8.1).
		reply, failure = c.receive(ctx, pending, bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
	}
	if reply == nil && failure == nil {
		failure = unreadableFailure("the server's HTTP %d response is not a JSON-RPC reply to the request", response.StatusCode)
	}
	return reply, failure
}

// How a stream that ends before its reply is resumed.
const (
	defaultResumeDelay = 200 * time.Millisecond
	minResumeDelay     = 10 * time.Millisecond
	// maxIdleResumes bounds the resumptions that bring no new event, unless the server has asked to be polled with retry.
	maxIdleResumes = 3
)

// readStream reads a reply from an SSE response, and from those that continue it.
func (c *connection) readStream(ctx context.Context, response *http.Response, pending *pendingRequest) (*Reply, *Failure) {
	events := sse.NewReader(response.Body, c.buffer.bytes, pending.limit)
	defer func() { c.buffer.bytes = events.Buffer() }()
	for idle := 0; ; idle++ {
		seen := events.LastID
		reply, failure := c.awaitReply(ctx, pending, events, response.Body)
		if failure == nil && reply.Truncated == nil {
			c.serverStats().closeStream(response)
			return reply, nil
		}
		response.Body.Close()
		if events.LastID != seen {
			idle = 0
		}
		// Modern streams cannot be resumed (MCP 2026-07-28, Streamable HTTP, "Receiving Messages").
		resumable := failure != nil && (failure.Kind == KindTransport || errors.Is(failure, errNoReply)) &&
			events.LastID != "" && !c.Protocol.Revision.Modern()
		if !resumable || idle >= maxIdleResumes && events.Retry == 0 {
			return reply, failure
		}
		if response, failure = c.resume(ctx, events, failure); failure != nil {
			return nil, failure
		}
		events.Resume(response.Body)
	}
}

// resume waits as long as the server's retry field asks, then requests the rest of a stream that ended with
// cause (MCP 2025-11-25, Transports, "Resumability and Redelivery"). The call is not sent again.
func (c *connection) resume(ctx context.Context, events *sse.Reader, cause *Failure) (*http.Response, *Failure) {
	select {
	case <-time.After(max(cmp.Or(events.Retry, defaultResumeDelay), minResumeDelay)):
	case <-ctx.Done():
	}
	response, failure := c.do(ctx, httpRequest{method: http.MethodGet, lastEventID: events.LastID})
	switch {
	case failure == nil && isStream(response):
		return response, nil
	case failure == nil:
		discard(response)
		failure = unreadableFailure("the response is not an event stream")
	case ctx.Err() != nil:
		return nil, networkFailure(ctx, nil, true)
	}
	// Only the GET's error text is kept, not its Sent: the call may have run.
	cause.Err = fmt.Errorf("%w, and resuming failed: %s", cause.Err, failure.Error())
	return nil, cause
}
