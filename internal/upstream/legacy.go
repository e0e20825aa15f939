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

// A legacyFeed is the stream of the 2024-11-05 transport, on which the replies
// to all POSTs arrive. The session ends with it, so it lasts for one operation.
type legacyFeed struct {
	endpoint string
	events   *sse.Reader
	// pipe lets a read be broken off while the session stays up to hear of the cancellation.
	pipe  *io.PipeReader
	close func()
}

// openLegacy opens the stream and shakes hands on it.
func (l *link) openLegacy(ctx context.Context, logLevel string) *Failure {
	l.Protocol.Revision = ""
	if failure := l.connectLegacy(ctx); failure != nil {
		return failure.before("opening the event stream")
	}
	if failure := l.initialize(ctx); failure != nil {
		return failure
	}
	if logLevel != "" && l.Protocol.Advertises("logging") {
		return l.setLogLevel(ctx, logLevel)
	}
	return nil
}

func (l *link) connectLegacy(ctx context.Context) *Failure {
	streamCtx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, hangUp)
	response, failure := l.do(streamCtx, exchange{method: http.MethodGet}) //nolint:bodyclose // The feed closes it.
	stop()
	if failure != nil {
		if hangUp(); ctx.Err() != nil {
			return broken(ctx, nil, false)
		}
		return failure
	}
	l.legacy = newLegacyFeed(ctx, response.Body, l.buffer.bytes, hangUp)
	if !isStream(response) {
		return unreadable("the response is not an event stream")
	}
	return l.legacy.readEndpoint(ctx, response.Request.URL)
}

func newLegacyFeed(ctx context.Context, body io.ReadCloser, buffer []byte, hangUp func()) *legacyFeed {
	reader, writer := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer body.Close()
		_, err := io.Copy(writer, body)
		writer.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { reader.Close() })
	return &legacyFeed{events: sse.NewReader(reader, buffer, maxHandshakeBytes), pipe: reader, close: func() {
		stop()
		hangUp()
		reader.Close()
		<-copied
	}}
}

// readEndpoint learns where to post.
func (f *legacyFeed) readEndpoint(ctx context.Context, base *url.URL) *Failure {
	const maxPreamble = 16
	for range maxPreamble {
		event, err := f.events.Next()
		if ctx.Err() == nil && (errors.Is(err, io.EOF) || errors.Is(err, sse.ErrTooLarge)) {
			break
		}
		if err != nil {
			return broken(ctx, err, false)
		}
		if event.Name != endpointEvent {
			continue
		}
		to, err := base.Parse(strings.TrimSpace(string(event.Data)))
		if err != nil || to.User != nil || !egress.SameOrigin(base, to) {
			return unreadable("%w", errForeignEndpoint)
		}
		f.endpoint = to.String()
		return nil
	}
	return unreadable("the stream named no endpoint")
}

var errForeignEndpoint = errors.New("the stream's endpoint is outside the server's origin, which credentials never leave")

// askLegacy posts a request and reads the feed at the same time, because some
// servers hold the POST until they have replied.
func (l *link) askLegacy(ctx context.Context, a *ask) (*Reply, *Failure) {
	postCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	x := exchange{method: http.MethodPost, body: l.encode(a), ask: a}
	posted := make(chan *Failure, 1)
	go func() {
		failure := l.deliver(postCtx, x)
		if failure != nil && postCtx.Err() == nil {
			l.legacy.pipe.Close() // No reply will come.
		}
		posted <- failure
	}()

	l.legacy.events.Limit = a.limit
	reply, failure := l.await(ctx, a, l.legacy.events, l.legacy.pipe)
	l.buffer.bytes = l.legacy.events.Buffer()
	timer := time.AfterFunc(discardWait, abandon)
	defer timer.Stop()
	switch rejected := <-posted; {
	case failure == nil, rejected == nil:
		return reply, failure
	case rejected.Kind == KindCancelled && ctx.Err() == nil: // by abandon
		failure.Sent = rejected.Sent
		return nil, failure
	default:
		return nil, rejected
	}
}
