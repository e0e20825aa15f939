package connect

import (
	"time"

	"mcpgate/internal/identity/browser"
)

// browserCookie holds a random value that ties a form, a sign-in and a callback to one browser.
func (r *request) browserCookie() browser.Cookie {
	return browser.Cookie{Request: r.Request, Name: "mcpgate-connect", Life: time.Hour, Purpose: "connect form"}
}

func (r *request) browserID() string { return r.browserCookie().Get() }
