package identity

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
)

// AttemptLifetime is how long a person has to sign in.
const AttemptLifetime = 10 * time.Minute

// SignIn signs people in to the gateway's own pages, by authorization code with PKCE. It stores nothing.
type SignIn struct {
	Authenticator *Authenticator
	Secrets       *secret.Resolver // for an issuer's client_secret
	// AnotherAccount has Begin ask the issuer not to reuse its own session.
	AnotherAccount bool
}

// An Attempt is a sign-in under way. The page keeps it, encrypted, in a cookie of the browser that began it.
type Attempt struct {
	Issuer   string    `json:"issuer"`
	Redirect string    `json:"redirect"`
	State    string    `json:"state"`
	Nonce    string    `json:"nonce"`
	Verifier string    `json:"verifier"`
	Expires  time.Time `json:"expires"`
}

// SignInIssuers returns the URLs of the issuers at which people can sign in: those with a client_id.
func SignInIssuers(view *config.View) (urls []string) {
	for _, issuer := range view.Issuers {
		if issuer.ClientID != "" {
			urls = append(urls, issuer.URL)
		}
	}
	return urls
}

// Begin returns the address to send the browser to. The issuer sends it back to redirect.
func (s *SignIn) Begin(ctx context.Context, view *config.View, issuerURL, redirect string) (link string, attempt Attempt, err error) {
	issuer, found, err := s.issuer(ctx, view, issuerURL)
	if err != nil {
		return "", Attempt{}, err
	}
	if u, err := url.Parse(found.AuthorizationEndpoint); err != nil || u.Scheme != "https" && (u.Scheme != "http" || issuer.Network != config.NetworkPrivate) {
		return "", Attempt{}, &IssuerError{issuer.URL, errors.New("its authorization_endpoint is not an https URL")}
	}
	attempt = Attempt{
		Issuer: issuer.URL, Redirect: redirect, State: rand.Text(), Nonce: rand.Text(),
		Verifier: oauth2.GenerateVerifier(), Expires: s.Authenticator.Now().Add(AttemptLifetime),
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("nonce", attempt.Nonce)}
	if s.AnotherAccount {
		prompt := "login" // Some issuers refuse select_account.
		if slices.Contains(found.Prompts, "select_account") {
			prompt = "select_account"
		}
		options = append(options, oauth2.SetAuthURLParam("prompt", prompt))
	}
	c := oauthConfig(issuer, found, redirect)
	c.Scopes = signInScopes(view, issuer, found)
	return c.AuthCodeURL(attempt.State, options...), attempt, nil
}

// Finish completes an attempt with the query that the browser came back with.
// An error that the person can act on is a *Rejection.
func (s *SignIn) Finish(ctx context.Context, view *config.View, attempt Attempt, query url.Values) (*Person, error) {
	if attempt.State == "" || subtle.ConstantTimeCompare([]byte(attempt.State), []byte(query.Get("state"))) != 1 {
		return nil, reject("This sign-in was not begun in this browser. Start again.")
	}
	if !s.Authenticator.Now().Before(attempt.Expires) {
		return nil, reject("The sign-in took too long. Start again.")
	}
	issuer, found, err := s.issuer(ctx, view, attempt.Issuer)
	if err != nil {
		return nil, err
	}
	if (found.SendsIss || query.Has("iss")) && query.Get("iss") != found.Issuer { // RFC 9207: the code must not go to another issuer.
		return nil, reject("The answer came from another issuer than the one asked. Start again.")
	}
	if query.Has("error") || query.Get("code") == "" {
		return nil, reject("The issuer declined the sign-in (%s).", errorCode(query.Get("error")))
	}
	granted, err := s.exchange(ctx, issuer, found, attempt, query.Get("code"))
	if err != nil {
		return nil, err
	}
	all, err := s.claims(ctx, view, issuer, attempt, granted)
	if err == nil {
		all, err = s.withUserInfo(ctx, view, issuer, found.UserInfoEndpoint, granted.AccessToken, all)
	}
	if err != nil {
		return nil, err
	}
	return newPerson(view, issuer, all)
}

