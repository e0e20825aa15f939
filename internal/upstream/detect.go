package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// Detect finds the newest protocol that a server speaks, within its configured transport and revision. It tries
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
	if wire.Revision(server.Revision).Modern() {
		probes = probes[:1]
	} else if server.Revision.Older() && server.Transport != config.TransportSSE {
		probes = probes[1:]
	}
	var failures []*Failure
	for _, probe := range probes {
		failure := probe(ctx)
		if failure == nil {
			return conn.withOlderEra(ctx), nil
		}
		// Older servers answer server/discover with any kind of error, so only a later probe's can confirm a transport.
		if ctx.Err() != nil || failure.endsDetection() || !conn.Protocol.Revision.Modern() && failure.confirmsTransport() {
			return Protocol{}, failure
		}
		failures = append(failures, failure)
	}
	if server.Revision != "" {
		failures[0].Err = fmt.Errorf("the entry's revision is %s, which the server may not speak: %w", server.Revision, failures[0].Err)
		return Protocol{}, failures[0]
	}
	return Protocol{}, mostInformative(failures)
}

// olderEraTimeout bounds the wait for a handshake that a 2026-07-28 server need not answer.
const olderEraTimeout = 5 * time.Second

// withOlderEra returns the protocol that was found, and in it the older one, if the entry has a use for that.
func (c *connection) withOlderEra(ctx context.Context) Protocol {
	found := c.Protocol
	if found.Requested = c.Server.Revision; !found.Revision.Modern() || !wantsBothEras(c.Server) {
		return found
	}
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, min(olderEraTimeout, time.Until(deadline)/2))
	defer cancel()
	if c.probeStreamable(ctx) == nil && c.Protocol.Stateful {
		found.Older = new(c.Protocol)
		found.Older.Instructions = ""
	}
	return found
}

func (c *connection) probeModern(ctx context.Context) *Failure {
	// An older server may never answer an unknown method, so half of the timeout is kept for the other probes.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	c.Protocol = Protocol{Transport: config.TransportStreamable, Revision: wire.Revision20260728}
	discover := &Request{Method: methodDiscover, Capabilities: ownCapabilities(c.Server, c.Protocol)}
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
	return c.negotiate(ctx, config.TransportStreamable, func(capabilities wire.Object) *Failure {
		failure := c.initialize(ctx, capabilities)
		c.Protocol.Stateful = c.sessionID != ""
		c.abandonSession(ctx)
		return failure
	})
}

func (c *connection) probeLegacySSE(ctx context.Context) *Failure {
	return c.negotiate(ctx, config.TransportSSE, func(capabilities wire.Object) *Failure {
		if c.legacySSE != nil {
			c.legacySSE.close()
			c.legacySSE = nil
		}
		return c.openLegacySSE(ctx, &Request{Capabilities: capabilities})
	})
}

// negotiate tries plainer and older handshakes for as long as the server objects to one. A server should answer a revision
// that it lacks with one that it has, and ignore capabilities that it does not know, but strict ones refuse both.
func (c *connection) negotiate(ctx context.Context, transport config.Transport, handshake func(capabilities wire.Object) *Failure) (first *Failure) {
	revisions, levels := wire.OlderRevisions, []Strictness{"", noFeatures}
	if c.Server.AllowsQuestions() {
		levels = append(levels, noCapabilities)
	}
	if c.Server.Revision.Older() {
		revisions = []wire.Revision{wire.Revision(c.Server.Revision)}
	}
	for _, revision := range revisions {
		for _, strict := range levels {
			c.Protocol = Protocol{Transport: transport, Revision: revision, Strict: strict}
			failure := handshake(ownCapabilities(c.Server, c.Protocol))
			if failure == nil {
				return nil
			}
			if first = cmp.Or(first, failure); ctx.Err() != nil || !failure.objectsToHandshake() {
				return first
			}
		}
	}
	return first
}

// objectsToHandshake reports whether a server read initialize, and found fault with what it said.
func (f *Failure) objectsToHandshake() bool {
	if refused, ok := errors.AsType[*wire.Error](f); ok {
		return refused.Code != wire.CodeMethodNotFound && refused.Code != wire.CodeHeaderMismatch && !f.offersModern()
	}
	return f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity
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
