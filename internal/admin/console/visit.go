package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

const maxForm = 1 << 20

// A visit is one request, and what every step needs to know.
type visit struct {
	*console
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// config is read before anything that a page shows, so a form never claims a later version than its reader saw.
	config *config.Live
	base   string // the admin API's URL

	session  session
	operator identity.Operator // zero until signedIn
	// failure is why the form that led to this page was refused.
	failure *admin.Error
}

func (c *console) serve(s step) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, ctx: r.Context(), w: w, r: r}
		err := v.begin()
		if err == nil {
			err = s(v)
		}
		if err != nil {
			v.showFailure(v.explain(err))
		}
	})
}

func (v *visit) begin() (err error) {
	if v.config, err = v.admin.Config.Load(v.ctx, v.live.Load()); err != nil {
		return err
	}
	v.live.Store(v.config)
	if v.base, err = v.admin.Addresses.AdminURL(v.ctx, v.config.View); err != nil {
		return err
	}

	protection := http.NewCrossOriginProtection()
	if u, err := url.Parse(v.base); err == nil {
		// A proxy may rewrite Host. With no base URL this fails, and Host decides alone.
		_ = protection.AddTrustedOrigin(u.Scheme + "://" + u.Host)
	}
	if protection.Check(v.r) != nil {
		return admin.Errorf(admin.ErrForbidden, "this form was sent from another site, so nothing was changed")
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	if err := v.r.ParseForm(); err != nil {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return admin.Errorf(admin.ErrTooLarge, "the form is larger than %d bytes", maxForm)
		}
		return admin.Errorf(admin.ErrInvalid, "the form or the address is not well encoded")
	}
	return nil
}

// orBackTo shows the page that a form came from if do fails, with the reason and with what was typed.
func orBackTo(from, do step) step {
	return func(v *visit) error {
		err := do(v)
		if err == nil {
			return nil
		}
		if v.failure = v.explain(err); from(v) != nil {
			return v.failure
		}
		return nil
	}
}

// explain returns what the visitor is told. Other causes can name private hosts, so they go to the log.
func (v *visit) explain(err error) *admin.Error {
	if failure, ok := errors.AsType[*admin.Error](err); ok {
		return failure
	}
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		return &admin.Error{Code: admin.ErrUnauthenticated, Message: rejection.Reason}
	}
	v.logger().ErrorContext(v.ctx, "console request failed", "route", v.r.Pattern, "error", err.Error())
	return admin.Errorf(admin.ErrUnavailable, "the gateway could not answer; try again, and see its log if this lasts")
}

func (c *console) logger() *slog.Logger { return cmp.Or(c.admin.Logger, slog.Default()) }

// root is the way from this request's address to the console's. Links are
// relative to it, so they hold under whatever prefix the browser sees.
func (v *visit) root() string {
	return cmp.Or(strings.Repeat("../", strings.Count(strings.TrimPrefix(v.r.URL.EscapedPath(), Path), "/")), "./")
}

// here is this request's address, from the root.
func (v *visit) here() string { return strings.TrimPrefix(v.r.URL.RequestURI(), Path) }

// hereWith is here with one parameter replaced.
func (v *visit) hereWith(name, value string) string {
	query := v.r.URL.Query()
	query.Set(name, value)
	return "./" + strings.TrimPrefix(v.r.URL.EscapedPath(), Path) + "?" + query.Encode()
}

func (v *visit) goTo(address string) error {
	seeOther(v.w, v.root()+address)
	return nil
}

func (v *visit) id() string { return v.r.PathValue("id") }

func (v *visit) ref() admin.Ref { return admin.Ref{ID: v.id()} }

func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

func (v *visit) checked(name string) bool { return v.r.Form.Has(name) }

// edit ties a change to the version that its form was made against. A form without one matches none.
func (v *visit) edit() admin.EditOptions {
	version, err := strconv.Atoi(v.field("version"))
	if err != nil {
		version = -1
	}
	return admin.EditOptions{IfVersion: &version}
}

func (v *visit) editRef() admin.EditRef { return admin.EditRef{ID: v.id(), EditOptions: v.edit()} }

// A notice tells the next page what a form did.
type notice struct {
	Text     string   `json:"text"`
	Warnings []string `json:"warnings,omitempty"`
	Link     string   `json:"link,omitzero"`
}

const (
	noticeLife = time.Minute
	// maxNotice keeps the sealed cookie within the 4 KB that browsers store.
	maxNotice = 2500
)

// done ends a form that succeeded, on a page that can be reloaded.
func (v *visit) done(address string, n notice) error {
	for len(n.Warnings) > 0 && len(wire.MustMarshal(n)) > maxNotice {
		n.Warnings = n.Warnings[:len(n.Warnings)-1]
	}
	if err := v.setCookie(noticeCookie, n, noticeLife); err != nil {
		v.logger().WarnContext(v.ctx, "console notice lost", "error", err.Error()) // The change itself was made.
	}
	return v.goTo(address)
}

// edited is done for an edit of the configuration.
func (v *visit) edited(address, text string, edit admin.Edit, err error) error {
	if err != nil {
		return err
	}
	if !edit.Changed {
		text = "That was already so. Nothing changed."
	}
	return v.done(address, notice{Text: text, Warnings: edit.Warnings})
}

func (v *visit) takeNotice() *notice {
	var n notice
	if v.readCookie(noticeCookie, &n) != nil {
		return nil
	}
	v.clearCookie(noticeCookie)
	return &n
}
