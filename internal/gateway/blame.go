package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
)

// A blame says whose fault a failed exchange may be.
type blame int

const (
	blameNobody   blame = iota // the caller left, the server declined, or the fault is the gateway's own
	blameServer                // the server is down
	blameCall                  // the call could have caused it
	blameDeadline              // the gateway could not give the call its whole timeout
)

// pingTimeout bounds what asking a second time adds to a failed call.
const pingTimeout = 2 * time.Second

// blame decides which breaker a failure counts against. given is the time that the call had.
func (c *call) blame(ctx context.Context, p plan, f *upstream.Failure, given time.Duration) blame {
	timeout := min(p.Decision.Timeout, cmp.Or(c.gateway.MaxTimeout, p.Decision.Timeout))
	switch {
	case !f.CountsForBreaker():
		return blameNobody
	case f.Unreachable(), f.Status == http.StatusServiceUnavailable && c.confirmDown(ctx, p):
		return blameServer
	case f.Kind == upstream.KindTimeout && given < timeout-timeout/10:
		return blameDeadline
	}
	return blameCall
}

// confirmDown reports whether the server also turns away a ping that has nothing of the caller's: no argument,
// session or personal credential. A tool can answer 503 to one caller's arguments alone.
func (c *call) confirmDown(ctx context.Context, p plan) bool {
	g := c.gateway
	ctx, cancel := context.WithTimeout(ctx, g.timeLeft(ctx, pingTimeout))
	defer cancel()
	own, err := g.Credentials.For(ctx, c.view, p.Server, nil)
	if err != nil {
		return false
	}
	err = g.Upstream.Ping(ctx, upstream.Target{Server: p.Server, Protocol: p.route.protocol, Credential: own})
	f, failed := errors.AsType[*upstream.Failure](err)
	return failed && (f.Unreachable() || f.Status == http.StatusServiceUnavailable)
}

// breakerScope names the tenant's breaker for a call.
func (c *call) breakerScope(t target) breaker.Scope {
	if t.Tool != nil {
		return breaker.ToolScope(c.view, c.Caller.Tenant, t.Name)
	}
	return breaker.KindScope(c.view, c.Caller.Tenant, cmp.Or(string(c.method.kind), "completion"))
}

// verdict is what a call that was attempted tells the breakers.
func (x exchange) verdict(p plan, o outcome) (v breaker.Verdict) {
	switch {
	case x.failure == nil && o.code == string(refusal.TooLarge): // An excerpt that the caller can use is a success.
		return breaker.Verdict{Server: breaker.Success, Tenant: breaker.Failure, Cause: "the reply was larger than max_response_bytes"}
	case x.failure == nil:
		return breaker.Verdict{Server: breaker.Success, Tenant: breaker.Success}
	case x.blame == blameServer:
		v.Server = breaker.Failure
	case x.blame == blameCall:
		v.Tenant = breaker.Failure
	}
	v.Cause = p.secrets().Text(x.failure.Error())
	return v
}

// wantsCheck reports whether only a health check can tell if the server is to blame.
func (x exchange) wantsCheck() bool { return x.blame == blameCall || x.blame == blameDeadline }
