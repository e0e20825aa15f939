package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/oauth2"

	"mcpgate/internal/config"
)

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

// A tokenRefusal is a token endpoint's considered no.
type tokenRefusal struct{ code string }

func (r *tokenRefusal) Error() string {
	return "its token endpoint refused the gateway (" + r.code + "); check client_id and client_secret"
}

func (s *SignIn) askForToken(ctx context.Context, issuer *config.Issuer, found *snapshot, redirect string, ask func(context.Context, *oauth2.Config) (*oauth2.Token, error)) (_ *oauth2.Token, err error) {
	c := oauthConfig(issuer, found, redirect)
	if c.ClientSecret, _, err = s.Secrets.Expand(ctx, issuer.ClientSecret); err != nil {
		return nil, fmt.Errorf("issuer %s: its client_secret: %w", issuer.URL, err)
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, s.Authenticator.provider(issuer).client), 2*fetchTimeout)
	defer cancel()
	granted, err := ask(ctx, c)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its own text holds the body, which may echo the secret.
		if refused.Response.StatusCode >= http.StatusInternalServerError {
			return nil, &IssuerError{issuer.URL, fmt.Errorf("its token endpoint: status %d", refused.Response.StatusCode)}
		}
		return nil, &tokenRefusal{errorCode(refused.ErrorCode)}
	}
	if err != nil {
		return nil, &IssuerError{issuer.URL, fmt.Errorf("its token endpoint: %w", err)}
	}
	return granted, nil
}

// claims checks the ID token (OpenID Connect Core, section 3.1.3.7), and returns its claims with and without the access token's.
func (s *SignIn) claims(ctx context.Context, view *config.View, issuer *config.Issuer, granted *oauth2.Token) (all, ofID claims, _ error) {
	compact, _ := granted.Extra("id_token").(string)
	if compact == "" {
		return nil, nil, reject("The issuer sent no ID token. An admin must allow its client the openid scope.")
	}
	id, err := s.Authenticator.verify(ctx, view, compact)
	if err == nil {
		err = id.checkTimes(s.Authenticator.Now())
	}
	if err != nil {
		return nil, nil, err
	}
	party := id.claims.text("azp")
	if id.issuer != issuer.URL || !id.claims.contains("aud", issuer.ClientID) || party != "" && party != issuer.ClientID {
		return nil, nil, errOtherSignIn
	}
	// Keycloak and Okta put roles and groups in the access token. Where both have a claim, the ID token's counts.
	if access := s.accessClaims(ctx, view, issuer, granted); access.subject() == id.claims.subject() {
		return access.with(id.claims), id.claims, nil
	}
	return id.claims, id.claims, nil
}

// accessClaims returns none for an access token that is not a JWT of the issuer's.
func (s *SignIn) accessClaims(ctx context.Context, view *config.View, issuer *config.Issuer, granted *oauth2.Token) claims {
	if access, err := s.Authenticator.verify(ctx, view, granted.AccessToken); err == nil && access.issuer == issuer.URL {
		return access.claims
	}
	return nil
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
