package app

import "net/http"

// WithHealth adds /healthz.
func (a *App) WithHealth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" {
			a.Health.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
