package console

import (
	"cmp"
	"context"
	"errors"

	"mcpgate/internal/admin"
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

func showSignIn(v *visit) error {
	return v.show("sign-in", "Sign in", signInPage{identity.SignInIssuers(v.config.View), withinConsole(v.field("next")), v.checked("ended")})
}

func signInWithKey(v *visit) error {
	credential := cmp.Or(identity.Bearer(v.r.PostForm.Get("credential")), v.r.PostForm.Get("credential"))
	if credential == "" {
		return admin.Errorf(admin.ErrInvalid, "paste an operator's key or the admin token first")
	}
	if _, err := v.admin.Authenticate(v.ctx, credential); err != nil {
		v.logger().WarnContext(v.ctx, "console sign-in refused", "reason", err.Error())
		return err
	}
	return v.startSession(session{Credential: credential}, v.field("next"))
}

// A pendingSignIn waits in a sealed cookie while the person is at their issuer.
type pendingSignIn struct {
	Attempt identity.Attempt `json:"attempt"`
	Next    string           `json:"next,omitzero"`
}

func (v *visit) issuers() *identity.SignIn {
	return &identity.SignIn{Authenticator: v.admin.Authenticator, ClientSecret: func(ctx context.Context, reference string) (string, error) {
		value, _, err := v.admin.Secrets.Expand(ctx, reference)
		return value, err
	}}
}

// leaveForIssuer follows a link: browsers would hold a redirect after a form to the form-action policy.
func leaveForIssuer(v *visit) error {
	address, attempt, err := v.issuers().Begin(v.ctx, v.config.View, v.field("url"), v.base+Path+callbackPath)
	if err != nil {
		return err
	}
	if err := v.setCookie(attemptCookie, pendingSignIn{attempt, v.field("next")}, identity.AttemptLifetime); err != nil {
		return err
	}
	seeOther(v.w, address)
	return nil
}

func returnFromIssuer(v *visit) error {
	var pending pendingSignIn
	// Finish refuses the empty attempt of a browser that began none.
	if err := v.readCookie(attemptCookie, &pending); err != nil && !errors.Is(err, secret.ErrDecrypt) {
		return err
	}
	v.clearCookie(attemptCookie)
	v.r.Form.Set("next", pending.Next) // for another try
	person, err := v.issuers().Finish(v.ctx, v.config.View, pending.Attempt, v.r.URL.Query())
	if err != nil {
		return err
	}
	operator, err := person.Operator(v.config.View)
	if err != nil {
		return err
	}
	return v.startSession(session{Person: &operator}, pending.Next)
}
