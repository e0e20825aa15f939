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

	// ownCapabilities declares only the MCP Apps extension (MCP 2026-07-28, Versioning, "Extension
	// Negotiation"). Servers hide their apps without it, and it lets them make no request of the gateway.
	ownCapabilities = `{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
)

var errNoRevision = errors.New("the server speaks none of the MCP revisions from 2024-11-05 to 2026-07-28")

// ownRequest sends a request that the gateway makes for itself. Anything but a whole result is a failure.
func (c *connection) ownRequest(ctx context.Context, request *Request) (wire.Object, *Failure) {
	reply, failure := c.send(ctx, request, maxHandshakeBytes)
	switch {
	case failure != nil:
	case reply.Error != nil:
		failure = rpcFailure(reply.Error)
	case reply.Truncated != nil:
		failure = unreadableFailure("the reply is larger than %d bytes", maxHandshakeBytes)
	default:
		return reply.Result, nil
	}
	return nil, failure.inStep(request.Method)
}

// initialize performs the handshake of revisions before 2026-07-28, and fills in the connection's protocol
// and session id (MCP 2025-11-25, Lifecycle, "Initialization").
func (c *connection) initialize(ctx context.Context) (failure *Failure) {
	defer func() {
		if failure != nil {
			c.abandonSession(ctx)
		}
	}()
	c.sessionID, c.Protocol.Revision = "", ""
	result, failure := c.ownRequest(ctx, &Request{Method: methodInitialize, Params: wire.Object{
		{Name: "protocolVersion", Value: wire.Quote(string(wire.Revision20251125))},
		{Name: "capabilities", Value: jsontext.Value(ownCapabilities)},
		{Name: "clientInfo", Value: c.client.info},
	}})
	if failure != nil {
		return failure
	}
	if len(c.sessionID) > maxSessionID {
		return unreadableFailure("the session id is longer than %d bytes", maxSessionID).inStep(methodInitialize)
	}
	// The server may answer with another revision than was asked for (MCP 2025-11-25, Lifecycle, "Version Negotiation").
	switch revision := wire.Revision(result.Text("protocolVersion")); revision {
	case wire.Revision20251125, wire.Revision20250618, wire.Revision20250326, wire.Revision20241105:
		c.Protocol.setFromResult(revision, result, result.Get("serverInfo"))
	default:
		return &Failure{Kind: KindProtocol, Err: errNoRevision}
	}
	const initialized = "notifications/initialized"
	// Some servers without sessions reject every notification, and work regardless.
	if failure := c.post(ctx, wire.Message{Method: initialized}); failure != nil &&
		(c.sessionID != "" || c.legacySSE != nil || failure.Kind != KindStatus) {
		return failure.inStep(initialized)
	}
	return nil
}

// setFromResult copies in the result of initialize or server/discover.
func (p *Protocol) setFromResult(revision wire.Revision, result wire.Object, info jsontext.Value) {
	p.Revision, p.Instructions = revision, result.Text("instructions")
	p.Capabilities, p.Info = result.Get("capabilities").Clone(), info.Clone()
}

// setLogLevel sets the session's level (MCP 2025-11-25, Logging, "Setting Log Level"). It fails only if the
// call would fail too: a server that declines the level can still serve the call.
func (c *connection) setLogLevel(ctx context.Context, level string) *Failure {
	request := &Request{Method: "logging/setLevel", Params: wire.Object{{Name: "level", Value: wire.Quote(level)}}}
	_, failure := c.ownRequest(ctx, request)
	if failure == nil || failure.Kind == KindProtocol || failure.Kind == KindStatus && !failure.sessionLost && c.legacySSE == nil {
		return nil
	}
	return failure
}

// abandonSession ends a session that will not be used, even if ctx has ended.
func (c *connection) abandonSession(ctx context.Context) {
	ctx, stop := cleanupContext(ctx)
	defer stop()
	c.endSession(ctx)
}

// endSession sends the session's DELETE. A failure is ignored, since a server may refuse it (MCP 2025-11-25,
// Transports, "Session Management").
func (c *connection) endSession(ctx context.Context) {
	if c.sessionID != "" {
		_ = c.doAndDiscard(ctx, httpRequest{method: http.MethodDelete})
		c.sessionID = ""
	}
}
