// Package connect serves the pages under /connect/, on which people connect
// their accounts to upstream servers. It is apart from package credential so
// that the gateway function links no templates.
package connect

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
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

// A visit is one request, and what every step needs to know.
type visit struct {
	*Pages
	w    http.ResponseWriter
	r    *http.Request
	view *config.View
	base string
	// link is set once the visitor has shown that they hold it.
	link credential.Link
}

// Handler returns the handler for /connect/.
func (p *Pages) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+credential.StartPath, p.step((*visit).offer))
	mux.Handle("POST "+credential.StartPath, p.step((*visit).start))
	mux.Handle("GET "+SignInPath, p.step((*visit).signedIn))
	mux.Handle("GET "+credential.CallbackPath, p.step((*visit).finish))
	mux.Handle("GET "+credential.ClientMetadataPath, p.step((*visit).describeClient))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (p *Pages) step(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		v := &visit{Pages: p, w: w, r: r}
		var err error
		if v.view, err = p.View(r.Context()); err == nil {
			v.base, err = p.Source.Base(r.Context(), v.view)
		}
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.explain(err)
		}
	})
}

// offer shows what a link would do. It changes nothing, since chat programs fetch links to preview them.
func (v *visit) offer() (err error) {
	token := v.r.URL.Query().Get("link")
	if v.link, err = v.Source.OpenLink(v.r.Context(), v.view, token); err != nil {
		return err
	}
	v.showForm(http.StatusOK, token, "")
	return nil
}

// start takes the form, and sends the browser on to prove who it is, or to authorize.
func (v *visit) start() (err error) {
	// Otherwise a stranger could post their own link and key from another site, and collect the visitor's account.
	if !v.formIsOurs() {
		return errForm
	}
	token := v.r.PostFormValue("link")
	if v.link, err = v.Source.OpenLink(v.r.Context(), v.view, token); err != nil {
		return err
	}
	switch {
	case v.link.Caller == nil:
		return v.authorize(token, identity.Caller{})
	case v.r.PostForm.Has("credential"):
		return v.retryable(token, v.provePasted(token))
	}
	return v.retryable(token, v.beginSignIn(token))
}

// retryable shows the form again after a proof that failed. The link is still good.
func (v *visit) retryable(token string, err error) error {
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		v.showForm(http.StatusForbidden, token, rejection.Reason)
		return nil
	}
	if errors.Is(err, credential.ErrWrongPerson) {
		v.showForm(http.StatusForbidden, token, "This link was made for someone else. To get your own, call one of the server's tools.")
		return nil
	}
	return err
}

func (v *visit) authorize(token string, person identity.Caller) error {
	address, err := v.Source.Begin(v.r.Context(), v.view, token, person, v.browser())
	if err != nil {
		return err
	}
	v.setCookie(browserCookie, v.browser(), cookieLife)
	v.leaveFor(address)
	return nil
}

// finish is where the authorization server sends the browser back to.
func (v *visit) finish() (err error) {
	if v.link, err = v.Source.Finish(v.r.Context(), v.view, v.r.URL.Query(), v.browser()); err != nil {
		return err
	}
	if v.Connected != nil {
		v.Connected(context.WithoutCancel(v.r.Context()), v.link)
	}
	next := "Close this page, and ask your agent to try again."
	if v.link.Caller == nil {
		next = "You can close this page."
	}
	v.show(http.StatusOK, page{Title: "Connected to " + v.link.Login.Server, Text: next})
	return nil
}

func (v *visit) describeClient() error {
	document, err := v.Source.ClientMetadata(v.r.Context(), v.view)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	v.w.Header().Set("Cache-Control", "public, max-age=300")
	_, _ = v.w.Write(document)
	return nil
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Host
}
