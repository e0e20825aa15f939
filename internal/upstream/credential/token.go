package credential

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

// A Token describes a stored OAuth token. It holds no secret.
type Token struct {
	// ID tells a server's tokens apart: SharedID, or a digest of Caller.
	ID     string          `json:"id"`
	Server string          `json:"server"`
	URL    string          `json:"url"` // the only one that it is sent to
	Type   config.AuthType `json:"type"`
	// Tenant, Agent and Caller own a user's token, and are empty for a shared one.
	Tenant string `json:"tenant,omitzero"`
	Agent  string `json:"agent,omitzero"`
	Caller string `json:"caller,omitzero"`
	Person string `json:"person,omitzero"` // the user, or the operator who logged in

	Issuer    string    `json:"issuer,omitzero"`
	Scopes    []string  `json:"scopes,omitempty"`
	Connected time.Time `json:"connected,omitzero"` // the login
	Issued    time.Time `json:"issued,omitzero"`    // the present access token
	Expires   time.Time `json:"expires,omitzero"`   // the same
	Renewable bool      `json:"renewable,omitzero"`
	Problem   string    `json:"problem,omitzero"`
	// Warning says what revoking the token does to others than its owner.
	Warning string `json:"warning,omitzero"`
}

// RevocationWarning says what follows when the operator's login to a server is revoked. It is "" if there is none to lose.
func RevocationWarning(server *config.Server) string {
	switch {
	case server == nil || server.Auth.Type != config.AuthAuthorizationCode:
		return ""
	case LoginIsOptional(server):
		return "Without the operator's login, the document of " + server.ID + " is read with no token. People's own accounts go on working."
	case server.Auth.PerUser:
		return "Without the operator's login, changes to the tools of " + server.ID + " are not watched. " +
			"People's own accounts go on working, with the tools as they were last discovered."
	}
	return "Without the operator's login, every call to " + server.ID + " is refused, and its next discovery withdraws its tools."
}

// A Revocation is the outcome of revoking a token, which the gateway has then forgotten in any case.
type Revocation struct {
	Token Token `json:"token"`
	// Upstream reports that the authorization server revoked it too. If not, Problem says why.
	Upstream bool   `json:"upstream"`
	Problem  string `json:"problem,omitzero"`
}

// Tokens lists a server's tokens, or with "" every server's, those of removed servers included.
func (s *Source) Tokens(ctx context.Context, server string) ([]Token, error) {
	if server != "" {
		server += "#"
	}
	records, err := store.LoadAll[record](ctx, s.State, store.Prefix(tokenPartition, server))
	if err != nil {
		return nil, err
	}
	tokens := []Token{}
	for _, r := range records {
		if r.Encrypted != "" {
			r.Token.Problem, r.Token.URL = r.problem(s.now()), shownResource(r.Token.URL)
			tokens = append(tokens, r.Token)
		}
	}
	return tokens, nil
}

// Revoke forgets a token, which every instance stops using within five seconds,
// and then asks its authorization server to revoke it. It returns store.ErrNotFound
// if there is none. The server need not be in view any more.
func (s *Source) Revoke(ctx context.Context, view *config.View, server, id string) (Revocation, error) {
	s.init()
	key := tokenKey(server, id)
	r, err := s.deleteRecord(ctx, key)
	if err != nil {
		return Revocation{}, fmt.Errorf("token %q of server %q: %w", id, server, err)
	}
	s.tokens.ForgetAll()
	r.Token.URL = shownResource(r.Token.URL)
	var g grant
	if err = s.decrypt(ctx, key, r.Binding, r.Encrypted, &g); err == nil {
		if entry := view.Server(server); entry != nil && shownResource(entry.URL) == r.Token.URL {
			g.Network = entry.Network
		}
		err = s.revokeGrant(ctx, g)
	}
	if err != nil {
		return Revocation{Token: r.Token, Problem: err.Error()}, nil
	}
	return Revocation{Token: r.Token, Upstream: true}, nil
}

// deleteRecord deletes a record and returns its last version, so that the tokens of a concurrent refresh are revoked too.
func (s *Source) deleteRecord(ctx context.Context, key store.Key) (r record, err error) {
	err = store.Retry(ctx, func() (err error) {
		var version store.Version
		if r, version, err = store.Load[record](ctx, s.State, key); err != nil {
			return err
		}
		return s.State.Delete(ctx, key, store.IfVersion(version))
	})
	return r, err
}

func (s *Source) revokeGrant(ctx context.Context, g grant) error {
	if g.Authority.RevocationURL == "" {
		return errors.New("the authorization server has no revocation endpoint; withdraw the gateway's access in the account's own settings")
	}
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	_, err := s.withClientAuth(ctx, g.Auth, g.Authority, func(a oauth.Authority) (oauth.Token, error) {
		return oauth.Token{}, a.Revoke(ctx, s.Guard.Client(g.Network.Private()), s.now(), g.Refresh, g.Access)
	})
	return err
}
