package console

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/upstream/credential"
)

// LoginWarning says what follows if the operator's login is revoked.
func (p *serverPage) LoginWarning() string { return credential.RevocationWarning(p.Entry) }

func revokeLogin(r *request) error {
	revocation, err := r.admin.RevokeToken(r.ctx, r.operator, admin.TokenRef{Server: r.id(), Token: credential.SharedID})
	if err != nil {
		return err
	}
	text := "Revoked the login. "
	if !revocation.Upstream {
		text = "The gateway has forgotten the login, but its authorization server did not revoke it. "
	}
	return r.done(serverAddress(r.id()), notice{Text: text + revocation.Token.Warning})
}
