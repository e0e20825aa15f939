package upstream

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	cookiePurpose  = "upstream-cookies"
	maxCookieBytes = 8 << 10
)

// cookies are by name. They go only to the server's origin, so a domain and a path add nothing.
// A value is never changed once it is shared.
type cookies map[string]string

// A cookieJar holds those of one session, or of one operation that has none. A balancer's cookie
// keeps a session on the node that knows it.
type cookieJar struct {
	mu      sync.Mutex
	cookies cookies
}

func (j *cookieJar) get() cookies {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.cookies
}

func (j *cookieJar) set(all cookies) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cookies = all
}

// addTo leaves a cookie that the server's entry sets as it is.
func (j *cookieJar) addTo(request *http.Request) {
	for name, value := range j.get() {
		// Request.Cookie would miss one whose value net/http finds malformed.
		if !strings.Contains(";"+strings.ReplaceAll(request.Header.Get("Cookie"), " ", ""), ";"+name+"=") {
			request.AddCookie(&http.Cookie{Name: name, Value: value})
		}
	}
}

func (j *cookieJar) takeFrom(response *http.Response, now time.Time) {
	if response.Header["Set-Cookie"] == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	next := cookies{}
	maps.Copy(next, j.cookies)
	for _, cookie := range response.Cookies() {
		delete(next, cookie.Name)
		expired := cookie.MaxAge < 0 || cookie.MaxAge == 0 && !cookie.Expires.IsZero() && cookie.Expires.Before(now)
		if !expired && next.size()+len(cookie.Name)+len(cookie.Value) <= maxCookieBytes {
			next[cookie.Name] = cookie.Value
		}
	}
	j.cookies = next
}

func (c cookies) size() (n int) {
	for name, value := range c {
		n += len(name) + len(value)
	}
	return n
}

func (c cookies) sameNames(other cookies) bool {
	return slices.Equal(slices.Sorted(maps.Keys(c)), slices.Sorted(maps.Keys(other)))
}

// encryptCookies prepares s to be stored. A cookie may be a credential.
func (c *Client) encryptCookies(ctx context.Context, s *session) (err error) {
	if s.Cookies = ""; len(s.cookies) > 0 && c.Box != nil {
		s.Cookies, err = c.Box.EncryptJSON(ctx, cookiePurpose, s.cookies, []byte(s.ID))
	}
	return err
}

func (c *Client) decryptCookies(ctx context.Context, s *session) error {
	if s.Cookies == "" {
		return nil
	}
	return c.Box.DecryptJSON(ctx, cookiePurpose, s.Cookies, []byte(s.ID), &s.cookies)
}
