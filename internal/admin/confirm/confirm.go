// Package confirm serves the pages on which a person confirms or declines their own call.
// Their link passes through the agent, so it grants and shows nothing: all rests on a fresh sign-in.
package confirm

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/secret"
)

// CallbackPath is the redirect URI to register at an issuer. The other pages under /me/ share it.
const CallbackPath = "/me/callback"

const maxForm = 8 << 10

type pages struct {
	admin *admin.Admin
	box   *secret.Box
	live  func(context.Context) (*config.View, error)
}

// A request is one request to the pages, and what its handlers know.
type request struct {
	*pages
	*browser.Request
	view *config.View
	id   string // of the request for approval, once it is known to have the form of one
}

// Handler serves approval.ConfirmPath, and the callbacks of the sign-ins that began there. It passes the rest to next.
// Whoever has the key of box can forge a sign-in, so the gateway function must not. view returns the live configuration.
func Handler(operations *admin.Admin, box *secret.Box, view func(context.Context) (*config.View, error), next http.Handler) http.Handler {
	p := &pages{operations, box, view}
	site := &browser.Site[*request]{Policy: browser.PagePolicy(), MaxBody: maxForm, TrustBase: true, Prepare: p.prepare, Fail: (*request).showFailure}
	site.Handle("GET "+approval.ConfirmPath+"{id}", withID((*request).open))
	site.Handle("POST "+approval.ConfirmPath+"{id}", withID((*request).submit))
	site.Handle("GET "+CallbackPath, (*request).returnFromIssuer)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, approval.ConfirmPath) || r.URL.Path == CallbackPath && p.began(r) {
			site.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (p *pages) prepare(in *browser.Request) (r *request, err error) {
	r = &request{pages: p, Request: in}
	if r.view, err = p.live(r.Context()); err != nil {
		return r, err
	}
	base, err := p.admin.Addresses.AdminURL(r.Context(), r.view)
	r.SetBase(base)
	return r, err
}

func withID(handler func(*request) error) func(*request) error {
	return func(r *request) error {
		if !approval.IsID(r.PathValue("id")) {
			return errLink
		}
		r.id = r.PathValue("id")
		return handler(r)
	}
}

// open does not look for the request until the person has signed in, so the link does not even tell whether there is one.
func (r *request) open() error {
	ref, err := r.signedIn()
	if errors.Is(err, errSignedOut) {
		return r.showSignIn(http.StatusOK, "")
	} else if err != nil {
		return err
	}
	return r.review(http.StatusOK, ref, "")
}

func (r *request) review(status int, ref admin.OwnRef, alert string) error {
	call, err := r.admin.OwnCall(r.Context(), ref)
	if err != nil {
		return err
	}
	return r.showCall(status, call, alert)
}

func (r *request) submit() error {
	if !r.browserCookie().HasFormToken() {
		return errForm
	}
	decision := r.PostFormValue("decision")
	if decision != "confirm" && decision != "decline" {
		return r.leaveForIssuer()
	}
	ref, err := r.signedIn()
	if err != nil {
		return err
	}
	call, err := r.admin.DecideOwn(r.Context(), ref, decision == "confirm", admin.Seen{r.PostFormValue("seen")})
	if errors.Is(err, admin.ErrConflict) || errors.Is(err, admin.ErrVersion) {
		return r.review(http.StatusConflict, ref, "Nothing was changed. This is how the request stands now.")
	} else if err != nil {
		return err
	}
	return r.showCall(http.StatusOK, call, "")
}
