package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// Detect finds the newest protocol that a server speaks, within its configured transport. It tries
// server/discover, then initialize, then a legacy SSE stream (MCP 2026-07-28, Streamable HTTP, "Backward
// Compatibility"). It calls no tool, and leaves no session behind.
func (c *Client) Detect(ctx context.Context, server *config.Server, credential Credential) (Protocol, error) {
	ctx, cancel := withDeadline(ctx, server)
	defer cancel()
	conn := c.newConnection(Target{Server: server, Credential: credential})
	defer conn.close()

	probes := []func(context.Context) *Failure{conn.probeModern, conn.probeStreamable, conn.probeLegacySSE}
	switch server.Transport {
	case config.TransportStreamable:
		probes = probes[:2]
	case config.TransportSSE:
		probes = probes[2:]
	}
	var failures []*Failure
	for i, probe := range probes {
		failure := probe(ctx)
		if failure == nil {
			return conn.Protocol, nil
		}
		// Older servers answer server/discover with any kind of error, so only a later probe's can confirm a transport.
		if ctx.Err() != nil || failure.endsDetection() || i > 0 && failure.confirmsTransport() {
			return Protocol{}, failure
		}
		failures = append(failures, failure)
	}
	return Protocol{}, mostInformative(failures)
}

func (c *connection) probeModern(ctx context.Context) *Failure {
	// An older server may never answer an unknown method, so half of the timeout is kept for the other probes.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	c.Protocol = Protocol{Transport: config.TransportStreamable, Revision: wire.Revision20260728}
	discover := &Request{Method: methodDiscover, Capabilities: jsontext.Value(ownCapabilities)}
	result, failure := c.ownRequest(ctx, discover)
	if failure != nil && failure.offersModern() {
		result, failure = c.ownRequest(ctx, discover)
	}
	if failure != nil {
		return failure
	}
	// MCP 2026-07-28, Discovery, "DiscoverResult".
	var supported []wire.Revision
	if wire.Unmarshal(result.Get("supportedVersions"), &supported) != nil || !slices.Contains(supported, wire.Revision20260728) {
		return &Failure{Kind: KindProtocol, Err: errNoRevision}
	}
	c.Protocol.setFromResult(wire.Revision20260728, result, result.Object("_meta").Get(wire.MetaServerInfo))
	return nil
}

func (c *connection) probeStreamable(ctx context.Context) *Failure {
	c.Protocol = Protocol{Transport: config.TransportStreamable}
	failure := c.initialize(ctx)
	c.Protocol.Stateful = c.sessionID != ""
	c.abandonSession(ctx)
	return failure
}

func (c *connection) probeLegacySSE(ctx context.Context) *Failure {
	c.Protocol = Protocol{Transport: config.TransportSSE}
	return c.openLegacySSE(ctx, "")
}

// offersModern reports whether a server refused 2026-07-28 while listing it as supported, as its replicas
// may during an upgrade. That calls for a retry, not a fallback (MCP 2026-07-28, Versioning, "Protocol
// Version Negotiation").
func (f *Failure) offersModern() bool {
	refused, ok := errors.AsType[*wire.Error](f)
	if !ok || refused.Code != wire.CodeUnsupportedRevision {
		return false
	}
	var data struct {
		Supported []wire.Revision `json:"supported"`
	}
	return wire.Unmarshal(refused.Data, &data) == nil && slices.Contains(data.Supported, wire.Revision20260728)
}

// endsDetection reports whether every other protocol would fail in the same way.
// A 403 does not: API gateways send it for a route that they do not have.
func (f *Failure) endsDetection() bool {
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusTooManyRequests ||
		f.Kind == KindLocal || f.unreachable
}

// confirmsTransport reports whether a failed handshake shows that the right transport was tried.
func (f *Failure) confirmsTransport() bool {
	return errors.Is(f, errNoRevision) || errors.Is(f, errForeignEndpoint) ||
		f.Status >= http.StatusInternalServerError && f.Status != http.StatusNotImplemented
}

// mostInformative picks the failure to report when no probe succeeded.
func mostInformative(failures []*Failure) *Failure {
	if i := slices.IndexFunc(failures, func(f *Failure) bool { return f.Kind == KindAuth }); i >= 0 {
		return failures[i]
	}
	// If server/discover timed out or met a 5xx, that is the likelier cause: a modern server fails the other
	// probes anyway.
	if first := failures[0]; len(failures) == 1 || first.CountsForBreaker() && first.Kind != KindUnreadable {
		return first
	}
	failure := failures[1]
	for _, other := range failures[2:] {
		failure.Err = fmt.Errorf("%w; %s", failure.Err, other.Error())
	}
	failure.Err = fmt.Errorf("no MCP handshake succeeded, so check the URL and the transport: %w", failure.Err)
	return failure
}
