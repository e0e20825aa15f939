package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/browser"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

const maxForm = 1 << 20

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
}

func (c *console) prepare(in *browser.Request) (r *request, err error) {
	r = &request{console: c, Request: in, ctx: in.Context()}
	if r.config, err = c.admin.Config.Load(r.ctx, c.live.Load()); err != nil {
		return r, err
	}
	c.live.Store(r.config)
	r.Base, err = c.admin.Addresses.AdminURL(r.ctx, r.config.View)
	r.Secure = strings.HasPrefix(r.Base, "https://") || r.TLS != nil
	return r, err
}

// withForm parses the query and the form first.
func withForm(next handler) handler {
	return func(r *request) error {
		err := r.ParseForm()
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return admin.Errorf(admin.ErrTooLarge, "the form is larger than %d bytes", maxForm)
		} else if err != nil {
			return admin.Errorf(admin.ErrInvalid, "the form or the address is not well encoded")
		}
		return next(r)
	}
}

// orBackTo shows the page that a form came from if do fails, with the reason and with what was typed.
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
	return cmp.Or(strings.Repeat("../", strings.Count(strings.TrimPrefix(r.URL.EscapedPath(), Path), "/")), "./")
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

func (r *request) field(name string) string { return strings.TrimSpace(r.Form.Get(name)) }

func (r *request) checked(name string) bool { return r.Form.Has(name) }

// edit ties a change to the version that its form was made against. A form with no version is refused.
func (r *request) edit() admin.EditOptions {
	version, err := strconv.Atoi(r.field("version"))
	if err != nil {
		version = -1
	}
	return admin.EditOptions{IfVersion: &version}
}

func (r *request) editRef() admin.EditRef { return admin.EditRef{ID: r.id(), EditOptions: r.edit()} }

// A notice tells the next page what a form did.
type notice struct {
	Text     string   `json:"text"`
	Warnings []string `json:"warnings,omitempty"`
	Link     string   `json:"link,omitzero"`
}

const (
	noticeLife = time.Minute
	// maxNotice keeps the encrypted cookie within the 4 KB that browsers store.
	maxNotice = 2500
)

func (r *request) noticeCookie() browser.Cookie { return r.cookie("notice", noticeLife) }

// done answers a form that succeeded with a redirect, so that a reload does not send it again.
func (r *request) done(address string, n notice) error {
	for len(n.Warnings) > 0 && len(wire.MustMarshal(n)) > maxNotice {
		n.Warnings = n.Warnings[:len(n.Warnings)-1]
	}
	if err := r.noticeCookie().Save(n); err != nil {
		r.logger().WarnContext(r.ctx, "console notice lost", "error", err.Error()) // The change itself was made.
	}
	return r.goTo(address)
}

// edited calls done after an edit of the configuration.
func (r *request) edited(address, text string, edit admin.Edit, err error) error {
	if err != nil {
		return err
	}
	if !edit.Changed {
		text = "That was already so. Nothing changed."
	}
	return r.done(address, notice{Text: text, Warnings: edit.Warnings})
}

func (r *request) takeNotice() *notice {
	var n notice
	if r.noticeCookie().Load(&n) != nil {
		return nil
	}
	r.noticeCookie().Clear()
	return &n
}
