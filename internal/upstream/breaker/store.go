package breaker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/text/visible"
)

// Fresh is how long an instance trusts its copy of a breaker.
const Fresh = time.Second

const (
	// One partition holds every breaker, so that one query shows them all.
	partition = "breaker#servers"
	// leaseMargin gives a probe that runs to its deadline the time to report.
	leaseMargin = 2 * store.Timeout
	// probeRetryAfter is the wait that callers are told during a probe. Most probes end long before their lease.
	probeRetryAfter = 5 * time.Second
	maxCause        = 200
)

// A Store is one instance's access to the breakers in the state table.
// Any error from it that is not a *refusal.Error means that the store is unavailable.
type Store struct {
	table  store.Table
	events *event.Bus
	now    func() time.Time
	states cache.Cache[string, State]

	mu sync.Mutex
	// latestGeneration is the latest generation that an update has cached, by server.
	latestGeneration map[string]int64
	// unsavedSuccess is, by server, the last successful call that needed no write because there was no count to clear.
	unsavedSuccess map[string]success
}

type success struct {
	permit Permit
	time   time.Time
}

// New returns a Store. events may be nil.
func New(state store.Table, events *event.Bus, now func() time.Time) *Store {
	b := &Store{table: state, events: events, now: now, latestGeneration: map[string]int64{}, unsavedSuccess: map[string]success{}}
	b.states = cache.Cache[string, State]{
		Load:  func(ctx context.Context, id string, _ State) (State, error) { return b.State(ctx, id) },
		Fresh: Fresh,
		Grace: cache.Grace,
		Now:   now,
	}
	return b
}

// Peek refuses while the breaker lets nothing through, and writes nothing.
// stale reports that the answer comes from a copy that could not be refreshed.
func (b *Store) Peek(ctx context.Context, server *config.Server) (stale bool, err error) {
	s, stale, err := b.states.Get(ctx, server.ID)
	if err != nil {
		return false, err
	}
	if now := b.now(); s.Trusted(server, now).Blocks(now) {
		return stale, circuitOpenError(server.ID, s, now)
	}
	return stale, nil
}

// Admit lets a call through or refuses it. If a probe is due, the call claims it until deadline.
func (b *Store) Admit(ctx context.Context, server *config.Server, deadline time.Time) (Permit, error) {
	s, _, err := b.states.Get(ctx, server.ID)
	if err != nil {
		return Permit{}, err
	}
	lease := deadline.Add(leaseMargin).UTC()
	_, permit, ok := s.Trusted(server, b.now()).Admit(b.now(), lease)
	if permit.Probe {
		s, err = b.update(ctx, server.ID, func(stored State) (next State) {
			next, permit, ok = stored.Trusted(server, b.now()).Admit(b.now(), lease)
			return next
		})
		if err != nil {
			return Permit{}, err
		}
	}
	if !ok {
		return Permit{}, circuitOpenError(server.ID, s, b.now())
	}
	return permit, nil
}

// AdmitCheck is Admit for a health check or a discovery. Its success can close
// the breaker, but leaves the counts of failed calls and of trips standing.
func (b *Store) AdmitCheck(ctx context.Context, server *config.Server, deadline time.Time) (Permit, error) {
	permit, err := b.Admit(ctx, server, deadline)
	permit.Check = true
	return permit, err
}

// AdmitTest is AdmitCheck for an operator's test, and never refuses. While the breaker is not closed the test
// takes no probe: its success closes the breaker, and its failure changes only the cause.
func (b *Store) AdmitTest(ctx context.Context, server *config.Server) (Permit, error) {
	s, err := b.State(ctx, server.ID)
	return Permit{Generation: s.Generation, Check: true, Test: true}, err
}

// Report takes the result of an admitted call or check, even if ctx has ended.
// If the store fails it logs the loss: the next result, or the lease's end, makes up for it.
func (b *Store) Report(ctx context.Context, server *config.Server, permit Permit, result Result) {
	b.ReportCause(ctx, server, permit, result, "")
}

// ReportCause is Report with what went wrong, which is kept if result is Failure. The caller has removed
// the server's credential from it.
func (b *Store) ReportCause(ctx context.Context, server *config.Server, permit Permit, result Result, cause string) {
	if !permit.Probe && (result == Neutral || result == Success && !permit.Test && !b.successClearsCounts(ctx, server.ID, permit)) {
		return
	}
	b.mu.Lock()
	earlier := b.unsavedSuccess[server.ID]
	delete(b.unsavedSuccess, server.ID)
	b.mu.Unlock()

	now, cause := b.now().UTC(), visible.Clip(visible.Line(redact.MaskText(cause)), maxCause)
	_, err := b.update(ctx, server.ID, func(s State) State {
		// A success that this instance did not write, because its copy had yet
		// to show another's failures, still ended that run of failures.
		if earlier.time.After(s.LastFailure) {
			s = s.Report(server.Breaker, earlier.permit, Success, "", now)
		}
		return s.Report(server.Breaker, permit, result, cause, now)
	})
	if err != nil {
		slog.WarnContext(ctx, "breaker result lost", "server", server.ID, "error", err)
	}
}

