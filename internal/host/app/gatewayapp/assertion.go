package gatewayapp

import (
	"fmt"
	"net/http"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/gateway"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/credential"
)

// withAssertionKeys adds the public keys by which servers check assertions.
func withAssertionKeys(a *app.App, g *gateway.Gateway, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != credential.AssertionKeysPath {
			next.ServeHTTP(w, r)
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			identity.WriteProblem(w, http.StatusMethodNotAllowed, "invalid_request", "Use GET.")
			return
		}
		var keys jose.JSONWebKeySet
		live, _, err := g.Snapshot(r.Context())
		if err == nil {
			keys, err = a.Credentials.AssertionKeys(r.Context(), live.View)
		}
		if err != nil {
			a.Logger.ErrorContext(r.Context(), "the assertion keys are unavailable", "error", err)
			identity.WriteProblem(w, http.StatusServiceUnavailable, "temporarily_unavailable", "The gateway cannot read its keys now. Try again shortly.")
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", fmt.Sprintf("max-age=%.0f", credential.AssertionKeysMaxAge.Seconds()))
		_, _ = w.Write(wire.MustMarshal(keys)) // A server that has left needs no answer.
	})
}
