package console

import (
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/wire"
)

// A notice tells the next page what a form did.
type notice struct {
	Text     string   `json:"text"`
	Warnings []string `json:"warnings,omitempty"`
	Access   []string `json:"access,omitempty"` // who gained and who lost what
	Link     string   `json:"link,omitzero"`
	Repeated bool     `json:"repeated,omitzero"` // the form had been sent before
	Undone   bool     `json:"undone,omitzero"`   // the form did nothing
}

const (
	noticeLife = time.Minute
	// maxNotice keeps the encrypted cookie within the 4 KB that browsers store.
	maxNotice = 2500
)

// noticeCookie is bound to the session, so the next person to sign in cannot be shown it.
func (r *request) noticeCookie() browser.Cookie {
	cookie := r.cookie("notice", noticeLife)
	cookie.Bound = []byte(r.session.ID)
	return cookie
}

// done ends a form that succeeded. The browser goes on to address, which shows the notice.
func (r *request) done(address string, n notice) error {
	r.outcome = &outcome{Address: address, Notice: n, Time: r.admin.Now()}
	return nil
}

// edited calls done after an edit of the configuration.
func (r *request) edited(address, text string, edit admin.Edit, err error) error {
	if err != nil {
		return err
	}
	if !edit.Changed {
		text = "That was already so. Nothing changed."
	}
	return r.done(address, noticeOf(text, edit))
}

func noticeOf(text string, edit admin.Edit) notice {
	const namesInALine = 4
	n := notice{Text: text, Warnings: edit.Warnings}
	for _, change := range edit.Access {
		n.Access = append(n.Access, change.Sentence(namesInALine))
	}
	if edit.AccessPartial {
		n.Warnings = append(n.Warnings, admin.AccessPartialWarning)
	}
	return n
}

// deliver answers a form with a redirect, so that a reload does not send it again. A new key
// is shown at once instead, so that its secret is in no cookie and no address.
func (r *request) deliver(o outcome) error {
	n := o.Notice
	if o.Key != nil {
		r.notice = &n
		return r.show("key", "New key", o.Key)
	}
	for all := n.Access; len(n.Access) > 1 && len(wire.MustMarshal(n)) > maxNotice; {
		kept := len(n.Access) - 2
		n.Access = append(slices.Clone(all[:kept]), fmt.Sprintf("and %d more changes of access", len(all)-kept))
	}
	for len(n.Warnings) > 0 && len(wire.MustMarshal(n)) > maxNotice {
		n.Warnings = n.Warnings[:len(n.Warnings)-1]
	}
	if err := r.noticeCookie().Save(n); err != nil {
		r.logger().WarnContext(r.ctx, "console notice lost", "error", err.Error()) // The change itself was made.
	}
	return r.goTo(o.Address)
}

func (r *request) takeNotice() *notice {
	var n notice
	if r.notice != nil || r.noticeCookie().Load(&n) != nil {
		return r.notice
	}
	r.noticeCookie().Clear()
	return &n
}
