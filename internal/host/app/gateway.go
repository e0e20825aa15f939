package app

import (
	"io"
	"net/http"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/broker"
	"mcpgate/internal/gateway/endpoint"
	"mcpgate/internal/release"
)

// GatewayHandler serves the MCP endpoints, their OAuth metadata and /healthz.
func (a *App) GatewayHandler() http.Handler {
	rejected := a.Rejected
	if rejected == nil {
		rejected = func() {}
	}
	return withHealth(&endpoint.Handler{
		Gateway: a.Gateway, Broker: &broker.Broker{Gateway: a.Gateway}, Identity: a.Identity,
		BaseURL: a.clientBase, Rejected: rejected, Version: release.Version, Logger: a.Logger,
	})
}

// withHealth adds liveness. It asks nothing of the store, so it says only that the process runs.
func withHealth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok\n") // A client that has left needs no answer.
	})
}

// clientBase returns the gateway's address as the request's client sees it. Tokens must
// name it as their audience, so it comes from Host only where Host cannot be forged.
func (a *App) clientBase(view *config.View, r *http.Request) string {
	configured := view.Settings.PublicURL != ""
	if a.Door.Trusted && !configured {
		return "https://" + r.Host
	}
	base, _ := a.Addresses.GatewayURL(r.Context(), view)
	if !configured && isLoopback(r.Host) && isLoopback(strings.TrimPrefix(base, "http://")) && port(r.Host) == port(base) {
		return "http://" + r.Host // localhost and 127.0.0.1 are one place, but not one OAuth resource.
	}
	return base
}

func isLoopback(address string) bool {
	host := strings.TrimSuffix(address, ":"+port(address))
	return host == "localhost" || host == "127.0.0.1" || host == "[::1]"
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
