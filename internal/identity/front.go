package identity

import (
	"net/http"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// The paths of the gateway's own authorization server, below config.Addresses.AuthURL.
const (
	AuthPrefix    = "/oauth/"
	AuthorizePath = AuthPrefix + "authorize"
	TokenPath     = AuthPrefix + "token"
	RegisterPath  = AuthPrefix + "register"
	RevokePath    = AuthPrefix + "revoke"
	KeysPath      = AuthPrefix + "jwks"
)

// TicketPrefix starts each of its codes and refresh tokens, so that people and secret scanners know them.
const TicketPrefix = "mcpgr_"

// GrantTypes are those of every client of that server.
var GrantTypes = []string{"authorization_code", "refresh_token"}

// serveFront serves that server's metadata (RFC 8414). It is here because clients look for it at the gateway's address too.
func (m metadata) serveFront(w http.ResponseWriter, issuer string) {
	limits, register := &m.view.Settings.SignIn, ""
	if limits.Registration == config.RegistrationOpen {
		register = issuer + RegisterPath
	}
	methods := []string{"none", "client_secret_basic", "client_secret_post"}
	WriteJSON(w, http.StatusOK, wire.MustMarshal(struct {
		Issuer        string   `json:"issuer"`
		Authorize     string   `json:"authorization_endpoint"`
		Token         string   `json:"token_endpoint"`
		Register      string   `json:"registration_endpoint,omitzero"`
		Revoke        string   `json:"revocation_endpoint"`
		Keys          string   `json:"jwks_uri"`
		ResponseTypes []string `json:"response_types_supported"`
		ResponseModes []string `json:"response_modes_supported"`
		GrantTypes    []string `json:"grant_types_supported"`
		Challenges    []string `json:"code_challenge_methods_supported"`
		TokenAuth     []string `json:"token_endpoint_auth_methods_supported"`
		RevokeAuth    []string `json:"revocation_endpoint_auth_methods_supported"`
		SendsIss      bool     `json:"authorization_response_iss_parameter_supported"`
		Documents     bool     `json:"client_id_metadata_document_supported"`
	}{
		issuer, issuer + AuthorizePath, issuer + TokenPath, register, issuer + RevokePath, issuer + KeysPath,
		[]string{"code"}, []string{"query"}, GrantTypes, []string{"S256"}, methods, methods,
		true, limits.MetadataHosts == nil || len(limits.MetadataHosts)+len(limits.PrivateMetadataHosts) > 0,
	}))
}
