package connect

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"time"

	"mcpgate/internal/admin/browser"
)

// browserCookie holds a random value that ties a form, a sign-in and a callback to one browser.
func (r *request) browserCookie() browser.Cookie {
	return browser.Cookie{Request: r.Request, Name: "mcpgate-connect", Life: time.Hour}
}

func (r *request) browserID() string { return r.browserCookie().Get() }

// issueFormToken returns the value that shows a form to have come from these pages, in this browser.
func (r *request) issueFormToken() string {
	id := cmp.Or(r.browserID(), rand.Text())
	r.browserCookie().Set(id)
	return formToken(id)
}

func (r *request) hasFormToken() bool {
	return r.browserID() != "" && subtle.ConstantTimeCompare([]byte(r.PostFormValue("form")), []byte(formToken(r.browserID()))) == 1
}

func formToken(browserID string) string {
	sum := sha256.Sum256([]byte("connect form " + browserID))
	return hex.EncodeToString(sum[:16])
}
