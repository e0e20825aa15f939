// Package authapp wires the authorization server.
package authapp

import (
	"context"
	"net/http"
	"strings"

	"mcpgate/internal/authserver"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/secret"
)

// Handler serves the paths below /oauth/, and the metadata that names them.
func Handler(a *app.App) http.Handler {
	server := (&authserver.Server{
		View: a.View, FreshView: a.FreshView, Identity: a.Identity, Secrets: a.Secrets, Box: secret.NewBox(a.AuthKey), Audit: a.Audit,
		IssuerFailed: func(ctx context.Context, fault *identity.IssuerError) {
			a.Fleet.NoteIssuerFault(ctx, fault.Issuer, fault)
		},
		Logger: a.Logger, Now: a.Now,
	}).Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, discovery.OAuthPath) {
			server.ServeHTTP(w, r)
		} else if view, err := a.View(r.Context()); err == nil {
			a.Identity.Metadata(view, "").ServeHTTP(w, r)
		} else {
			a.Logger.ErrorContext(r.Context(), "the store is unavailable", "error", err)
			identity.WriteProblem(w, http.StatusServiceUnavailable, "temporarily_unavailable", "The gateway cannot reach its store. Try again shortly.")
		}
	})
}
