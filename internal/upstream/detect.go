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

// Detect finds the newest way to speak to a server, within its configured
// transport. It calls no tool, and leaves no session behind.
func (c *Client) Detect(ctx context.Context, server *config.Server, credential Credential) (Protocol, error) {
	ctx, cancel := withDeadline(ctx, server)
	defer cancel()
	l := c.link(Target{Server: server, Credential: credential})
	defer l.close()

	probes := []func(context.Context) *Failure{l.probeModern, l.probeStreamable, l.probeLegacy}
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
			return l.Protocol, nil
		}
		// Older servers meet server/discover with any kind of error. One to initialize says more.
		if ctx.Err() != nil || failure.endsDetection() || i > 0 && failure.answersInitialize() {
			return Protocol{}, failure
		}
		failures = append(failures, failure)
	}
	return Protocol{}, mostTelling(failures)
}

func (l *link) probeModern(ctx context.Context) *Failure {
	// An older server may stay silent on a method that it does not know, so keep time for it.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	l.Protocol = Protocol{Transport: config.TransportStreamable, Revision: wire.Revision20260728}
	discover := &Request{Method: methodDiscover, Capabilities: jsontext.Value(ownCapabilities)}
	result, failure := l.result(ctx, discover)
	if failure != nil && failure.offersModern() {
		result, failure = l.result(ctx, discover)
	}
	if failure != nil {
		return failure
	}
	var supported []wire.Revision
	if wire.Unmarshal(result.Get("supportedVersions"), &supported) != nil || !slices.Contains(supported, wire.Revision20260728) {
		return &Failure{Kind: KindProtocol, Err: errNoRevision}
	}
	l.Protocol.describe(wire.Revision20260728, result, result.Object("_meta").Get(wire.MetaServerInfo))
	return nil
}

func (l *link) probeStreamable(ctx context.Context) *Failure {
	l.Protocol = Protocol{Transport: config.TransportStreamable}
	failure := l.initialize(ctx)
	l.Protocol.Stateful = l.session != ""
	l.abandonSession(ctx)
	return failure
}

func (l *link) probeLegacy(ctx context.Context) *Failure {
	l.Protocol = Protocol{Transport: config.TransportSSE}
	return l.openLegacy(ctx, "")
}

// offersModern reports whether a server refused 2026-07-28 while listing it as
// supported, as a fleet in the middle of an upgrade may. Such a server may have no handshake.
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

// answersInitialize reports whether a failed handshake shows that the right transport was tried.
func (f *Failure) answersInitialize() bool {
	return errors.Is(f, errNoRevision) || errors.Is(f, errForeignEndpoint) ||
		f.Status >= http.StatusInternalServerError && f.Status != http.StatusNotImplemented
}

// mostTelling picks the failure to report when no probe succeeded.
func mostTelling(failures []*Failure) *Failure {
	if i := slices.IndexFunc(failures, func(f *Failure) bool { return f.Kind == KindAuth }); i >= 0 {
		return failures[i]
	}
	// A 2026-07-28 server that is slow or down has no handshake to fall back on.
	if first := failures[0]; len(failures) == 1 || first.Counts() && first.Kind != KindUnreadable {
		return first
	}
	failure := failures[1]
	for _, other := range failures[2:] {
		failure.Err = fmt.Errorf("%w; %s", failure.Err, other.Error())
	}
	failure.Err = fmt.Errorf("no MCP handshake succeeded, so check the URL and the transport: %w", failure.Err)
	return failure
}
