package console

import (
	"cmp"
	"errors"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/browser"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
)

// callbackPath, below Path, is the redirect URI to register at an issuer.
const callbackPath = "callback"

type signInPage struct {
	Issuers []string
	Next    string
	Ended   bool
}

func showSignIn(r *request) error {
	return r.show("sign-in", "Sign in", signInPage{identity.SignInIssuers(r.config.View), withinConsole(r.field("next")), r.checked("ended")})
}

func signInWithKey(r *request) error {
	credential := cmp.Or(identity.Bearer(r.PostForm.Get("credential")), r.PostForm.Get("credential"))
	if credential == "" {
		return admin.Errorf(admin.ErrInvalid, "paste an operator's key or the admin token first")
	}
	if _, err := r.admin.Authenticate(r.ctx, credential); err != nil {
		r.logger().WarnContext(r.ctx, "console sign-in refused", "reason", err.Error())
		return err
	}
	return r.startSession(session{Credential: credential}, r.field("next"))
}

func (r *request) issuerSignIn() browser.SignIn {
	flow := identity.SignIn{Authenticator: r.admin.Authenticator, Secrets: r.admin.Secrets}
	return browser.SignIn{Flow: flow, View: r.config.View, Cookie: r.cookie("sign-in", identity.AttemptLifetime)}
}

// leaveForIssuer answers a link and not a form, so the form-action policy lets it redirect to another site.
func leaveForIssuer(r *request) error {
	address, err := r.issuerSignIn().Begin(r.field("url"), Path+callbackPath, browser.Pending{Next: r.field("next")})
	if err != nil {
		return err
	}
	browser.Redirect(r.Writer, address)
	return nil
}

func returnFromIssuer(r *request) error {
	var pending browser.Pending
	signIn := r.issuerSignIn()
	// Finish refuses the empty attempt of a browser that began none.
	if err := signIn.Cookie.Load(&pending); err != nil && !errors.Is(err, secret.ErrDecrypt) {
		return err
	}
	r.Form.Set("next", pending.Next) // for another try
	person, err := signIn.Finish(pending)
	if err != nil {
		return err
	}
	operator, err := person.Operator(r.config.View)
	if err != nil {
		return err
	}
	return r.startSession(session{Person: &operator}, pending.Next)
}
