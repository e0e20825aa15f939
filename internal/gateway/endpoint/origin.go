package endpoint

import (
	"net/http"
	"slices"
	"strings"

	"mcpgate/internal/config"
)

// allowOrigin reports whether a browser's page may use the endpoint, and if so says it in CORS headers.
// Matching the request's own Host would not do: DNS rebinding makes the two equal.
func allowOrigin(w http.ResponseWriter, r *http.Request, view *config.View) bool {
	origins := r.Header["Origin"]
	if len(origins) == 0 {
		return true
	}
	listed := func(allowed string) bool { return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origins[0]) }
	if len(origins) > 1 || !slices.ContainsFunc(view.Settings.AllowedOrigins, listed) {
		return false
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origins[0])
	// The second name is what AWS's front doors rename the first to.
	header.Set("Access-Control-Expose-Headers", "WWW-Authenticate, X-Amzn-Remapped-WWW-Authenticate, Retry-After, Mcp-Session-Id")
	header.Add("Vary", "Origin")
	return true
}

func preflight(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Allow", http.MethodPost)
	header.Set("Access-Control-Allow-Methods", "POST, GET, DELETE")
	// Tools name their own Mcp-Param-* headers, so no fixed list would do.
	header.Set("Access-Control-Allow-Headers", strings.Join(r.Header.Values("Access-Control-Request-Headers"), ", "))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}
