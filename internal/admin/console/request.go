package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
)

// A request is one request to the console, and what its handlers know.
type request struct {
	*console
	*browser.Request
	ctx context.Context
	// config is read before anything that a page shows, so a form never claims a later version than its reader saw.
	config *config.Live

	session  session
	operator identity.Operator // zero until signedIn
	// failure is why the form that led to this page was refused.
	failure *admin.Error
	refusal *refusal
	upload  upload
	outcome *outcome // of this request's form, once it has succeeded
	notice  *notice  // for a page that answers a form itself
}

func (c *console) prepare(in *browser.Request) (r *request, err error) {
	r = &request{console: c, Request: in, ctx: in.Context()}
	if r.refusal, _ = r.ctx.Value(refusalKey{}).(*refusal); r.refusal != nil {
		r.failure = r.refusal.failure
	}
	if r.config, err = c.admin.Config.Load(r.ctx, c.live.Load()); err != nil {
		return r, err
	}
	c.live.Store(r.config)
	r.Base, err = c.admin.Addresses.AdminURL(r.ctx, r.config.View)
	r.Secure = strings.HasPrefix(r.Base, "https://") || r.TLS != nil
	return r, err
}

// orBackTo shows the page from, with the reason, if do fails.
func orBackTo(from, do handler) handler {
	return func(r *request) error {
		err := do(r)
		if err == nil {
			return nil
		}
		if r.failure = r.explain(err); from(r) != nil {
			return r.failure
		}
		return nil
	}
}

// explain returns what the operator is told. Other causes can name private hosts, so they go to the log.
func (r *request) explain(err error) *admin.Error {
	if failure, ok := errors.AsType[*admin.Error](err); ok {
		return failure
	}
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		return &admin.Error{Code: admin.ErrUnauthenticated, Message: rejection.Reason}
	}
	if _, ok := errors.AsType[browser.CrossOriginError](err); ok {
		return admin.Errorf(admin.ErrForbidden, "this form was sent from another site, so nothing was changed")
	}
	if errors.Is(err, browser.ErrTooLarge) {
		return admin.Errorf(admin.ErrTooLarge, "that is too long for a browser's cookie; sign in with an operator's key")
	}
	r.logger().ErrorContext(r.ctx, "console request failed", "route", r.Pattern, "error", err.Error())
	return admin.Errorf(admin.ErrUnavailable, "the gateway could not answer; try again, and see its log if this lasts")
}

func (c *console) logger() *slog.Logger { return cmp.Or(c.admin.Logger, slog.Default()) }

// root is the console's address, relative to this request's. Links start
// from it, so they work under whatever prefix the browser sees.
func (r *request) root() string {
	shownAt := r.URL.EscapedPath()
	if r.refusal != nil {
		shownAt = r.refusal.path
	}
	return cmp.Or(strings.Repeat("../", strings.Count(strings.TrimPrefix(shownAt, Path), "/")), "./")
}

// here is this request's address, relative to the console's.
func (r *request) here() string { return strings.TrimPrefix(r.URL.RequestURI(), Path) }

// hereWith is here with one parameter replaced.
func (r *request) hereWith(name, value string) string {
	query := r.URL.Query()
	query.Set(name, value)
	return "./" + strings.TrimPrefix(r.URL.EscapedPath(), Path) + "?" + query.Encode()
}

func (r *request) goTo(address string) error {
	browser.Redirect(r.Writer, r.root()+address)
	return nil
}

func (r *request) id() string { return r.PathValue("id") }

func (r *request) ref() admin.Ref { return admin.Ref{ID: r.id()} }
