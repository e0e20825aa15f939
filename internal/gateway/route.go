package gateway

import (
	"context"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// A route is how a call reaches its server: in which revision and session, and as what kind of client.
type route struct {
	protocol upstream.Protocol
	// run, or else clientSession, owns the upstream session. Without either it is the caller's.
	run, clientSession string
	capabilities       wire.Object
}

func (c *call) routeTo(t target) (route, error) { return c.routeWith(t.Server, t.Catalog.Protocol) }

func (c *call) routeWith(server *config.Server, detected upstream.Protocol) (r route, err error) {
	r = c.routeIn(server, detected.For(server, c.Revision))
	if server.Session != config.SessionClient {
		return r, nil
	}
	r.run, r.clientSession = c.Run, c.Session.ID
	return r, c.Session.require()
}

func (c *call) routeIn(server *config.Server, protocol upstream.Protocol) route {
	return route{protocol: protocol, capabilities: c.capabilitiesFor(server, protocol)}
}

func (r route) modern() bool { return r.protocol.Revision.Modern() }

// ownSession reports whether only one client, or one run, uses the upstream session.
func (r route) ownSession() bool { return r.run != "" || r.clientSession != "" }

func (c *call) upstreamTarget(p plan) upstream.Target {
	return upstream.Target{
		Server: p.Server, Protocol: p.route.protocol, Credential: p.credential, Caller: c.Caller.ID(),
		Run: p.route.run, ClientSession: p.route.clientSession, MaxSessions: c.view.Settings.Limits.SessionsPerCaller,
		IdleFor: c.view.Settings.SessionIdle.Std(),
	}
}

// holdSession has the call's upstream session spared, where the caller's others can be ended in its place.
func (c *call) holdSession(ctx context.Context, p plan, until time.Time) {
	if err := c.gateway.Upstream.HoldSession(ctx, c.upstreamTarget(p), p.route.capabilities, until); err != nil {
		c.warn(p, "an upstream session could not be held", err)
	}
}
