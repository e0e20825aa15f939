package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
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
	// Origin is that of the authorization endpoint, if the issuer is not known.
	Origin string `json:"origin,omitzero"`
}

// CheckCodeFlow reports why the authorization code flow cannot be used safely (MCP authorization,
// "Authorization Code Protection"). assumePKCE vouches for a server that says nothing of it.
func (d *Discovery) CheckCodeFlow(assumePKCE bool) error {
	switch issuer, methods := discovery.Display(d.Server.Issuer), d.Server.CodeChallengeMethodsSupported; {
	case d.Server.AuthorizationEndpoint == "":
		return fmt.Errorf("the authorization server %s has no authorization endpoint", issuer)
	case len(methods) == 0 && !assumePKCE:
		return fmt.Errorf("the authorization server %s does not list S256 in code_challenge_methods_supported, and MCP requires PKCE; if it does PKCE all the same, set auth.assume_pkce: true", issuer)
	case len(methods) > 0 && !slices.Contains(methods, "S256"):
		return fmt.Errorf("the authorization server %s lists its PKCE methods without S256, which MCP requires", issuer)
	}
	return nil
}

func (d *Discovery) withOfflineAccess(scopes []string) []string {
	// Asked for alone, offline_access would displace the server's default scopes.
	if len(scopes) > 0 && slices.Contains(d.Server.ScopesSupported, offlineAccess) {
		return Union(scopes, []string{offlineAccess})
	}
	return scopes
}

// Authorize returns the URL to send a browser to, and what to keep until it comes back.
// extra are more parameters for the request, and replace none of the flow's own.
func (d *Discovery) Authorize(client Client, redirectURI, state string, scopes []string, extra map[string]string) (string, Attempt) {
	if !client.Online {
		scopes = d.withOfflineAccess(scopes)
	}
	attempt := Attempt{
		Authority:   d.Authority(client),
		RedirectURI: redirectURI,
		Verifier:    oauth2.GenerateVerifier(),
		Scopes:      scopes,
		NeedsIssuer: d.Server.AuthorizationResponseIssParameterSupported,
	}
	page, _ := url.Parse(d.Server.AuthorizationEndpoint) // Discover has checked it, or the configuration's validation.
	if d.Server.Issuer == "" {
		attempt.Origin = origin(page)
	}
	query := page.Query()
	for name, value := range extra {
		query.Set(name, value)
	}
	for name, value := range map[string]string{
		"response_type": "code", "client_id": client.ID, "redirect_uri": redirectURI, "state": state,
		"code_challenge": oauth2.S256ChallengeFromVerifier(attempt.Verifier), "code_challenge_method": "S256",
		"scope": strings.Join(scopes, " "), "resource": d.Resource,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	page.RawQuery = query.Encode()
	return page.String(), attempt
}

// Exchange checks the query of the authorization response, and trades its code for tokens.
func (a Attempt) Exchange(ctx context.Context, client *http.Client, now time.Time, response url.Values) (Token, error) {
	// The issuer is checked first, even for an error (RFC 9207; MCP authorization, "Authorization Response Validation").
	if err := a.checkIssuer(response["iss"]); err != nil {
		return Token{}, err
	}
	if code := response.Get("error"); code != "" {
		return Token{}, newError(0, code, response.Get("error_description"), a.Authority.Resource, nil)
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

// checkIssuer keeps one authorization server's code from going to another's token endpoint.
func (a Attempt) checkIssuer(named []string) error {
	switch issuer := a.Authority.Issuer; {
	case len(named) == 0 && !a.NeedsIssuer:
	case issuer != "" && !slices.Equal(named, []string{issuer}):
		return fmt.Errorf("the response does not name %s as its issuer", discovery.Display(issuer))
	case issuer == "" && (len(named) != 1 || !sameOrigin(named[0], a.Origin)):
		return fmt.Errorf("the response names the issuer %q, which is not at %s; if that is right, set auth.issuer to it", printable(strings.Join(named, " ")), a.Origin)
	}
	return nil
}
