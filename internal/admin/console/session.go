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
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

const (
	sessionCookie = "session"
	attemptCookie = "sign-in"
	noticeCookie  = "notice"

	sessionLife = 12 * time.Hour
	maxCookie   = 4000
)

// A session lives in a sealed cookie. It has a credential or a person.
type session struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
	// Credential is checked at each request, so the session ends when it does.
	Credential string `json:"credential,omitzero"`
	// Person signed in at an issuer. Their role is looked up at each request.
	Person *identity.Operator `json:"person,omitzero"`
}

func (s session) endedKey() store.Key { return store.Key{Partition: "console#ended", Sort: s.ID} }

// signedIn sends a visitor who has no session to sign in, and from there back.
func signedIn(next step) step {
	return func(v *visit) error {
		err := v.authenticate()
		if err == nil {
			return next(v)
		}
		failure := v.explain(err)
		if failure.Code != admin.ErrUnauthenticated {
			return failure
		}
		query := url.Values{}
		if v.r.Method == http.MethodGet && v.here() != "" {
			query.Set("next", v.here())
		}
		if _, err := v.r.Cookie(v.cookieName(sessionCookie)); err == nil {
			v.clearCookie(sessionCookie)
			query.Set("ended", "1")
		}
		return v.goTo(strings.TrimSuffix("sign-in?"+query.Encode(), "?"))
	}
}

func (v *visit) authenticate() (err error) {
	ended := admin.Errorf(admin.ErrUnauthenticated, "the session has ended")
	if err := v.readCookie(sessionCookie, &v.session); errors.Is(err, secret.ErrDecrypt) {
		return ended
	} else if err != nil {
		return err
	}
	if !v.admin.Now().Before(v.session.Expires) {
		return ended
	}
	if _, err := v.state.Get(v.ctx, v.session.endedKey()); err == nil {
		return ended
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if v.session.Person != nil {
		v.operator, err = v.session.Person.Current(v.config.View)
	} else {
		v.operator, err = v.admin.Authenticate(v.ctx, v.session.Credential)
	}
	return err
}

func (v *visit) startSession(s session, next string) error {
	s.ID, s.Expires = rand.Text(), v.admin.Now().Add(sessionLife)
	if err := v.setCookie(sessionCookie, s, sessionLife); err != nil {
		return err
	}
	return v.goTo(withinConsole(next))
}

// signOut also ends any copy of the cookie.
func signOut(v *visit) error {
	if _, err := store.Save(v.ctx, v.state, v.session.endedKey(), true, v.session.Expires, store.Always); err != nil {
		return err
	}
	v.clearCookie(sessionCookie)
	return v.goTo("sign-in")
}

// withinConsole returns an address from the root, or the root itself if it could lead elsewhere.
func withinConsole(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "" || strings.HasPrefix(address, "/") || strings.Contains(u.Path, "..") || strings.Contains(u.Path, `\`) {
		return ""
	}
	return u.String()
}

func (v *visit) secure() bool { return strings.HasPrefix(v.base, "https://") || v.r.TLS != nil }

// cookieName tells apart the gateways of one host, since cookies ignore ports.
// The prefix keeps a neighbouring host from planting the cookie.
func (v *visit) cookieName(kind string) string {
	sum := sha256.Sum256([]byte(v.base))
	name := fmt.Sprintf("mcpgate-%s-%x", kind, sum[:3])
	if v.secure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) setCookie(kind string, value any, life time.Duration) error {
	sealed, err := v.box.Encrypt(v.ctx, "console "+kind, wire.MustMarshal(value), nil)
	if err != nil {
		return err
	}
	if len(sealed) > maxCookie {
		return admin.Errorf(admin.ErrTooLarge, "that is too long for a browser's cookie; sign in with an operator's key")
	}
	v.writeCookie(kind, sealed, int(life.Seconds()))
	return nil
}

// readCookie fails with secret.ErrDecrypt if the cookie is absent, or not one that setCookie made.
func (v *visit) readCookie(kind string, value any) error {
	cookie, err := v.r.Cookie(v.cookieName(kind))
	if err != nil {
		return secret.ErrDecrypt
	}
	plain, err := v.box.Decrypt(v.ctx, "console "+kind, cookie.Value, nil)
	if err != nil {
		return err
	}
	return wire.Unmarshal(plain, value)
}

func (v *visit) clearCookie(kind string) { v.writeCookie(kind, "", -1) }

func (v *visit) writeCookie(kind, value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(kind), Value: value, Path: "/", MaxAge: seconds, Secure: v.secure(), HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // Strict would withhold it from an approval's link, and from the issuer's callback.
	})
}
