package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// logLevels are MCP's, least severe first.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// logLevelLifetime stands in for the end of a session, which the gateway never sees.
const logLevelLifetime = 24 * time.Hour

// CheckLogLevel refuses a level that MCP does not have.
func CheckLogLevel(level string) *wire.Error {
	if !slices.Contains(logLevels, level) {
		return wire.Errorf(wire.CodeInvalidParams, "The log level must be one of %s", strings.Join(logLevels, ", "))
	}
	return nil
}

// logLevel returns the least severe level that the client asked for, or "".
func (c *call) logLevel(ctx context.Context, server upstream.Protocol) string {
	if c.Revision.Modern() {
		return c.meta.Text(wire.MetaLogLevel)
	}
	if !server.Advertises("logging") {
		return ""
	}
	level, _, _ := c.gateway.logLevels.Get(ctx, c.logLevelOwner()) // Without the store, the upstream's default applies.
	return level
}

// wantsLog reports whether a client that asked for the level least is to get a message.
// From MCP 2026-07-28 on, one that did not ask gets none (Logging: Per-request log level).
func (c *call) wantsLog(level, least string) bool {
	return (least != "" || !c.Revision.Modern()) && slices.Index(logLevels, level) >= slices.Index(logLevels, least)
}

// SetLogLevel serves logging/setLevel.
func (g *Gateway) SetLogLevel(ctx context.Context, r *Request) *wire.Error {
	g.prepare()
	level := r.Params.Text("level")
	if failure := CheckLogLevel(level); failure != nil {
		return failure
	}
	if _, err := store.Save(ctx, g.State, logLevelKey(r.logLevelOwner()), level, g.Now().Add(logLevelLifetime), store.Always); err != nil {
		return g.unavailable(err)
	}
	g.logLevels.Set(r.logLevelOwner(), level)
	return nil
}

// logLevelOwner is the client session, or without one the caller.
func (r *Request) logLevelOwner() string { return cmp.Or(r.Session.ID, r.Caller.ID()) }

func (g *Gateway) loadLogLevel(ctx context.Context, caller, _ string) (string, error) {
	level, _, err := store.Load[string](ctx, g.State, logLevelKey(caller))
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return level, err
}

func logLevelKey(caller string) store.Key {
	return store.Key{Partition: "loglevel#" + caller, Sort: "level"}
}
