// Package fleet looks after the upstream servers: it discovers what they offer,
// checks their health, and keeps the lifecycle of each.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/rest"
)

// Errors that callers act on.
var (
	ErrUnknownServer = errors.New("no such server")
	ErrDisabled      = errors.New("the server is disabled; `mcpgate servers test` discovers a disabled server")
)

// A Fleet runs the work that keeps servers' catalogs and states current. Set its fields before first use.
// Only Discover, Test, Accept and Remove write the config table.
type Fleet struct {
	Config      *config.Store
	Catalogs    *catalog.Store
	State       store.Table
	Breakers    *breaker.Store
	Upstream    *upstream.Client
	Credentials *credential.Source
	Events      *event.Bus
	Enqueue     Enqueue
	// Compile reads an OpenAPI document. Only a function that discovers has it.
	Compile rest.Compiler
	// Deliver runs a JobNotice.
	Deliver func(ctx context.Context, id string) error
	// Changed, if set, is called after a catalog is stored, so that caches in this process can forget it.
	Changed func()
	Now     func() time.Time
	Logger  *slog.Logger

	live      atomic.Pointer[config.Live]
	once      sync.Once
	protocols cache.Cache[catalog.Head, upstream.Protocol]
	unsaved   unsavedFaults
	sweeps    sweeps
	// The ids of the servers that this instance is checking on schedule, and stopping.
	checking, stopping sync.Map
}

// view reads the live configuration, which takes one read while it is unchanged.
func (f *Fleet) view(ctx context.Context) (*config.View, error) {
	live, err := f.Config.Load(ctx, f.live.Load())
	if err != nil {
		return nil, err
	}
	f.live.Store(live)
	return live.View, nil
}

func (f *Fleet) server(ctx context.Context, id string) (*config.View, *config.Server, error) {
	view, err := f.view(ctx)
	if err != nil {
		return nil, nil, err
	}
	server := view.Server(id)
	if server == nil {
		return nil, nil, fmt.Errorf("%w: %q", ErrUnknownServer, id)
	}
	return view, server, nil
}

// storedProtocol returns the protocol that head holds for the server's endpoint, or the zero one.
// Blobs never change, so a warm check reads none.
func (f *Fleet) storedProtocol(ctx context.Context, server *config.Server, head catalog.Head) (upstream.Protocol, error) {
	if head.Endpoint != server.Endpoint() || server.IsREST() {
		return upstream.Protocol{}, nil
	}
	f.once.Do(func() {
		f.protocols.Load = func(ctx context.Context, head catalog.Head, _ upstream.Protocol) (upstream.Protocol, error) {
			return f.Catalogs.Protocol(ctx, head)
		}
		f.protocols.Fresh, f.protocols.Limit, f.protocols.Now = 24*time.Hour, 2048, f.Now
	})
	protocol, _, err := f.protocols.Get(ctx, catalog.Head{Blob: head.Blob})
	return protocol, err
}

func (f *Fleet) changed() {
	if f.Changed != nil {
		f.Changed()
	}
}

func (f *Fleet) logger() *slog.Logger { return cmp.Or(f.Logger, slog.Default()) }