// successClearsCounts reports whether a success needs a write, and otherwise notes it in unsavedSuccess. It
// reads the cache again, because other requests may have failed while this one was in flight.
func (b *Store) successClearsCounts(ctx context.Context, id string, permit Permit) bool {
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	s, stale, err := b.states.Get(ctx, id)
	if err == nil && !stale && s.Generation == permit.Generation && s.succeed(permit) != s {
		return true
	}
	if !permit.Check {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.unsavedSuccess[id] = success{permit, b.now()}
	}
	return false
}

// Return gives back the permit of a request that was never sent.
func (b *Store) Return(ctx context.Context, server *config.Server, permit Permit) {
	b.Report(ctx, server, permit, Neutral)
}

// Reset closes a server's breaker and clears its counts.
func (b *Store) Reset(ctx context.Context, id string) error {
	_, err := b.update(ctx, id, State.Reset)
	return err
}

// State reads a server's breaker from the store.
func (b *Store) State(ctx context.Context, id string) (State, error) {
	s, _, err := store.Load[State](ctx, b.table, store.Key{Partition: partition, Sort: id})
	if errors.Is(err, store.ErrNotFound) {
		return Initial(), nil
	}
	if err != nil {
		return State{}, fmt.Errorf("read the breaker of %s: %w", id, err)
	}
	return s, nil
}

// States reads every breaker in one query. A server that is absent has the Initial state.
func (b *Store) States(ctx context.Context) (map[string]State, error) {
	items, err := b.table.Query(ctx, store.Range{Partition: partition})
	if err != nil {
		return nil, fmt.Errorf("read the breakers: %w", err)
	}
	states := make(map[string]State, len(items))
	for _, item := range items {
		if states[item.Sort], err = store.Decode[State](item); err != nil {
			return nil, err
		}
	}
	return states, nil
}

// update stores a transition. Only the instance whose write wins publishes its event.
func (b *Store) update(ctx context.Context, id string, transition func(State) State) (State, error) {
	ctx = context.WithoutCancel(ctx)
	var before State
	after, err := store.Update(ctx, b.table, store.Key{Partition: partition, Sort: id}, func(s *State, exists bool) (time.Time, error) {
		if !exists {
			*s = Initial()
		}
		before = *s
		if *s = transition(before); *s == before {
			return time.Time{}, store.ErrUnchanged
		}
		return time.Time{}, nil
	})
	if err != nil {
		return State{}, fmt.Errorf("update the breaker of %s: %w", id, err)
	}
	b.cacheState(id, after)
	if after.Phase != before.Phase {
		b.publishTransition(ctx, id, before.Phase, after)
	}
	return after, nil
}

// cacheState caches s, unless an update that finished sooner saw a later transition.
func (b *Store) cacheState(id string, s State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.Generation >= b.latestGeneration[id] {
		b.latestGeneration[id] = s.Generation
		b.states.Set(id, s)
	}
}

func (b *Store) publishTransition(ctx context.Context, id string, from Phase, s State) {
	summary := fmt.Sprintf("The breaker of %s is %s", id, s.Phase)
	if s.Phase == Open {
		summary += " for " + config.Duration(s.Until.Sub(s.LastFailure)).String()
	}
	b.events.Publish(ctx, event.Event{Type: event.BreakerState, Server: id, Summary: summary, Detail: wire.MustMarshal(struct {
		From  Phase     `json:"from"`
		To    Phase     `json:"to"`
		Trips int       `json:"trips"`
		Until time.Time `json:"until,omitzero"`
	}{from, s.Phase, s.Trips, s.Until})})
}

func circuitOpenError(id string, s State, now time.Time) error {
	wait := s.Until.Sub(now)
	if s.Phase == HalfOpen {
		wait = min(wait, probeRetryAfter)
	}
	seconds := max((wait+time.Second-1)/time.Second, 1)
	err := refusal.New(refusal.CircuitOpen, "server.breaker",
		"The server %s keeps failing, so nothing was sent to it. Try again in %d s.", id, int64(seconds))
	err.RetryAfter = seconds * time.Second
	return err
}
