package admin

import (
	"context"
	"errors"
	"slices"

	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/credential"
)

// Tokens describes the stored OAuth tokens. A limited role gets those of its tenant's users.
func (a *Admin) Tokens(ctx context.Context, operator identity.Operator, q ServerQuery) (Page[credential.Token], error) {
	return perform(ctx, a, operator, reading("token:list", q.Server), func(r *request) (Page[credential.Token], error) {
		read := func() ([]credential.Token, error) { return a.tokens(ctx, r, q.Server) }
		return paginateOnce(a, r, q.Paging, q.Server, read, func(t credential.Token) string { return t.Server + " " + t.ID })
	})
}

func (a *Admin) tokens(ctx context.Context, r *request, server string) ([]credential.Token, error) {
	if err := checkServerID(server); err != nil {
		return nil, err
	}
	tokens, err := a.Fleet.Credentials.Tokens(ctx, server)
	tokens = slices.DeleteFunc(tokens, func(t credential.Token) bool { return !r.operator.CoversCaller(t.Caller) })
	for i, t := range tokens {
		if t.ID == credential.SharedID {
			tokens[i].Warning = credential.RevocationWarning(r.View.Server(t.Server))
		}
	}
	if err == nil && len(tokens) == 0 && server != "" {
		_, err = r.server(server) // Tokens can outlive their server, so an unknown id is an error only if it has none.
	}
	return tokens, err
}

// A TokenRef names a stored OAuth token.
type TokenRef struct {
	Server string `json:"-" path:"id"`
	Token  string `json:"-" path:"token"`
}

// RevokeToken forgets a token, and asks its authorization server to revoke it.
// Tokens gives the warning to show first.
func (a *Admin) RevokeToken(ctx context.Context, operator identity.Operator, ref TokenRef) (credential.Revocation, error) {
	return perform(ctx, a, operator, changing("token:revoke", ref.Server+" "+ref.Token), func(r *request) (none credential.Revocation, _ error) {
		tokens, err := a.tokens(ctx, r, ref.Server)
		if err != nil {
			return none, err
		}
		missing := Errorf(ErrNotFound, "server %.64q has no token %.64q", ref.Server, ref.Token)
		at := slices.IndexFunc(tokens, func(t credential.Token) bool { return t.Server == ref.Server && t.ID == ref.Token })
		if at < 0 {
			return none, missing
		}
		r.record.Server, r.record.Tenant = ref.Server, tokens[at].Tenant
		revocation, err := a.Fleet.Credentials.Revoke(ctx, r.View, ref.Server, ref.Token)
		if errors.Is(err, store.ErrNotFound) {
			return none, missing
		}
		r.summarize("revoked token %s of %s", ref.Token, ref.Server)
		revocation.Token.Warning = tokens[at].Warning
		if server := r.View.Server(ref.Server); err == nil && revocation.Token.Warning != "" && server.Auth.PerUser {
			a.askForDiscovery(ctx, server) // So that its status says at once that it is not watched.
		}
		return revocation, err
	})
}
