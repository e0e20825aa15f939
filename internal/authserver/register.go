package authserver

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
)

// clientMetadata is what the gateway reads of a registration or a metadata document (RFC 7591, section 2).
type clientMetadata struct {
	ID           string   `json:"client_id,omitzero"`
	Name         string   `json:"client_name,omitzero"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method,omitzero"`
}

// A registration is carried, encrypted, in its client_id. Nothing is stored, so strangers can fill no table, and none expires.
type registration struct {
	Name      string   `json:"n"`
	Redirects []string `json:"r"`
	HasSecret bool     `json:"s,omitzero"`
}

const (
	registrationPurpose = "client registration"
	// maxRedirectBytes keeps a client_id short enough for a URL.
	maxRedirectBytes = 1024
)

func (r *request) register() (jsontext.Value, error) {
	limits := &r.view.Settings.SignIn
	if limits.Registration != config.RegistrationOpen {
		return nil, &oauthError{http.StatusForbidden, "access_denied", "Clients cannot register themselves here. Ask an admin for an entry under clients."}
	}
	var asked clientMetadata
	if body, err := io.ReadAll(r.Body); err != nil || wire.Unmarshal(body, &asked) != nil {
		return nil, refuse("invalid_client_metadata", "Send the client's metadata as a JSON object of up to %d bytes, with redirect_uris as a list of strings.", maxBody)
	}
	if size := len(strings.Join(asked.RedirectURIs, "")); size == 0 || size > maxRedirectBytes {
		return nil, refuse("invalid_redirect_uri", "Give redirect_uris, of up to %d characters in all.", maxRedirectBytes)
	}
	for i, uri := range asked.RedirectURIs {
		if err := limits.CheckRedirect(uri); err != nil {
			return nil, refuse("invalid_redirect_uri", "redirect_uris[%d] cannot be used: %v.", i, err)
		}
	}
	// A secret proves nothing of a client that anyone could register, so only one that asks gets one.
	made := registration{shownName(asked.Name), asked.RedirectURIs, asked.AuthMethod == "client_secret_basic" || asked.AuthMethod == "client_secret_post"}
	if !made.HasSecret {
		asked.AuthMethod = "none"
	}
	id, err := r.Box.EncryptJSON(r.Context(), registrationPurpose, made, nil)
	if err != nil {
		return nil, err
	}
	c, err := r.registeredClient(id)
	if err != nil {
		return nil, err
	}
	answer := struct {
		clientMetadata `json:",inline"`
		GrantTypes     []string `json:"grant_types"`
		ResponseTypes  []string `json:"response_types"`
		IssuedAt       int64    `json:"client_id_issued_at"`
		Secret         string   `json:"client_secret,omitzero"`
		SecretExpires  *int     `json:"client_secret_expires_at,omitzero"`
	}{clientMetadata{id, made.Name, made.Redirects, asked.AuthMethod}, identity.GrantTypes, []string{"code"}, r.Now().Unix(), c.secret, nil}
	if made.HasSecret {
		answer.SecretExpires = new(0) // never
	}
	return wire.Marshal(answer)
}

func (r *request) registeredClient(id string) (c client, _ error) {
	var made registration
	err := r.Box.DecryptJSON(r.Context(), registrationPurpose, id, nil, &made)
	if errors.Is(err, secret.ErrDecrypt) {
		return c, invalidClient("This gateway knows no client with that client_id. Have the client forget its sign-in and register again, or ask an admin for an entry under clients.")
	}
	if err == nil && made.HasSecret {
		c.secret, err = r.mac("client secret", id)
	}
	digest := sha256.Sum256([]byte(id))
	c.Client, c.redirects = identity.Client{Kind: identity.ClientRegistered, ID: hex.EncodeToString(digest[:16]), Name: made.Name}, made.Redirects
	return c, err
}
