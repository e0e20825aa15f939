package admin

import (
	"context"
	"errors"

	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/credential"
)

// StartLogin makes the link with which an operator connects a server's shared
// account. Whoever holds the link can use it, once.
func (a *Admin) StartLogin(ctx context.Context, operator identity.Operator, ref Ref) (credential.Login, error) {
	return perform(ctx, a, operator, changing("server:login", ref.ID).allTenants(), func(r *request) (credential.Login, error) {
		server, err := r.server(ref.ID)
		if err != nil {
			return credential.Login{}, err
		}
		r.summarize("made a login link for %s", server.ID)
		return a.Fleet.Credentials.LoginLink(ctx, r.View, server, r.operator.Name)
	})
}

// Login returns how far the login with that id has come.
func (a *Admin) Login(ctx context.Context, operator identity.Operator, ref Ref) (credential.Login, error) {
	return perform(ctx, a, operator, reading("login:show", "").allTenants(), func(*request) (credential.Login, error) {
		login, err := a.Fleet.Credentials.Login(ctx, ref.ID)
		if errors.Is(err, store.ErrNotFound) {
			return login, Errorf(ErrNotFound, "there is no such login; start one with `mcpgate servers login ID`")
		}
		return login, err
	})
}
