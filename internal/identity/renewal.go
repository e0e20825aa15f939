package identity

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"golang.org/x/oauth2"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A Renewal is what lets the gateway ask an issuer about a person again, in their absence. It is a credential.
type Renewal struct {
	RefreshToken string `json:"refresh_token,omitzero"`
	// AccessToken is kept only if the issuer gave no refresh token. UserInfo then answers for as long as it lasts.
	AccessToken string `json:"access_token,omitzero"`
	Scope       string `json:"scope,omitzero"`
	// InIDToken are the claims that place the person and that came in the ID token, of which a renewal may bring none.
	InIDToken []string `json:"in_id_token,omitempty"`
	// UserInfo means that the endpoint answered at the sign-in, so that a later refusal is no excuse to go without its claims.
	UserInfo bool `json:"userinfo,omitzero"`
}

// Renewal returns the means to renew a person whom Finish or Renew returned.
func (p *Person) Renewal() Renewal { return p.renewal }

// updated returns r after an answer of the token endpoint, which names the scope only if that has changed (RFC 6749, section 5.1).
func (r Renewal) updated(granted *oauth2.Token) Renewal {
	scope, _ := granted.Extra("scope").(string)
	r.RefreshToken, r.Scope = cmp.Or(granted.RefreshToken, r.RefreshToken), cmp.Or(scope, r.Scope)
	if r.RefreshToken == "" {
		r.AccessToken = granted.AccessToken
	}
	return r
}

// withScope gives the claims the scope that the issuer granted, which an opaque access token does not show.
func (r Renewal) withScope(c claims) claims {
	if r.Scope == "" || c.hasAny("scope", "scp") {
		return c
	}
	return c.with(claims{{Name: "scope", Value: wire.Quote(r.Scope)}})
}

// ErrWithdrawn means that an issuer no longer vouches for a person: they have left, or their session there has ended.
var ErrWithdrawn = errors.New("the issuer no longer vouches for the person")

// Renew asks the issuer afresh about a grant's person. No earlier claim carries over.
// The Renewal replaces the old one even with an error, since the issuer may have rotated its refresh token by then.
func (s *SignIn) Renew(ctx context.Context, view *config.View, grant *Grant, renewal Renewal) (*Person, Renewal, error) {
	issuer, found, err := s.issuer(ctx, view, grant.Issuer)
	if err != nil {
		return nil, renewal, err
	}
	var all claims
	granted := &oauth2.Token{AccessToken: renewal.AccessToken}
	if renewal.RefreshToken != "" {
		granted, err = s.askForToken(ctx, issuer, found, "", func(ctx context.Context, c *oauth2.Config) (*oauth2.Token, error) {
			return c.TokenSource(ctx, &oauth2.Token{RefreshToken: renewal.RefreshToken}).Token()
		})
		// Any other refusal, such as of the gateway's own secret, is no news of the person.
		if refused, ok := errors.AsType[*tokenRefusal](err); ok && (refused.code == "invalid_grant" || refused.code == "access_denied") {
			err = ErrWithdrawn
		} else if ok {
			err = &IssuerError{issuer.URL, err}
		}
		if err != nil {
			return nil, renewal, err
		}
		renewal = renewal.updated(granted)
		if all, err = s.renewedClaims(ctx, view, issuer, granted); err != nil {
			return nil, renewal, err
		}
	}
	call := userInfoCall{issuer, found.UserInfoEndpoint, granted.AccessToken, !renewal.UserInfo}
	all, _, err = s.Authenticator.withUserInfo(ctx, call, all, signInClaims(view, issuer))
	if none, ok := errors.AsType[*noUserInfo](err); ok && none.refusesToken && renewal.RefreshToken == "" {
		err = ErrWithdrawn // Its access token has expired, or was revoked.
	}
	if err != nil {
		return nil, renewal, err
	}
	if all.subject() != grant.Subject || granted.Extra("id_token") == nil && all.lacksAny(renewal.InIDToken) {
		return nil, renewal, ErrWithdrawn
	}
	person, err := newPerson(view, issuer, renewal.withScope(all))
	return person, renewal, err
}

// renewedClaims reads the tokens of a refresh, which need not include an ID token (OpenID Connect Core, section 12.2).
func (s *SignIn) renewedClaims(ctx context.Context, view *config.View, issuer *config.Issuer, granted *oauth2.Token) (claims, error) {
	if granted.Extra("id_token") == nil {
		return s.accessClaims(ctx, view, issuer, granted), nil
	}
	all, _, err := s.claims(ctx, view, issuer, granted)
	if _, ok := errors.AsType[*Rejection](err); ok {
		err = &IssuerError{issuer.URL, errors.New("its ID token: " + err.Error())}
	}
	return all, err
}

// offlinePrompt is what OpenID Connect Core, section 11, asks for beside offline_access. Entra ID does
// without, and would otherwise ask for an administrator's consent at each sign-in.
func offlinePrompt(issuer *config.Issuer) string {
	if strings.HasPrefix(issuer.URL, "https://login.microsoftonline.") {
		return ""
	}
	return "consent"
}
