package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"mcpgate/internal/identity/discovery"
)

const offlineAccess = "offline_access"

// An Attempt is what must be kept while a person is away at the authorization server.
type Attempt struct {
	Authority   Authority `json:"authority"`
	RedirectURI string    `json:"redirect_uri"`
	Verifier    string    `json:"verifier"`
	Scopes      []string  `json:"scopes,omitempty"`
	// NeedsIssuer records that the server promised to name itself in its response.
	NeedsIssuer bool `json:"needs_issuer,omitzero"`
}

// CheckCodeFlow reports why the authorization code flow cannot be used safely
// (MCP authorization, "Authorization Code Protection").
func (d *Discovery) CheckCodeFlow() error {
	if d.Server.AuthorizationEndpoint == "" {
		return fmt.Errorf("the authorization server %s has no authorization endpoint", discovery.Display(d.Server.Issuer))
	}
	if !slices.Contains(d.Server.CodeChallengeMethodsSupported, "S256") {
		return fmt.Errorf("the authorization server %s does not list S256 in code_challenge_methods_supported, and MCP requires PKCE", discovery.Display(d.Server.Issuer))
	}
	return nil
}

// Authorize returns the URL to send a browser to, and what to keep until it comes back.
func (d *Discovery) Authorize(client Client, redirectURI, state string, scopes []string) (string, Attempt) {
	// Asked for alone, offline_access would displace the server's default scopes.
	if len(scopes) > 0 && slices.Contains(d.Server.ScopesSupported, offlineAccess) {
		scopes = Union(scopes, []string{offlineAccess})
	}
	attempt := Attempt{
		Authority:   d.Authority(client),
		RedirectURI: redirectURI,
		Verifier:    oauth2.GenerateVerifier(),
		Scopes:      scopes,
		NeedsIssuer: d.Server.AuthorizationResponseIssParameterSupported,
	}
	request := oauth2.Config{
		ClientID:    client.ID,
		Endpoint:    oauth2.Endpoint{AuthURL: d.Server.AuthorizationEndpoint},
		RedirectURL: redirectURI,
		Scopes:      scopes,
	}
	return request.AuthCodeURL(state, oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("resource", d.Resource)), attempt
}

// Exchange checks the query of the authorization response, and trades its code for tokens.
func (a Attempt) Exchange(ctx context.Context, client *http.Client, now time.Time, response url.Values) (Token, error) {
	// The issuer is checked first, even for an error (RFC 9207; MCP authorization, "Authorization Response Validation").
	if issuers := response["iss"]; (a.NeedsIssuer || len(issuers) > 0) && !slices.Equal(issuers, []string{a.Authority.Issuer}) {
		return Token{}, fmt.Errorf("the response does not name %s as its issuer", discovery.Display(a.Authority.Issuer))
	}
	if code := response.Get("error"); code != "" {
		return Token{}, &Error{Code: printable(code), Description: printable(response.Get("error_description"))}
	}
	if len(response["code"]) != 1 {
		return Token{}, errors.New("the authorization server sent no code")
	}
	return a.Authority.token(ctx, client, now, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          response["code"],
		"redirect_uri":  {a.RedirectURI},
		"code_verifier": {a.Verifier},
	})
}