func (s *SignIn) issuer(ctx context.Context, view *config.View, address string) (*config.Issuer, *snapshot, error) {
	issuer := issuerAt(view, address)
	if issuer == nil || issuer.ClientID == "" {
		return nil, nil, reject("Sign-in is not set up at that issuer. An admin must give it a client_id.")
	}
	found, err := s.Authenticator.provider(issuer).get(ctx, "")
	return issuer, found, err
}

// signInScopes asks for a claim that operators are matched by, such as groups, if the issuer offers a scope of its name.
func signInScopes(view *config.View, issuer *config.Issuer, found *snapshot) []string {
	scopes := []string{"openid"}
	if found.Scopes == nil {
		return append(scopes, "email", "profile")
	}
	wanted := append([]string{"email", "profile"}, operatorClaims(view, issuer)...)
	if slices.Contains(issuer.Scopes, "groups") {
		wanted = append(wanted, "groups")
	}
	for _, scope := range wanted {
		if slices.Contains(found.Scopes, scope) && !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

func oauthConfig(issuer *config.Issuer, found *snapshot, redirect string) *oauth2.Config {
	// Left to guess the style, the library would send the code twice.
	style := oauth2.AuthStyleInHeader
	if issuer.ClientSecret == "" || found.TokenAuthMethods != nil && !slices.Contains(found.TokenAuthMethods, "client_secret_basic") {
		style = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{
		ClientID: issuer.ClientID, RedirectURL: redirect,
		Endpoint: oauth2.Endpoint{AuthURL: found.AuthorizationEndpoint, TokenURL: found.TokenEndpoint, AuthStyle: style},
	}
}

func (s *SignIn) exchange(ctx context.Context, issuer *config.Issuer, found *snapshot, attempt Attempt, code string) (_ *oauth2.Token, err error) {
	c := oauthConfig(issuer, found, attempt.Redirect)
	if c.ClientSecret, _, err = s.Secrets.Expand(ctx, issuer.ClientSecret); err != nil {
		return nil, fmt.Errorf("issuer %s: its client_secret: %w", issuer.URL, err)
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, s.Authenticator.provider(issuer).client), 2*fetchTimeout)
	defer cancel()
	granted, err := c.Exchange(ctx, code, oauth2.VerifierOption(attempt.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its own text holds the body, which may echo the secret.
		if refused.Response.StatusCode >= http.StatusInternalServerError {
			return nil, &IssuerError{issuer.URL, fmt.Errorf("its token endpoint: status %d", refused.Response.StatusCode)}
		}
		return nil, reject("The issuer did not complete the sign-in (%s). Start again, or have an admin check its client_id and client_secret.", errorCode(refused.ErrorCode))
	}
	if err != nil {
		return nil, &IssuerError{issuer.URL, fmt.Errorf("its token endpoint: %w", err)}
	}
	return granted, nil
}

// claims checks the ID token (OpenID Connect Core, section 3.1.3.7).
func (s *SignIn) claims(ctx context.Context, view *config.View, issuer *config.Issuer, attempt Attempt, granted *oauth2.Token) (claims, error) {
	compact, _ := granted.Extra("id_token").(string)
	if compact == "" {
		return nil, reject("The issuer sent no ID token. An admin must allow its client the openid scope.")
	}
	id, err := s.Authenticator.verify(ctx, view, compact)
	if err == nil {
		err = id.checkTimes(s.Authenticator.Now())
	}
	if err != nil {
		return nil, err
	}
	party := id.claims.text("azp")
	if id.issuer != issuer.URL || !id.claims.contains("aud", issuer.ClientID) || party != "" && party != issuer.ClientID || id.claims.text("nonce") != attempt.Nonce {
		return nil, reject("The ID token belongs to another sign-in. Start again.")
	}
	all := id.claims
	// Keycloak and Okta put roles and groups in the access token. Where both have a claim, the ID token's counts.
	if access, err := s.Authenticator.verify(ctx, view, granted.AccessToken); err == nil && access.issuer == id.issuer && access.claims.subject() == id.claims.subject() {
		all = access.claims.with(id.claims)
	}
	return all, nil
}

// errorCode lets only standard codes through, since anyone can write the query of a link.
func errorCode(code string) string {
	switch code {
	case "access_denied", "invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client",
		"login_required", "consent_required", "interaction_required", "server_error", "temporarily_unavailable":
		return code
	}
	return "no standard reason given"
}
