// Package event publishes what changes in a gateway, and keeps it as history.
package event

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/store"
)

// The types of event about the fleet. Rules on the bus match them, so none is ever renamed.
const (
	ServerState      = "server.state"
	BreakerState     = "breaker.state"
	DiscoveryFailed  = "discovery.failed"
	CatalogChanged   = "catalog.changed"
	ToolChanged      = "tool.changed"
	ToolWithheld     = "tool.withheld"
	ToolAccepted     = "tool.accepted"
	PromptChanged    = "prompt.changed"
	PromptAccepted   = "prompt.accepted"
	ResourceChanged  = "resource.changed" // or a template
	ResourceAccepted = "resource.accepted"

	InstructionsChanged  = "instructions.changed"
	InstructionsAccepted = "instructions.accepted"

	NoticeLost = "notice.lost"
)

// An Event is one change. Whoever makes it masks any secret in it.
type Event struct {
	ID      string         `json:"id"` // set by Publish; ids sort by time
	Type    string         `json:"type"`
	Server  string         `json:"server,omitzero"`
	Tenant  string         `json:"tenant,omitzero"`
	Time    time.Time      `json:"time"`
	Summary string         `json:"summary"`
	Detail  jsontext.Value `json:"detail,omitzero"`
}

const (
	// sendTimeout bounds what a slow bus can add to the request that made the change.
	sendTimeout = 2 * time.Second
	// maxDetail keeps an event well within what EventBridge and an item can hold.
	maxDetail = 64 << 10
)

// A Bus takes events. A nil Bus drops them.
type Bus struct {
	State  store.Table
	Now    func() time.Time
	Logger *slog.Logger
	// Send passes an event on. If it is nil, events are only kept as history.
	Send func(ctx context.Context, e Event) error

	ids sequence
}

// Publish keeps e as history and sends it. The change has already happened, so
// a failure here fails nothing else: it is logged, with the whole event.
func (b *Bus) Publish(ctx context.Context, e Event) {
	if b == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	if e.Time.IsZero() {
		e.Time = b.Now()
	}
	e.Time = e.Time.UTC()
	e.ID = b.ids.next(e.Time)
	if len(e.Detail) > maxDetail {
		e.Detail = jsontext.Value(`{"truncated":true}`)
	}
	if err := b.save(ctx, e); err != nil {
		b.logFailure(ctx, "event not kept", e, err)
	}
	if b.Send == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if err := b.Send(ctx, e); err != nil {
		b.logFailure(ctx, "event not sent", e, err)
	}
}

func (b *Bus) logFailure(ctx context.Context, message string, e Event, err error) {
	cmp.Or(b.Logger, slog.Default()).LogAttrs(ctx, slog.LevelError, message, append(e.attrs(), slog.Any("error", err))...)
}

func (e Event) attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("type", e.Type), slog.String("summary", e.Summary)}
	for _, field := range [][2]string{{"server", e.Server}, {"tenant", e.Tenant}, {"detail", string(e.Detail)}} {
		if field[1] != "" {
			attrs = append(attrs, slog.String(field[0], field[1]))
		}
	}
	return attrs
}

// Log returns a Send that writes each event to logger.
func Log(logger *slog.Logger) func(context.Context, Event) error {
	return func(ctx context.Context, e Event) error {
		logger.LogAttrs(ctx, slog.LevelInfo, "event", e.attrs()...)
		return nil
	}
}
