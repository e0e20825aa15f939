package local

import (
	"net/http"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/gateway"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/app/adminapp"
	"mcpgate/internal/host/app/authapp"
	"mcpgate/internal/host/app/gatewayapp"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/credential"
)

// Parts are those of all the functions, in one process.
type Parts struct {
	*app.App
	Gateway *gateway.Gateway
	Admin   *admin.Admin
}

// NewParts builds the parts, and joins them so that a change made by one holds for the others at once.
func NewParts(p app.Platform) *Parts {
	common := app.New(p)
	a := &Parts{App: common, Gateway: gatewayapp.New(common), Admin: adminapp.New(common)}
	a.Admin.Changed, a.Fleet.Changed = a.Forget, a.Gateway.Catalogs.Forget
	return a
}

// Forget drops every cache.
func (a *Parts) Forget() {
	a.App.Forget()
	a.Gateway.Forget()
}

// Handler serves clients and operators at one address.
func (a *Parts) Handler() http.Handler {
	clients, operators := gatewayapp.Handler(a.App, a.Gateway), adminapp.Handler(a.App, a.Admin)
	signIn := authapp.Handler(a.App)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, "/mcp") || identity.IsMetadataPath(strings.TrimSuffix(path, "/")) || path == credential.AssertionKeysPath:
			clients.ServeHTTP(w, r)
		case strings.HasPrefix(path, identity.AuthPrefix):
			signIn.ServeHTTP(w, r)
		default:
			operators.ServeHTTP(w, r)
		}
	})
}
