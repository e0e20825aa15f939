package confirm

import (
	"errors"
	"net/http"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
)

// proofLifetime is how long a person has to read and decide a call, once they have signed in.
const proofLifetime = 5 * time.Minute

// A proof is a fresh sign-in. Its cookie is bound to one browser and one request, which can be decided once.
type proof struct {
	Issuer      string    `json:"issuer"`
	IssuerSince int       `json:"issuer_since,omitzero"`
	Subject     string    `json:"subject"`
	Expires     time.Time `json:"expires"`
}

// browserCookie holds a random value that ties the forms, the sign-in and the proof to one browser.
func (r *request) browserCookie() browser.Cookie {
	return browser.Cookie{Request: r.Request, Name: "mcpgate-confirm", Life: time.Hour, Purpose: "confirm form"}
}

func (r *request) proofCookie() browser.Cookie {
	return browser.Cookie{
		Request: r.Request, Name: "mcpgate-confirm-" + r.id, Life: proofLifetime,
		Box: r.box, Purpose: "confirm proof", Bound: []byte(r.id + " " + r.browserCookie().Get()),
	}
}

func (r *request) issuerSignIn() browser.SignIn {
	flow := identity.SignIn{Authenticator: r.admin.Authenticator, Secrets: r.admin.Secrets, Fresh: true}
	return browser.SignIn{Flow: flow, View: r.view, Cookie: browser.Cookie{
		Request: r.Request, Name: "mcpgate-confirm-signin", Life: identity.AttemptLifetime,
		Box: r.box, Purpose: "confirm sign-in", Bound: []byte(r.browserCookie().Get()),
	}}
}

func (r *request) leaveForIssuer() error {
	address, err := r.issuerSignIn().Begin(r.PostFormValue("issuer"), CallbackPath, browser.Pending{Purpose: wire.Quote(r.id)})
	if err != nil {
		return err
	}
	r.browserCookie().IssueFormToken() // It must outlast the sign-in.
	return r.Leave(address, layout(), page{Title: "Going to " + browser.Host(address), Next: address})
}

// began reports whether a callback answers a sign-in that began on these pages, in this browser.
func (p *pages) began(callback *http.Request) bool {
	r, err := p.prepare(&browser.Request{Request: callback})
	return err == nil && r.issuerSignIn().Began()
}

func (r *request) returnFromIssuer() error {
	signIn := r.issuerSignIn()
	pending, err := signIn.Take()
	if err != nil {
		return err
	}
	r.id, _ = wire.Unquote(pending.Purpose)
	person, err := signIn.Finish(pending)
	if err != nil {
		return err
	}
	// Someone else gets no proof, and so can try another account at once.
	if _, err := r.admin.OwnCall(r.Context(), admin.OwnRef{ID: r.id, Issuer: person.Issuer, Subject: person.Subject}); err != nil {
		return err
	}
	signedIn := proof{person.Issuer, r.view.Since(config.KindIssuer, person.Issuer), person.Subject, r.admin.Now().Add(proofLifetime)}
	if err := r.proofCookie().Save(signedIn); err != nil {
		return err
	}
	browser.Redirect(r.Writer, "confirm/"+r.id)
	return nil
}

// signedIn returns the request with the person who has just signed in for it, or errSignedOut.
func (r *request) signedIn() (admin.OwnRef, error) {
	var p proof
	err := r.proofCookie().Load(&p)
	if errors.Is(err, secret.ErrDecrypt) || err == nil && (!r.admin.Now().Before(p.Expires) || !r.view.Same(config.KindIssuer, p.Issuer, p.IssuerSince)) {
		err = errSignedOut
	}
	return admin.OwnRef{ID: r.id, Issuer: p.Issuer, Subject: p.Subject}, err
}
