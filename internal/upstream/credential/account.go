package credential

import (
	"context"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// An Account is a caller's own login to a server that has per_user.
type Account struct {
	// Token is zero if none is stored.
	Token Token
	// Works is false if a call would ask the caller to connect an account.
	Works bool
}

// TakesAccounts reports whether each caller of a server connects an account of their own.
func TakesAccounts(server *config.Server) bool {
	return server != nil && server.Auth.Type == config.AuthAuthorizationCode && server.Auth.PerUser
}

// Account reads the store, and contacts neither the server, which must take accounts, nor its authorization server.
func (s *Source) Account(ctx context.Context, server *config.Server, caller identity.Caller) (Account, error) {
	s.init()
	state, err := s.loadToken(ctx, slotFor(server, &caller), nil)
	if err != nil || state.grant.Access == "" {
		return Account{}, err
	}
	return Account{Token: state.Token, Works: state.ended(s.now()) == ""}, nil
}

// AccountLink returns the link with which a caller connects their account, as a refused call would.
func (s *Source) AccountLink(ctx context.Context, view *config.View, server *config.Server, caller identity.Caller) (string, error) {
	s.init()
	return s.userLink(ctx, view, server, caller)
}
