package upstream

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"

	maxHandshakeBytes = 1 << 20
	maxSessionID      = 4096

	// ownCapabilities has only MCP Apps: servers hide their apps without it, and it invites no request.
	ownCapabilities = `{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
)

var errNoRevision = errors.New("the server speaks none of the MCP revisions from 2024-11-05 to 2026-07-28")

// result returns the result of a request that the gateway makes for itself, where anything else is a failure.
func (l *link) result(ctx context.Context, request *Request) (wire.Object, *Failure) {
	reply, failure := l.ask(ctx, request, maxHandshakeBytes)
	switch {
	case failure != nil:
	case reply.Error != nil:
		failure = declined(reply.Error)
	case reply.Cut != nil:
		failure = unreadable("the reply is larger than %d bytes", maxHandshakeBytes)
	default:
		return reply.Result, nil
	}
	return nil, failure.before(request.Method)
}

// initialize shakes hands with an older upstream, and fills in the link's protocol and session.
func (l *link) initialize(ctx context.Context) (failure *Failure) {
	defer func() {
		if failure != nil {
			l.abandonSession(ctx)
		}
	}()
	l.session, l.Protocol.Revision = "", ""
	result, failure := l.result(ctx, &Request{Method: methodInitialize, Params: wire.Object{
		{Name: "protocolVersion", Value: wire.Quote(string(wire.Revision20251125))},
		{Name: "capabilities", Value: jsontext.Value(ownCapabilities)},
		{Name: "clientInfo", Value: l.client.info},
	}})
	if failure != nil {
		return failure
	}
	if len(l.session) > maxSessionID {
		return unreadable("the session id is longer than %d bytes", maxSessionID).before(methodInitialize)
	}
	switch revision := wire.Revision(result.Text("protocolVersion")); revision {
	case wire.Revision20251125, wire.Revision20250618, wire.Revision20250326, wire.Revision20241105:
		l.Protocol.describe(revision, result, result.Get("serverInfo"))
	default:
		return &Failure{Kind: KindProtocol, Err: errNoRevision}
	}
	const initialized = "notifications/initialized"
	// Some servers without sessions know no notifications, and work regardless.
	if failure := l.tell(ctx, wire.Message{Method: initialized}); failure != nil &&
		(l.session != "" || l.legacy != nil || failure.Kind != KindStatus) {
		return failure.before(initialized)
	}
	return nil
}

// describe copies in what the result of initialize or server/discover says.
func (p *Protocol) describe(revision wire.Revision, result wire.Object, info jsontext.Value) {
	p.Revision, p.Instructions = revision, result.Text("instructions")
	p.Capabilities, p.Info = result.Get("capabilities").Clone(), info.Clone()
}

// setLogLevel fails only if the call would fail too: an upstream that declines still serves.
func (l *link) setLogLevel(ctx context.Context, level string) *Failure {
	request := &Request{Method: "logging/setLevel", Params: wire.Object{{Name: "level", Value: wire.Quote(level)}}}
	_, failure := l.result(ctx, request)
	if failure == nil || failure.Kind == KindProtocol || failure.Kind == KindStatus && !failure.sessionLost && l.legacy == nil {
		return nil
	}
	return failure
}

// abandonSession ends a session that will not be used, even if the caller's time is up.
func (l *link) abandonSession(ctx context.Context) {
	ctx, stop := parting(ctx)
	defer stop()
	l.endSession(ctx)
}

// endSession is a courtesy, which an upstream may decline or miss.
func (l *link) endSession(ctx context.Context) {
	if l.session != "" {
		_ = l.deliver(ctx, exchange{method: http.MethodDelete})
		l.session = ""
	}
}
