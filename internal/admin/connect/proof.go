package connect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/upstream/credential"
)

const signInPurpose = "connect sign-in"

// A pendingSignIn waits in a sealed cookie while the person is at their issuer.
type pendingSignIn struct {
	Link    string           `json:"link"`
	Attempt identity.Attempt `json:"attempt"`
}

// provePasted identifies the visitor by the key or token that their agent uses.
func (v *visit) provePasted(token string) error {
	pasted := strings.TrimSpace(v.r.PostFormValue("credential"))
	if pasted = cmp.Or(identity.Bearer(pasted), pasted); pasted == "" {
		return &identity.Rejection{Reason: "Paste your key or token first."}
	}
	gateway, err := v.gatewayURL()
	if err != nil {
		return err
	}
	// A token may be for any endpoint that reaches the server. Each of these also takes one for /mcp.
	caller, stale, err := v.Authenticator.Caller(v.r.Context(), v.view, pasted, gateway+"/mcp/servers/"+v.link.Login.Server)
	if err != nil {
		caller, stale, err = v.Authenticator.Caller(v.r.Context(), v.view, pasted, gateway+"/mcp/broker")
	}
	if err == nil && stale {
		err = errors.New("the key cannot be confirmed while the store is unavailable")
	}
	if err != nil {
		return err
	}
	return v.authorize(token, caller)
}

// gatewayURL returns the audience of a pasted token.
func (v *visit) gatewayURL() (string, error) {
	address, err := v.Source.Addresses.GatewayURL(v.r.Context(), v.view)
	return cmp.Or(address, v.base), err
}

func (v *visit) canSignIn() bool {
	return v.link.Caller != nil && slices.Contains(identity.SignInIssuers(v.view), v.link.Caller.Issuer)
}

func (v *visit) signIn() *identity.SignIn {
	return &identity.SignIn{Authenticator: v.Authenticator, ClientSecret: func(ctx context.Context, reference string) (string, error) {
		value, _, err := v.Source.Secrets.Expand(ctx, reference)
		return value, err
	}}
}

func (v *visit) beginSignIn(token string) error {
	address, attempt, err := v.signIn().Begin(v.r.Context(), v.view, v.link.Caller.Issuer, v.base+SignInPath)
	if err != nil {
		return err
	}
	sealed, err := v.Source.Box.Encrypt(v.r.Context(), signInPurpose, wire.MustMarshal(pendingSignIn{token, attempt}), []byte(v.browser()))
	if err != nil {
		return err
	}
	v.setCookie(signInCookie, sealed, identity.AttemptLifetime)
	v.leaveFor(address)
	return nil
}

// signedIn is where the person's issuer sends the browser back to.
func (v *visit) signedIn() error {
	ctx := v.r.Context()
	plain, err := v.Source.Box.Decrypt(ctx, signInPurpose, v.cookie(signInCookie), []byte(v.browser()))
	if errors.Is(err, secret.ErrDecrypt) {
		return credential.ErrBrowser
	}
	var pending pendingSignIn
	if err == nil {
		err = wire.Unmarshal(plain, &pending)
	}
	if err == nil {
		v.link, err = v.Source.OpenLink(ctx, v.view, pending.Link)
	}
	if err != nil {
		return err
	}
	v.setCookie(signInCookie, "", -cookieLife)
	person, err := v.signIn().Finish(ctx, v.view, pending.Attempt, v.r.URL.Query())
	if err != nil {
		return v.retryable(pending.Link, err)
	}
	// The tenant and profile stay the link's: they came from an access token, whose claims an ID token may lack.
	proven := *v.link.Caller
	proven.Issuer, proven.Subject = person.Issuer, person.Subject
	return v.retryable(pending.Link, v.authorize(pending.Link, proven))
}
