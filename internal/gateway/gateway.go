// Package gateway is the one path that every call takes, whichever endpoint,
// broker tool or workflow step it comes from. Start at Gateway.Call.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/gateway/question"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/telemetry"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// A Gateway checks, sends and records calls. Set its fields before first use.
type Gateway struct {
	Config      *config.Store
	Catalogs    *catalog.Cache
	Credentials *credential.Source
	Upstream    *upstream.Client
	Breakers    *breaker.Store
	Approvals   *approval.Store
	Rates       *rate.Limiter
	Runs        *run.Store
	Marks       *mark.Store
	Workflows   *workflow.Engine
	Questions   *question.Store
	Tasks       *task.Store
	Audit       *audit.Log
	State       store.Table // for rounds and log levels
	Box         *secret.Box

	// FilterNetwork reaches the services that operators name as filters.
	FilterNetwork filter.Network
	// FilterFailed is told of each failure of a filter.
	FilterFailed func(ctx context.Context, id string, cause error)

	// ApprovalLink returns the console's page for an approval.
	ApprovalLink func(ctx context.Context, view *config.View, id string) string
	// ConfirmLink returns the page on which a person confirms their own call.
	ConfirmLink func(ctx context.Context, view *config.View, id string) string
	// Rediscover asks for a discovery of a server whose stored protocol or catalog proved wrong.
	Rediscover func(ctx context.Context, server string)
	// Recheck asks for a health check of a server, to be made no sooner than after.
	Recheck func(ctx context.Context, server string, after time.Duration)
	// Observe, if set, is given each call's outcome, for its line in the log.
	Observe func(*audit.Record)
	// Telemetry, if set, makes spans and metrics of requests.
	Telemetry *telemetry.Instruments
	// Streams reports whether the front door can flush notifications before the reply.
	Streams bool
	// Reserve is kept back from a request's own deadline, to settle and record a call that times out.
	Reserve time.Duration
	// MaxTimeout is the most time that the front door leaves any call, or zero for no bound.
	MaxTimeout time.Duration
	Logger     *slog.Logger
	Now        func() time.Time

	once      sync.Once
	snapshots cache.Cache[struct{}, *Snapshot]
	logLevels cache.Cache[string, chosenLevels]
	lists     listCache
	stopsAt   atomic.Pointer[time.Time]
}

// A Snapshot is the configuration that one request is judged by from start to end.
type Snapshot struct {
	*config.Live
	Policy  *policy.Policy
	Filters *filter.Library

	filtersArguments bool
}

func (g *Gateway) prepare() {
	g.once.Do(func() {
		g.snapshots = cache.Cache[struct{}, *Snapshot]{Load: g.loadSnapshot, Fresh: cache.Fresh, Grace: cache.Grace, Now: g.Now}
		g.logLevels = cache.Cache[string, chosenLevels]{Load: g.loadLogLevels, Fresh: cache.Fresh, Grace: cache.Grace, Limit: 4096, Now: g.Now}
	})
}

// Snapshot returns the live configuration. stale reports that the store is
// down, and that this is the last one known.
func (g *Gateway) Snapshot(ctx context.Context) (s *Snapshot, stale bool, err error) {
	g.prepare()
	return g.snapshots.Get(ctx, struct{}{})
}

func (g *Gateway) loadSnapshot(ctx context.Context, _ struct{}, previous *Snapshot) (*Snapshot, error) {
	if previous == nil {
		previous = &Snapshot{}
	}
	live, err := g.Config.Load(ctx, previous.Live)
	if err != nil {
		return nil, err
	}
	if previous.Live != nil && previous.View == live.View {
		same := *previous
		same.Live = live
		return &same, nil
	}
	return &Snapshot{Live: live, Policy: policy.New(live.View), Filters: filter.NewLibrary(live.View.Filters, g.FilterNetwork), filtersArguments: filtersArguments(live.View)}, nil
}

// Forget drops the cached configuration and catalogs, so that a change made in
// this process holds at once.
func (g *Gateway) Forget() {
	g.prepare()
	g.snapshots.ForgetAll()
	g.Catalogs.Forget()
}

// unavailable logs why the store failed a request that is not a call, and returns what the client is told.
func (g *Gateway) unavailable(err error) *wire.Error {
	if !errors.Is(err, context.Canceled) { // Its client has left.
		g.Logger.Error("the store is unavailable", "error", err)
	}
	return wire.Errorf(wire.CodeInternal, "The gateway cannot reach its store. Try again shortly.")
}
