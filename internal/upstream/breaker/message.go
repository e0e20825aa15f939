package breaker

import (
	"context"
	"fmt"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// TenantEvent is the type of the event for a tenant's breaker. It is not event.BreakerState, whose
// subscribers take that to mean the whole server.
const TenantEvent = "breaker.tenant"

// probeRetryAfter is the wait that callers are told during a probe. Most probes end long before their lease.
const probeRetryAfter = 5 * time.Second

// publishTransitions publishes an event for each breaker whose phase a write has changed.
func (b *Store) publishTransitions(ctx context.Context, id string, before, after record, now time.Time) {
	b.publishTransition(ctx, id, wholeServer, before.Phase, after.State)
	for _, e := range after.Tenants {
		if now.Before(e.Expires) {
			b.publishTransition(ctx, id, e.Scope, before.state(e.Scope, now).Phase, e.State)
		}
	}
}

func (b *Store) publishTransition(ctx context.Context, id string, scope Scope, from Phase, s State) {
	if from == s.Phase {
		return
	}
	e := event.Event{Type: event.BreakerState, Server: id, Summary: fmt.Sprintf("The breaker of %s is %s", id, s.Phase)}
	if scope != wholeServer {
		e.Type, e.Tenant = TenantEvent, scope.Tenant
		e.Summary = fmt.Sprintf("The breaker of tenant %s for %s of %s is %s", scope.Tenant, scope.What(), id, s.Phase)
	}
	if s.Phase == Open {
		e.Summary += " for " + config.Duration(s.Until.Sub(s.LastFailure)).String()
	}
	e.Detail = wire.MustMarshal(struct {
		From  Phase     `json:"from"`
		To    Phase     `json:"to"`
		Trips int       `json:"trips"`
		Until time.Time `json:"until,omitzero"`
		Kind  string    `json:"kind,omitzero"`
		Tool  string    `json:"tool,omitzero"`
	}{from, s.Phase, s.Trips, s.Until, scope.Kind, scope.Tool})
	b.events.Publish(ctx, e)
}

func circuitOpenError(id string, scope Scope, s State, now time.Time) error {
	wait := s.Until.Sub(now)
	if s.Phase == HalfOpen {
		wait = min(wait, probeRetryAfter)
	}
	seconds := max((wait+time.Second-1)/time.Second, 1)
	rule, why := "server.breaker", "The server "+id+" keeps failing, so nothing was sent to it."
	if scope != wholeServer {
		rule = "tenant.breaker"
		why = fmt.Sprintf("Calls by your tenant, %s, to %s of the server %s keep failing, so this one was not sent.", scope.Tenant, scope.What(), id)
		if scope.Tool != "" {
			why += " This breaker holds back no other calls."
		}
	}
	err := refusal.New(refusal.CircuitOpen, rule, "%s Try again in %d s.", why, int64(seconds))
	err.RetryAfter = seconds * time.Second
	return err
}
