// Package endpoint is the HTTP edge for MCP clients: stateless streamable HTTP,
// in each revision. It authenticates and parses, and leaves decisions to package gateway.
//
// It answers the handshake itself rather than through the SDK's handler, which
// would parse each request a second time and refuses clients that accept only JSON.
package endpoint

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/gateway/broker"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
)

// A Handler serves /mcp, the paths below it, and their OAuth metadata.
type Handler struct {
	Gateway  *gateway.Gateway
	Broker   *broker.Broker
	Identity *identity.Authenticator
	// BaseURL returns the gateway's address as the client sees it, with no final slash.
	BaseURL func(view *config.View, r *http.Request) string
	// Rejected, if set, counts a request that was turned away before it had a caller.
	Rejected func()
	// KeepAlive is how often a long call's stream shows that it is alive. Zero means 15 s.
	KeepAlive time.Duration
	Version   string
	Logger    *slog.Logger

	running  runningCalls
	known    knownCallers
	infoOnce sync.Once
	info     jsontext.Value
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, end := background.Begin(r.Context())
	defer end()
	if err := h.handle(w, r.WithContext(ctx)); err != nil {
		h.writeError(w, r, err)
	}
}

func (h *Handler) handle(w http.ResponseWriter, r *http.Request) error {
	path, began := strings.TrimSuffix(r.URL.Path, "/"), time.Now()
	surface, isMCP := surfaceAt(path)
	if !isMCP && !identity.IsMetadataPath(path) {
		return errorf(http.StatusNotFound, wire.CodeInvalidRequest, "Nothing is served at this path. The MCP endpoint is /mcp.")
	}
	bearer := identity.Bearer(r.Header.Get("Authorization"))
	request := gateway.Request{Surface: surface, ServerInfo: h.serverInfo(), Prefetched: new(gateway.Prefetched)}
	defer request.Prefetched.Close()
	lapsed := isMCP && r.Method == http.MethodPost && h.prefetch(r, request, bearer)
	snapshot, stale, err := h.Gateway.Snapshot(r.Context())
	if err != nil {
		return err
	}
	base := h.BaseURL(snapshot.View, r)
	if !isMCP {
		h.Identity.Metadata(snapshot.View, base).ServeHTTP(w, r)
		return nil
	}

	if !allowOrigin(w, r, snapshot.View) { // MCP, Streamable HTTP: Security & Endpoint
		return errorf(http.StatusForbidden, wire.CodeRefused, "This Origin is not allowed. An operator can list it in settings.allowed_origins.")
	}
	if r.Method == http.MethodOptions { // A browser's preflight never carries the key.
		preflight(w, r)
		return nil
	}
	identify := func(ctx context.Context, view *config.View) (identity.Caller, bool, error) {
		return h.Identity.Caller(ctx, view, bearer, base+path)
	}
	caller, staleKey, err := identify(r.Context(), snapshot.View)
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		h.known.drop(bearer)
		// The reason goes in the body too, since front doors rename this header.
		w.Header().Set("WWW-Authenticate", rejection.Challenge(snapshot.View, base, path))
		return errorf(http.StatusUnauthorized, wire.CodeRefused, "%s", rejection.Reason)
	} else if err != nil {
		return err
	}
	if lapsed {
		h.known.keep(bearer, caller)
	}

	if r.Method != http.MethodPost {
		// No session is stored that could be deleted, and a held stream would be billed until it timed out.
		w.Header().Set("Allow", http.MethodPost)
		return errorf(http.StatusMethodNotAllowed, wire.CodeInvalidRequest, "This endpoint is stateless, and takes only POST.")
	}
	request.Snapshot, request.Caller, request.Stale, request.Identify = snapshot, caller, stale || staleKey, identify
	h.openSession(r, &request)
	return h.post(w, r, request, began)
}

func (h *Handler) openSession(r *http.Request, request *gateway.Request) {
	if !wire.Revision(r.Header.Get(wire.HeaderRevision)).Modern() {
		request.Session = h.Gateway.OpenClientSession(r.Context(), request, r.Header.Get(wire.HeaderSession))
	}
}

func surfaceAt(path string) (s gateway.Surface, ok bool) {
	e, ok := judge.ParseEndpoint(path)
	switch s.Server, s.Skill = e.Server, e.Skill; {
	case e.Broker:
		s.Via = gateway.ViaBroker
	case e.Server != "":
		s.Via = "server"
	case e.Skill != "":
		s.Via = "skill:" + e.Skill
	}
	return s, ok
}
