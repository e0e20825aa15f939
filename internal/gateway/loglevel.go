package gateway

import (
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
	if !c.storesLogLevel(server) {
		return ""
	}
	chosen, _, _ := c.gateway.logLevels.Get(ctx, c.Caller.ID()) // Without the store, the upstream's default applies.
	if at := slices.IndexFunc(chosen, func(l sessionLevel) bool { return l.Session == c.Session.ID }); at >= 0 {
		return chosen[at].Level
	}
	return ""
}

func (c *call) storesLogLevel(server upstream.Protocol) bool {
	return !c.Revision.Modern() && server.Advertises("logging")
}

// wantsLog reports whether a client that asked for the level least is to get a message.
// From MCP 2026-07-28 on, one that did not ask gets none (Logging: Per-request log level).
func (c *call) wantsLog(level, least string) bool {
	return (least != "" || !c.Revision.Modern()) && slices.Index(logLevels, level) >= slices.Index(logLevels, least)
}

// chosenLevels are those of a caller's latest client sessions. They share an item, so that a new session costs no read.
type chosenLevels []sessionLevel

type sessionLevel struct {
	Session string `json:"session,omitzero"` // "" for the caller's requests that have none
	Level   string `json:"level"`
}

const maxChosenLevels = 32

// MarshalJSON gives a bare level for a caller that uses no sessions.
func (l chosenLevels) MarshalJSON() ([]byte, error) {
	if len(l) == 1 && l[0].Session == "" {
		return wire.Quote(l[0].Level), nil
	}
	return wire.Marshal([]sessionLevel(l))
}

func (l *chosenLevels) UnmarshalJSON(data []byte) error {
	if level, ok := wire.Unquote(data); ok {
		*l = chosenLevels{{Level: level}}
		return nil
	}
	return wire.Unmarshal(data, (*[]sessionLevel)(l))
}

// SetLogLevel serves logging/setLevel.
func (g *Gateway) SetLogLevel(ctx context.Context, r *Request) *wire.Error {
	g.prepare()
	level := r.Params.Text("level")
	if failure := CheckLogLevel(level); failure != nil {
		return failure
	}
	chosen, err := store.Update(ctx, g.State, logLevelKey(r.Caller.ID()), func(chosen *chosenLevels, _ bool) (time.Time, error) {
		others := slices.DeleteFunc(*chosen, func(l sessionLevel) bool { return l.Session == r.Session.ID })
		*chosen = append(others[max(0, len(others)+1-maxChosenLevels):], sessionLevel{r.Session.ID, level})
		return g.Now().Add(logLevelLifetime), nil
	})
	if err != nil {
		return g.unavailable(err)
	}
	g.logLevels.Set(r.Caller.ID(), chosen)
	return nil
}

func (g *Gateway) loadLogLevels(ctx context.Context, caller string, _ chosenLevels) (chosenLevels, error) {
	chosen, _, err := store.Load[chosenLevels](ctx, g.State, logLevelKey(caller))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return chosen, err
}

func logLevelKey(caller string) store.Key {
	return store.Key{Partition: "loglevel#" + caller, Sort: "level"}
}
