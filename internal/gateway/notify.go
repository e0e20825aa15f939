package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

// logLevels are MCP's, least severe first.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// logLevelLifetime stands in for the end of a session, which a stateless endpoint never sees.
const logLevelLifetime = 24 * time.Hour

// relay passes on the notifications that belong to this call, and drops the rest.
func (c *call) relay(method string, params wire.Object, level string) {
	switch method {
	case "notifications/progress":
		token := c.meta.Get("progressToken")
		if token == nil {
			return
		}
		c.Notify(method, maskMember(c.cleanMembers(params), "message").With("progressToken", token))
	case "notifications/message":
		if level == "" && c.Revision.Modern() || slices.Index(logLevels, params.Text("level")) < slices.Index(logLevels, level) {
			return
		}
		c.Notify(method, maskMember(c.cleanMembers(params), "data"))
	}
}

// maskMember hides what looks like a secret in a notification's text, which clients write to their logs.
func maskMember(params wire.Object, name string) wire.Object {
	value := params.Get(name)
	if value == nil {
		return params
	}
	value, _ = redact.Mask(value)
	return params.With(name, value)
}

// CheckLogLevel refuses a level that MCP does not have.
func CheckLogLevel(level string) *wire.Error {
	if !slices.Contains(logLevels, level) {
		return wire.Errorf(wire.CodeInvalidParams, "The log level must be one of %s", strings.Join(logLevels, ", "))
	}
	return nil
}

// logLevel returns the least severe level that the client asked for, or "".
func (c *call) logLevel(ctx context.Context) string {
	if c.Revision.Modern() {
		return c.meta.Text(wire.MetaLogLevel)
	}
	if !c.catalog.Protocol.Advertises("logging") {
		return ""
	}
	level, _, _ := c.gateway.logLevels.Get(ctx, c.Caller.ID()) // Without the store, the upstream's default applies.
	return level
}

// SetLogLevel serves logging/setLevel. With no session to hold it, the level belongs to the caller.
func (g *Gateway) SetLogLevel(ctx context.Context, r *Request) *wire.Error {
	g.prepare()
	level := r.Params.Text("level")
	if failure := CheckLogLevel(level); failure != nil {
		return failure
	}
	if _, err := store.Save(ctx, g.State, logLevelKey(r.Caller.ID()), level, g.Now().Add(logLevelLifetime), store.Always); err != nil {
		return g.unavailable(err)
	}
	g.logLevels.Set(r.Caller.ID(), level)
	return nil
}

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

// unavailable logs why the store failed a request that is not a call, and returns what the client is told.
func (g *Gateway) unavailable(err error) *wire.Error {
	g.Logger.Error("the store is unavailable", "error", err)
	return wire.Errorf(wire.CodeInternal, "The gateway cannot reach its store. Try again shortly.")
}
