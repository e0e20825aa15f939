package console

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/browser"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

const sessionLife = 12 * time.Hour

// A session lives in an encrypted cookie. It has a credential or a person.
type session struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
	// Credential is checked at each request, so the session ends when it does.
	Credential string `json:"credential,omitzero"`
	// Person signed in at an issuer. Their role is looked up at each request.
	Person *identity.Operator `json:"person,omitzero"`
}

func (s session) endedKey() store.Key { return store.Key{Partition: "console#ended", Sort: s.ID} }

// signedIn sends a browser that has no session to sign in, and from there back.
func signedIn(next handler) handler {
	return func(r *request) error {
		err := r.authenticate()
		if err == nil {
			return next(r)
		}
		failure := r.explain(err)
		if failure.Code != admin.ErrUnauthenticated {
			return failure
		}
		query := url.Values{}
		if r.Method == http.MethodGet && r.here() != "" {
			query.Set("next", r.here())
		}
		if r.sessionCookie().Get() != "" {
			r.sessionCookie().Clear()
			query.Set("ended", "1")
		}
		return r.goTo(strings.TrimSuffix("sign-in?"+query.Encode(), "?"))
	}
}

func (r *request) authenticate() (err error) {
	ended := admin.Errorf(admin.ErrUnauthenticated, "the session has ended")
	if err := r.sessionCookie().Load(&r.session); errors.Is(err, secret.ErrDecrypt) {
		return ended
	} else if err != nil {
		return err
	}
	if !r.admin.Now().Before(r.session.Expires) {
		return ended
	}
	if _, err := r.state.Get(r.ctx, r.session.endedKey()); err == nil {
		return ended
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if r.session.Person != nil {
		r.operator, err = r.session.Person.Current(r.config.View)
	} else {
		r.operator, err = r.admin.Authenticate(r.ctx, r.session.Credential)
	}
	return err
}

func (r *request) startSession(s session, next string) error {
	s.ID, s.Expires = rand.Text(), r.admin.Now().Add(sessionLife)
	if err := r.sessionCookie().Save(s); err != nil {
		return err
	}
	return r.goTo(withinConsole(next))
}

// signOut also ends any copy of the cookie.
func signOut(r *request) error {
	if _, err := store.Save(r.ctx, r.state, r.session.endedKey(), true, r.session.Expires, store.Always); err != nil {
		return err
	}
	r.sessionCookie().Clear()
	return r.goTo("sign-in")
}

// withinConsole returns an address from the root, or the root itself if it could lead elsewhere.
func withinConsole(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "" || strings.HasPrefix(address, "/") || strings.Contains(u.Path, "..") || strings.Contains(u.Path, `\`) {
		return ""
	}
	return u.String()
}

func (r *request) sessionCookie() browser.Cookie { return r.cookie("session", sessionLife) }

// cookie puts a digest of the base URL in the name. Cookies ignore ports, and one host may run several gateways.
func (r *request) cookie(kind string, life time.Duration) browser.Cookie {
	sum := sha256.Sum256([]byte(r.Base))
	return browser.Cookie{Request: r.Request, Name: fmt.Sprintf("mcpgate-%s-%x", kind, sum[:3]), Life: life, Box: r.box, Purpose: "console " + kind}
}
