package connect

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"strings"
	"time"
)

const (
	// browserCookie is a random value that ties a form, a sign-in and a callback to one browser.
	browserCookie = "mcpgate-connect"
	signInCookie  = "mcpgate-connect-signin"
	cookieLife    = time.Hour
)

func (v *visit) secure() bool { return strings.HasPrefix(v.base, "https://") }

// cookieName adds the prefix that keeps a neighbouring host from planting the cookie.
func (v *visit) cookieName(name string) string {
	if v.secure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		Secure: v.secure(), HttpOnly: true, SameSite: http.SameSiteLaxMode, // Strict would withhold it from the callbacks.
	})
}

func (v *visit) browser() string { return v.cookie(browserCookie) }

// issueFormToken returns the value that shows a form to have come from these pages, in this browser.
func (v *visit) issueFormToken() string {
	browser := v.browser()
	if browser == "" {
		browser = rand.Text()
	}
	v.setCookie(browserCookie, browser, cookieLife)
	return formToken(browser)
}

func (v *visit) formIsOurs() bool {
	return v.browser() != "" && subtle.ConstantTimeCompare([]byte(v.r.PostFormValue("form")), []byte(formToken(v.browser()))) == 1
}

func formToken(browser string) string {
	sum := sha256.Sum256([]byte("connect form " + browser))
	return hex.EncodeToString(sum[:16])
}
