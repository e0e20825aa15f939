package app

import (
	"io"
	"net/http"
)

// WithHealth adds /healthz. It asks nothing of the store, so it says only that the process runs.
func WithHealth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok\n") // A client that has left needs no answer.
	})
}
