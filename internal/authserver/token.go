package authserver

import (
	"crypto/rand"
	"math"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

// token trades a code or a refresh token for an access token and the next refresh token.
func (r *request) token() (jsontext.Value, error) {
	c, err := r.authenticateClient()
	if err != nil {
		return nil, err
	}
	parameter, trade := "code", r.useCode
	switch r.PostForm.Get("grant_type") {
	case "authorization_code":
	case "refresh_token":
		parameter, trade = "refresh_token", r.refresh
	default:
		return nil, refuse("unsupported_grant_type", "The grant_type must be authorization_code or refresh_token.")
	}
	if r.PostForm.Get(parameter) == "" {
		return nil, invalidRequest("The request has no %s.", parameter)
	}
	t, err := r.readTicket(r.PostForm.Get(parameter))
	if err != nil {
		return nil, err
	}
	if (t.generation == 0) != (parameter == "code") {
		return nil, invalidGrant("A code and a refresh token cannot stand in for each other.")
	}
	// A client comes here the moment that a new key or a limit stops its token, and must not get another like it.
	if r.view, err = r.FreshView(r.Context()); err != nil {
		return nil, err
	}
	signer, err := r.signer() // first, so that a failure here uses nothing up
	if err != nil {
		return nil, err
	}
	grant, err := trade(c, t)
	if err != nil {
		return nil, err
	}
	r.Identity.ForgetGrant(t.GrantRef)
	return r.issue(signer, grant, ticket{t.GrantRef, t.generation + 1})
}

func (r *request) useCode(c client, t ticket) (*identity.Grant, error) {
	grant, err := r.change(c, t.GrantRef, func(stored *identity.StoredGrant, state *grantState) error {
		grant, verifier := &stored.Grant, r.PostForm.Get("code_verifier")
		switch redirect := r.PostForm.Get("redirect_uri"); {
		case len(verifier) < 43 || oauth2.S256ChallengeFromVerifier(verifier) != state.Challenge: // RFC 7636, section 4.1
			return invalidGrant("The code_verifier is missing, has under 43 characters, or does not match the code_challenge.")
		case redirect != "" && redirect != grant.Client.Redirect:
			return invalidGrant("The redirect_uri is not the one that the code was sent to.")
		case state.Generation > 0: // Only with the verifier: otherwise whoever saw the code could sign its owner out.
			stored.End("its code was used twice")
			return nil
		}
		state.Generation = 1
		grant.Refreshed, grant.Expires = grant.Created, grant.Created.Add(r.view.Settings.SignIn.GrantTTL.Std())
		return r.checkResource(grant)
	})
	if err == nil {
		r.signedIn(grant)
	}
	return grant, err
}

func (r *request) checkResource(grant *identity.Grant) error {
	resource := r.PostForm.Get("resource")
	if resource == "" {
		return nil
	}
	endpoint, err := r.endpointAt(resource)
	if err == nil && endpoint != grant.Resource {
		return refuse("invalid_target", "This sign-in is for %s alone.", grant.Resource)
	}
	return err
}

// issue dates the access token from when the issuer last vouched for the person, so that it never outlasts that word by more than its lifetime.
func (r *request) issue(signer jose.Signer, grant *identity.Grant, next ticket) (jsontext.Value, error) {
	expires := grant.Refreshed.Add(identity.AccessTokenLifetime)
	signed, err := signer.Sign(wire.MustMarshal(identity.OwnClaims{
		Issuer: r.Base, Subject: grant.Subject, Audience: grant.Resource, ClientID: grant.Client.ID, ID: rand.Text(),
		IssuedAt: grant.Refreshed.Unix(), Expires: expires.Unix(), Grant: next.GrantRef,
	}))
	if err != nil {
		return nil, err
	}
	answer := struct {
		AccessToken  string `json:"access_token"`
		Type         string `json:"token_type"`
		ExpiresIn    int    `json:"expires_in"`
		RefreshToken string `json:"refresh_token"`
	}{Type: "Bearer", ExpiresIn: int(math.Round(float64(expires.Sub(r.Now())) / float64(time.Second)))}
	if answer.AccessToken, err = signed.CompactSerialize(); err != nil {
		return nil, err
	}
	if answer.RefreshToken, err = r.spell(next); err != nil {
		return nil, err
	}
	return wire.Marshal(answer)
}

// revoke ends the grant of a client's refresh token or access token (RFC 7009). One that is already of no use is no error.
func (r *request) revoke() (jsontext.Value, error) {
	c, err := r.authenticateClient()
	if err != nil {
		return nil, err
	}
	text := r.PostForm.Get("token")
	if text == "" {
		return nil, invalidRequest("The request has no token.")
	}
	t, err := r.readTicket(text)
	if isInvalidGrant(err) {
		t.GrantRef, err = r.Identity.GrantOf(r.Context(), r.view, text)
	}
	if err == nil && t.ID != "" {
		_, err = r.change(c, t.GrantRef, func(stored *identity.StoredGrant, _ *grantState) error {
			stored.End("the client signed out")
			return nil
		})
	}
	if err != nil && !isInvalidGrant(err) {
		return nil, err
	}
	return jsontext.Value("{}"), nil
}
