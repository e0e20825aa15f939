package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

const (
	methodInitialize = "initialize"
	methodDiscover   = "server/discover"

	maxHandshakeBytes = 1 << 20
	maxSessionID      = 4096
)

// appsExtension declares MCP Apps (MCP 2026-07-28, Versioning, "Extension Negotiation"). Servers hide their apps
// without it, and it lets them make no request of the gateway.
var appsExtension = wire.Object{{Name: wire.ExtensionApps, Value: jsontext.Value(`{"mimeTypes":["text/html;profile=mcp-app"]}`)}}

// ownCapabilities are all that any caller's client may come to declare, since a server may list a tool
// only to a client that can answer its questions.
func ownCapabilities(server *config.Server, protocol Protocol) (all wire.Object) {
	if server.AllowElicitation {
		all = all.With("elicitation", jsontext.Value(`{"form":{},"url":{}}`))
	}
	if server.AllowRoots {
		all = all.With("roots", jsontext.Value(`{}`))
	}
	if server.AllowSampling {
		all = all.With("sampling", jsontext.Value(`{"tools":{}}`))
	}
	if protocol.Revision.Modern() {
		all = all.With("extensions", appsExtension.With(wire.ExtensionTasks, jsontext.Value(`{}`)).JSON())
	}
	return all
}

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
// and session id (MCP 2025-11-25, Lifecycle, "Initialization"). It asks for the protocol's revision, if that is known.
func (c *connection) initialize(ctx context.Context, capabilities wire.Object) (failure *Failure) {
	defer func() {
		if failure != nil {
			c.abandonSession(ctx)
		}
	}()
	wanted := cmp.Or(c.Protocol.Revision, wire.Revision20251125)
	if c.sessionID, c.Protocol.Revision = "", ""; c.legacySSE == nil {
		c.jar.set(nil) // They may lead to a node that has lost the last session.
	}
	if capabilities = c.Protocol.declarable(capabilities); c.Protocol.Strict == "" {
		capabilities = capabilities.With("extensions", appsExtension.JSON())
	}
	result, failure := c.ownRequest(ctx, &Request{Method: methodInitialize, Params: wire.Object{
		{Name: "protocolVersion", Value: wire.Quote(string(wanted))},
		{Name: "capabilities", Value: capabilities.JSON()},
		{Name: "clientInfo", Value: c.client.info},
	}})
	if failure != nil {
		return failure
	}
	if len(c.sessionID) > maxSessionID {
		return unreadableFailure("the session id is longer than %d bytes", maxSessionID).inStep(methodInitialize)
	}
	// The server may answer with another revision than was asked for (MCP 2025-11-25, Lifecycle, "Version Negotiation").
	revision := wire.Revision(result.Text("protocolVersion"))
	if !slices.Contains(wire.OlderRevisions, revision) {
		return &Failure{Kind: KindProtocol, Err: errNoRevision}
	}
	c.Protocol.setFromResult(revision, result, result.Get("serverInfo"))
	const initialized = "notifications/initialized"
	// Some servers without sessions reject every notification, and work regardless.
	if failure := c.post(ctx, wire.Message{Method: initialized}); failure != nil &&
		(c.sessionID != "" || c.legacySSE != nil || failure.Kind != KindStatus) {
		return failure.inStep(initialized)
	}
	return nil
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
