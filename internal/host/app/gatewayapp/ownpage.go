package gatewayapp

import (
	"net/http"

	"mcpgate/internal/config"
	"mcpgate/internal/host/app"
)

// withOwnPage sends a person on to their own page, which the admin function serves, so that they need know only the gateway's address.
func withOwnPage(a *app.App, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/me" && r.URL.Path != config.OwnPagePath {
			next.ServeHTTP(w, r)
			return
		}
		var base string
		view, err := a.View(r.Context())
		if err == nil {
			base, err = a.Addresses.AdminURL(r.Context(), view)
		}
		switch {
		case err != nil:
			a.Logger.ErrorContext(r.Context(), "the admin URL could not be found", "error", err)
			http.Error(w, "The page cannot be found just now. Try again.", http.StatusServiceUnavailable)
		case base == "" || base == clientBase(a, view, r): // A redirect would come back here.
			http.Error(w, "This page is served at the gateway's admin URL. Ask an operator to set settings.admin_url, or to route /me/ to the admin function.", http.StatusNotFound)
		default: // Package browser would link templates into this function, and http.Redirect can leave a streamed reply empty.
			w.Header().Set("Location", base+config.OwnPagePath)
			http.Error(w, "See other.", http.StatusSeeOther)
		}
	})
}
