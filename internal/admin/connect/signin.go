package connect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/upstream/credential"
)

// signInWithPasted identifies the person by the key or token that their agent uses.
func (r *request) signInWithPasted(token string) error {
	pasted := strings.TrimSpace(r.PostFormValue("credential"))
	if pasted = cmp.Or(identity.Bearer(pasted), pasted); pasted == "" {
		return &identity.Rejection{Reason: "Paste your key or token first."}
	}
	gateway, err := r.gatewayURL()
	if err != nil {
		return err
	}
	// A token may be for any endpoint that reaches the server. Each of these also takes one for /mcp.
	caller, stale, err := r.Authenticator.Caller(r.Context(), r.view, pasted, gateway+"/mcp/servers/"+r.link.Login.Server)
	if err != nil {
		caller, stale, err = r.Authenticator.Caller(r.Context(), r.view, pasted, gateway+"/mcp/broker")
	}
	if err == nil && stale {
		err = errors.New("the key cannot be confirmed while the store is unavailable")
	}
	if err != nil {
		return err
	}
	if caller.Grant != "" {
		return &identity.Rejection{Reason: "A token from a client's sign-in opens only the MCP endpoints. Sign in instead."}
	}
	return r.authorize(token, caller)
}

// gatewayURL returns the audience of a pasted token.
func (r *request) gatewayURL() (string, error) {
	address, err := r.Source.Addresses.GatewayURL(r.Context(), r.view)
	return cmp.Or(address, r.Base), err
}

func (r *request) canSignIn() bool {
	return r.link.Caller != nil && slices.Contains(identity.SignInIssuers(r.view), r.link.Caller.Issuer)
}

func (r *request) issuerSignIn() browser.SignIn {
	return browser.SignIn{Flow: identity.SignIn{Authenticator: r.Authenticator, Secrets: r.Source.Secrets}, View: r.view, Cookie: browser.Cookie{
		Request: r.Request, Name: "mcpgate-connect-signin", Life: identity.AttemptLifetime,
		Box: r.Source.Box, Purpose: "connect sign-in", Bound: []byte(r.browserID()),
	}}
}

func (r *request) leaveForIssuer(token string) error {
	address, err := r.issuerSignIn().Begin(r.link.Caller.Issuer, SignInPath, browser.Pending{Link: token})
	if err != nil {
		return err
	}
	return r.leaveFor(address)
}

func (r *request) returnFromIssuer() error {
	signIn := r.issuerSignIn()
	pending, err := signIn.Take()
	if err == nil && pending.Link == "" {
		return credential.ErrBrowser
	}
	if err == nil {
		err = r.openLink(pending.Link)
	}
	if err != nil {
		return err
	}
	person, err := signIn.Finish(pending)
	if err != nil {
		return r.retryable(pending.Link, err)
	}
	// The tenant and profile stay the link's: they came from an access token, whose claims an ID token may lack.
	proven := *r.link.Caller
	proven.Issuer, proven.Subject = person.Issuer, person.Subject
	return r.retryable(pending.Link, r.authorize(pending.Link, proven))
}
