// Package connect serves the pages under /connect/, on which people connect
// their accounts to upstream servers. It is apart from package credential so
// that the gateway function links no templates.
package connect

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/upstream/credential"
)

// SignInPath is the redirect URI to register at an issuer whose people connect accounts.
const SignInPath = "/connect/signin"

const maxForm = 32 << 10

// Pages are the browser's side of a login.
type Pages struct {
	Source *credential.Source
	// View returns the live configuration.
	View          func(context.Context) (*config.View, error)
	Authenticator *identity.Authenticator
	// Connected, if set, is called once a token is stored: to record it, and after an operator's login to discover the server.
	Connected func(context.Context, credential.Link)
	Logger    *slog.Logger
}

// A request is one request to the pages, and what its handlers know.
type request struct {
	*Pages
	*browser.Request
	view *config.View
	// link is set once the browser has presented its token.
	link credential.Link
}

// Handler returns the handler for /connect/.
func (p *Pages) Handler() http.Handler {
	// An MCP client may open a link in a popup, and watch for it to close.
	site := &browser.Site[*request]{Policy: browser.PagePolicy(), MaxBody: maxForm, KeepOpener: true, Prepare: p.prepare, Fail: (*request).showFailure}
	site.Handle("GET "+credential.StartPath, (*request).offer)
	site.Handle("POST "+credential.StartPath, (*request).start)
	site.Handle("GET "+SignInPath, (*request).returnFromIssuer)
	site.Handle("GET "+credential.CallbackPath, (*request).finish)
	site.Handle("GET "+credential.ClientMetadataPath, (*request).serveClientMetadata)
	return site
}

func (p *Pages) prepare(in *browser.Request) (r *request, err error) {
	r = &request{Pages: p, Request: in}
	if r.view, err = p.View(r.Context()); err != nil {
		return r, err
	}
	base, err := p.Source.Base(r.Context(), r.view)
	r.SetBase(base)
	return r, err
}

// openLink refuses a link whose caller is gone, whose account nobody could use.
func (r *request) openLink(token string) (err error) {
	if r.link, err = r.Source.OpenLink(r.Context(), r.view, token); err == nil && r.link.Caller != nil && !identity.Current(r.view, r.link.Caller.ID()) {
		return credential.ErrLink
	}
	return err
}

// offer shows what a link would do. It changes nothing, since chat programs fetch links to preview them.
func (r *request) offer() error {
	token := r.URL.Query().Get("link")
	if err := r.openLink(token); err != nil {
		return err
	}
	return r.showForm(http.StatusOK, token, "")
}

// start takes the form, and sends the browser on to prove who it is, or to authorize.
func (r *request) start() error {
	// Otherwise a stranger could post their own link and key from another site, and collect this person's account.
	if !r.browserCookie().HasFormToken() {
		return errForm
	}
	token := r.PostFormValue("link")
	if err := r.openLink(token); err != nil {
		return err
	}
	switch {
	case r.link.Caller == nil:
		return r.authorize(token, identity.Caller{})
	case r.PostForm.Has("credential"):
		return r.retryable(token, r.signInWithPasted(token))
	}
	return r.retryable(token, r.leaveForIssuer(token))
}

// retryable shows the form again if the person was not identified as the link's owner. The link is still good.
func (r *request) retryable(token string, err error) error {
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		return r.showForm(http.StatusForbidden, token, rejection.Reason)
	}
	if fault, ok := errors.AsType[*identity.IssuerError](err); ok {
		cmp.Or(r.Logger, slog.Default()).ErrorContext(r.Context(), "connect sign-in failed at the issuer", "error", err)
		return r.showForm(http.StatusBadGateway, token, "The issuer at "+browser.Host(fault.Issuer)+" failed or could not be reached. Try again.")
	}
	if errors.Is(err, credential.ErrWrongPerson) {
		return r.showForm(http.StatusForbidden, token, "This link was made for someone else. To get your own, call one of the server's tools.")
	}
	return err
}

func (r *request) authorize(token string, person identity.Caller) error {
	address, err := r.Source.Begin(r.Context(), r.view, token, person, r.browserID())
	if err != nil {
		return err
	}
	r.browserCookie().Set(r.browserID())
	return r.leaveFor(address)
}

// finish is where the authorization server sends the browser back to.
func (r *request) finish() (err error) {
	if r.link, err = r.Source.Finish(r.Context(), r.view, r.URL.Query(), r.browserID()); err != nil {
		return err
	}
	if r.Connected != nil {
		r.Connected(context.WithoutCancel(r.Context()), r.link)
	}
	p := page{Title: "Connected to " + r.link.Login.Server, Text: "Close this page, and ask your agent to try again."}
	if r.link.Caller == nil {
		p.Text, p.Alert = "You can close this page.", r.link.Login.Warning
	}
	return r.show(http.StatusOK, p)
}

func (r *request) serveClientMetadata() error {
	document, err := r.Source.ClientMetadata(r.Context(), r.view)
	if err != nil {
		return err
	}
	r.Writer.Header().Set("Content-Type", "application/json")
	r.Writer.Header().Set("Cache-Control", "public, max-age=300")
	_, _ = r.Writer.Write(document)
	return nil
}
