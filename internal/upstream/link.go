package upstream

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A link is the state of one operation on one upstream: a call, a listing or a detection.
type link struct {
	Target
	client  *Client
	buffer  *buffer     // holds the latest reply
	session string      // the id that requests carry, or ""
	legacy  *legacyFeed // the open stream of a legacy SSE upstream
	renewed atomic.Bool // the credential has had its one renewal

	listChanged func(ctx context.Context, server string) // nil once called
	refused     string
	asked       int // requests that the upstream has made
}

func (c *Client) link(target Target) *link {
	c.once.Do(func() {
		version := cmp.Or(c.Version, "dev")
		c.info = wire.Object{}.With("name", wire.Quote("mcpgate")).With("version", wire.Quote(version)).JSON()
		c.userAgent = []string{"mcpgate/" + version}
	})
	return &link{Target: target, client: c, buffer: newBuffer()}
}

func (l *link) close() {
	if l.legacy != nil {
		l.legacy.close()
	}
	if l.buffer != nil {
		l.buffer.release()
	}
}

// An ask is a Request on its way.
type ask struct {
	*Request
	id    jsontext.Value
	limit int // on the bytes of one message in answer
}

// call sends a request after whatever handshake the upstream needs. The reply is valid until the next call.
func (l *link) call(ctx context.Context, request *Request, limit int) (*Reply, *Failure) {
	switch {
	case l.Protocol.Transport == config.TransportSSE && l.legacy == nil:
		if failure := l.openLegacy(ctx, request.LogLevel); failure != nil {
			return nil, failure
		}
	case l.Protocol.Stateful && l.legacy == nil:
		return l.callInSession(ctx, request, limit)
	}
	return l.ask(ctx, request, limit)
}

// ask sends a request on the link as it stands, and waits for the reply.
func (l *link) ask(ctx context.Context, request *Request, limit int) (reply *Reply, failure *Failure) {
	a := &ask{Request: request, id: newID(), limit: limit}
	if l.legacy != nil {
		reply, failure = l.askLegacy(ctx, a)
	} else {
		reply, failure = l.askStreamable(ctx, a)
	}
	switch {
	case failure == nil:
	case failure.answer != nil:
		return failure.answer, nil
	case failure.Sent && (ctx.Err() != nil || l.refused != ""):
		l.cancel(ctx, a)
	}
	return reply, failure
}

// newID is random, because instances share a session without sharing a counter.
func newID() jsontext.Value {
	id := append(make([]byte, 0, 16), '"', 'g')
	return append(strconv.AppendUint(id, rand.Uint64(), 36), '"')
}

func (l *link) encode(a *ask) []byte {
	m := wire.Message{ID: a.id, Method: a.Method, Params: a.Params}
	if l.Protocol.Revision.Modern() {
		m.Params = m.Params.With("_meta", l.meta(a.Request))
	}
	return m.Append(make([]byte, 0, m.Params.Size()+len(a.Method)+64))
}

// meta returns the request's _meta with the keys that 2026-07-28 has in place of a handshake.
func (l *link) meta(request *Request) jsontext.Value {
	capabilities := request.Capabilities
	if len(capabilities) == 0 {
		capabilities = jsontext.Value("{}")
	}
	own := request.Params.Object("_meta").Without(wire.MetaRevision, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel)
	meta := append(append(make(wire.Object, 0, 8), own...),
		wire.Member{Name: wire.MetaRevision, Value: wire.Quote(string(l.Protocol.Revision))},
		wire.Member{Name: wire.MetaClientInfo, Value: l.client.info},
		wire.Member{Name: wire.MetaCapabilities, Value: capabilities})
	if request.LogLevel != "" {
		meta = append(meta, wire.Member{Name: wire.MetaLogLevel, Value: wire.Quote(request.LogLevel)})
	}
	return meta.JSON()
}

// partingTimeout bounds what is sent after the caller's time is up.
const partingTimeout = 500 * time.Millisecond

func parting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
}

// cancel tells an older upstream to stop. From 2026-07-28 on, closing the request has said so.
func (l *link) cancel(ctx context.Context, a *ask) {
	if l.Protocol.Revision.Modern() || a.Method == methodInitialize {
		return
	}
	reason := "the request was cancelled"
	if ctx.Err() == context.DeadlineExceeded {
		reason = "the request timed out"
	}
	ctx, stop := parting(ctx)
	defer stop()
	l.renewed.Store(true) // There is no time for a renewal.
	params := wire.Object{}.With("requestId", a.id).With("reason", wire.Quote(reason))
	_ = l.tell(ctx, wire.Message{Method: "notifications/cancelled", Params: params}) // The call has failed either way.
}
