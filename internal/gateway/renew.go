package gateway

import (
	"context"
	"errors"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// Renew brings a request's configuration and caller up to date. A workflow or a batch
// can outlast the trust in both, and a revocation must reach its later calls.
func (g *Gateway) Renew(ctx context.Context, r *Request) {
	snapshot, stale, err := g.Snapshot(ctx)
	if err != nil {
		r.renewErr = err
		return
	}
	if r.renewErr = checkSuspension(snapshot.View, r.Caller); r.renewErr != nil {
		return
	}
	caller, staleKey, err := r.Identify(ctx, snapshot.View)
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		err = refusal.New(refusal.PolicyDenied, "credential", "This call was not sent, because its credential no longer works. %s", rejection.Reason)
	} else if err == nil && caller.ID() != r.Caller.ID() {
		err = refusal.New(refusal.PolicyDenied, "credential", "This call was not sent, because its credential now stands for another caller.")
	}
	if r.renewErr = err; err == nil {
		r.Snapshot, r.Caller, r.Stale = snapshot, caller, stale || staleKey
	}
}

// Lapsed reports whether the caller is suspended, or Renew could not confirm the request.
// A call needs no such check: it is refused and recorded on its own path.
func (r *Request) Lapsed() bool { return r.whyLapsed() != nil }

func (r *Request) whyLapsed() error {
	if r.renewErr != nil {
		return r.renewErr
	}
	return checkSuspension(r.Snapshot.View, r.Caller)
}

// RefuseLapsed returns the answer to a request that has lapsed.
func (g *Gateway) RefuseLapsed(r *Request) *wire.Error {
	refused, ok := errors.AsType[*refusal.Error](r.whyLapsed())
	if !ok {
		return g.unavailable(r.renewErr)
	}
	reply := wire.Errorf(wire.CodeRefused, "%s", refused.Message)
	reply.Data = errorMeta(refused).JSON()
	return reply
}
