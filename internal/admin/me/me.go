// Package me serves a person's own page: how to connect, and their tools, accounts, calls, approvals and clients.
package me

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

const (
	path    = config.OwnPagePath
	maxForm = 8 << 10
)

//go:embed page.html
var markup string

var layout = browser.Layout(markup)

// Pages are the page, and what its forms and its sign-in need.
type Pages struct {
	// Admin lends its stores. No operator's operation is called, since a person is no operator.
	Admin *admin.Admin
	// Box must have a key that the gateway function cannot read, or that could forge a session.
	Box   *secret.Box
	State store.Table
	// View returns the live configuration.
	View func(context.Context) (*config.View, error)
}

// A request is one request to the pages, and what its handlers know.
type request struct {
	*Pages
	*browser.Request
	view *config.View
	// These are set once the browser has shown a session.
	session session
	caller  identity.Caller
}

type page = browser.Page[body]

// A body has one of its fields set.
type body struct {
	SignIn *signInPage
	Home   *home
	Back   bool
}

// Handler returns the handler for /me and all below it.
func (p *Pages) Handler() http.Handler {
	site := &browser.Site[*request]{Policy: browser.PagePolicy(), MaxBody: maxForm, TrustBase: true, Prepare: p.prepare, Fail: (*request).showFailure}
	site.Mux.HandleFunc("GET /me", func(w http.ResponseWriter, _ *http.Request) { browser.Redirect(w, "me/") })
	site.Handle("GET "+path+"{$}", signedIn((*request).showHome))
	site.Handle("GET "+path+"sign-in", (*request).leaveForIssuer)
	site.Handle("GET "+CallbackPath, (*request).returnFromIssuer)
	site.Handle("POST "+path+"connect", signedIn(fromPage((*request).connect)))
	site.Handle("POST "+path+"disconnect", signedIn(fromPage(once((*request).disconnect))))
	site.Handle("POST "+path+"end-client", signedIn(fromPage(once((*request).endClient))))
	site.Handle("POST "+path+"sign-out", signedIn(fromPage((*request).signOut)))
	return site
}

func (p *Pages) prepare(in *browser.Request) (r *request, err error) {
	r = &request{Pages: p, Request: in}
	if r.view, err = p.View(r.Context()); err != nil {
		return r, err
	}
	base, err := p.Admin.Fleet.Credentials.Base(r.Context(), r.view)
	r.SetBase(base)
	return r, err
}

// A problem is what the person is told in place of what they asked for.
type problem struct {
	status      int
	title, text string
}

func (p problem) Error() string { return p.title }

var errForm = problem{http.StatusForbidden, "This form did not come from your page", "Nothing was done. Go back to your page, and send it from there."}

func (r *request) logger() *slog.Logger { return cmp.Or(r.Admin.Logger, slog.Default()) }

// showFailure keeps other causes for the log, since they can name secrets and private hosts.
func (r *request) showFailure(err error) {
	told, known := errors.AsType[problem](err)
	if _, crossOrigin := errors.AsType[browser.CrossOriginError](err); crossOrigin {
		told = errForm
	} else if !known {
		r.logger().ErrorContext(r.Context(), "a person's page failed", "path", r.URL.Path, "error", err)
		told = problem{http.StatusServiceUnavailable, "That did not work", "Try again. If this goes on, the gateway's log has the reason."}
	}
	if r.Render(told.status, layout(), page{Title: told.title, Text: told.text, Body: &body{Back: true}}) != nil {
		http.Error(r.Writer, "The page could not be shown.", http.StatusInternalServerError)
	}
}
