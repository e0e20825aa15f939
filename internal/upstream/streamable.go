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

// askStreamable posts a request, and reads the reply from the response.
func (l *link) askStreamable(ctx context.Context, a *ask) (*Reply, *Failure) {
	response, failure := l.do(ctx, exchange{method: http.MethodPost, body: l.encode(a), ask: a})
	if failure != nil {
		return nil, failure
	}
	if a.Method == methodInitialize {
		l.session = response.Header.Get(wire.HeaderSession)
	}
	if isStream(response) {
		return l.readStream(ctx, response, a)
	}
	defer response.Body.Close()
	body, err := l.buffer.read(response.Body, response.ContentLength, a.limit)
	if err != nil {
		return nil, broken(ctx, err, true)
	}
	var reply *Reply
	if len(body) > a.limit {
		reply, failure = a.cut(body[:a.limit])
	} else {
		reply, failure = l.receive(ctx, a, bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
	}
	if reply == nil && failure == nil {
		failure = unreadable("the server's HTTP %d response is not a JSON-RPC reply to the request", response.StatusCode)
	}
	return reply, failure
}

// How a stream that ends early is taken up again.
const (
	defaultRetry = 200 * time.Millisecond
	minRetry     = 10 * time.Millisecond
	// maxIdleResumes bounds resumptions that bring nothing, unless the server has asked to be polled.
	maxIdleResumes = 3
)

// readStream reads a reply from an SSE response, and from those that continue it.
func (l *link) readStream(ctx context.Context, response *http.Response, a *ask) (*Reply, *Failure) {
	events := sse.NewReader(response.Body, l.buffer.bytes, a.limit)
	defer func() { l.buffer.bytes = events.Buffer() }()
	for idle := 0; ; idle++ {
		seen := events.LastID
		reply, failure := l.await(ctx, a, events, response.Body)
		if failure == nil && reply.Cut == nil {
			l.habits().finish(response)
			return reply, nil
		}
		response.Body.Close()
		if events.LastID != seen {
			idle = 0
		}
		resumable := failure != nil && (failure.Kind == KindTransport || errors.Is(failure, errNoReply)) &&
			events.LastID != "" && !l.Protocol.Revision.Modern()
		if !resumable || idle >= maxIdleResumes && events.Retry == 0 {
			return reply, failure
		}
		if response, failure = l.resume(ctx, events, failure); failure != nil {
			return nil, failure
		}
		events.Resume(response.Body)
	}
}

// resume asks for the rest of a stream that ended with cause. The call is not sent again.
func (l *link) resume(ctx context.Context, events *sse.Reader, cause *Failure) (*http.Response, *Failure) {
	select {
	case <-time.After(max(cmp.Or(events.Retry, defaultRetry), minRetry)):
	case <-ctx.Done():
	}
	response, failure := l.do(ctx, exchange{method: http.MethodGet, lastEventID: events.LastID})
	switch {
	case failure == nil && isStream(response):
		return response, nil
	case failure == nil:
		discard(response)
		failure = unreadable("the response is not an event stream")
	case ctx.Err() != nil:
		return nil, broken(ctx, nil, true)
	}
	// Only the words are kept: whatever stopped the GET, the call may have run.
	cause.Err = fmt.Errorf("%w, and resuming failed: %s", cause.Err, failure.Error())
	return nil, cause
}
