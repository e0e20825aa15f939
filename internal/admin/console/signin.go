package console

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
)

// callbackPath, below Path, is the redirect URI to register at an issuer.
const callbackPath = "callback"

type signInPage struct {
	Issuers []string
	Next    string
	Ended   bool
	Unsent  bool
	// Refused is the issuer whose account is no operator. It would sign the same one in again unless asked not to.
	Refused string
}

func showSignIn(r *request) error {
	return r.show("sign-in", "Sign in", signInPage{
		Issuers: identity.SignInIssuers(r.config.View), Next: withinConsole(r.field("next")),
		Ended: r.checked("ended"), Unsent: r.checked("unsent"), Refused: r.field("refused"),
	})
}

// destination is where the sign-in page was to lead.
func (r *request) destination() browser.Pending {
	return browser.Pending{Next: r.field("next"), Unsent: r.checked("unsent")}
}

func signInWithKey(r *request) error {
	credential := cmp.Or(identity.Bearer(r.PostForm.Get("credential")), r.PostForm.Get("credential"))
	if credential == "" {
		return admin.Errorf(admin.ErrInvalid, "paste an operator's key or the admin token first")
	}
	if _, err := r.admin.Authenticate(r.ctx, credential); err != nil {
		return r.signInFailed(err)
	}
	return r.startSession(proof{Credential: credential}, r.destination())
}

// signInFailed logs why, and returns what the person is told.
func (r *request) signInFailed(err error, attributes ...any) error {
	if fault, ok := errors.AsType[*identity.IssuerError](err); ok {
		r.logger().ErrorContext(r.ctx, "console sign-in failed at the issuer", "error", err.Error())
		return admin.Errorf(admin.ErrUnavailable, "the issuer at %s failed or could not be reached, so you are not signed in; "+
			"try again, or sign in with a key; the gateway's log has the issuer's answer", browser.Host(fault.Issuer))
	}
	failure := r.explain(err)
	r.logger().WarnContext(r.ctx, "console sign-in refused", append(attributes, "reason", failure.Message)...)
	return failure
}

func (r *request) issuerSignIn() browser.SignIn {
	flow := identity.SignIn{Authenticator: r.admin.Authenticator, Secrets: r.admin.Secrets, AnotherAccount: r.checked("another")}
	return browser.SignIn{Flow: flow, View: r.config.View, Cookie: r.cookie("sign-in", identity.AttemptLifetime)}
}

// leaveForIssuer answers a link and not a form, so the form-action policy lets it redirect to another site.
func leaveForIssuer(r *request) error {
	// The cookie must be set at the host that the callback goes to. A proxy may rewrite Host, so the browser is moved only once.
	if base, err := url.Parse(r.Base); err == nil && base.Host != "" && !strings.EqualFold(base.Host, r.Host) && !r.checked("moved") {
		browser.Redirect(r.Writer, r.Base+Path+strings.TrimPrefix(r.hereWith("moved", "1"), "./"))
		return nil
	}
	address, err := r.issuerSignIn().Begin(r.field("url"), Path+callbackPath, r.destination())
	if err != nil {
		return r.signInFailed(err)
	}
	browser.Redirect(r.Writer, address)
	return nil
}

func returnFromIssuer(r *request) error {
	signIn := r.issuerSignIn()
	pending, err := signIn.Take()
	if err != nil {
		return err
	}
	r.Form.Set("next", pending.Next) // for another try
	if pending.Unsent {
		r.Form.Set("unsent", "1")
	}
	person, err := signIn.Finish(pending)
	if err != nil {
		return r.signInFailed(err, "issuer", pending.Attempt.Issuer)
	}
	if _, err := person.Operator(r.config.View); err != nil {
		r.Form.Set("refused", person.Issuer)
		return r.signInFailed(err, "issuer", person.Issuer, "subject", person.Subject)
	}
	return r.startSession(proof{Person: new(person.Proof())}, pending)
}
