package browser

import (
	"errors"
	"net/http"
	"time"

	"mcpgate/internal/secret"
)

// maxCookie leaves room for the name in the 4 KB that browsers store.
const maxCookie = 4000

// ErrTooLarge means that a browser would drop the cookie.
var ErrTooLarge = errors.New("the value is too long for a cookie")

// A Cookie is one cookie of the browser that sent Request.
type Cookie struct {
	Request *Request
	Name    string
	Life    time.Duration
	// Box, Purpose and Bound are for Save and Load, which encrypt. Purpose also tells one site's form tokens from another's.
	Box     *secret.Box
	Purpose string
	Bound   []byte
}

// name adds the prefix that keeps a neighbouring host from planting the cookie.
func (c Cookie) name() string {
	if c.Request.Secure {
		return "__Host-" + c.Name
	}
	return c.Name
}

// Get returns the value that the browser sent, or "".
func (c Cookie) Get() string {
	cookie, err := c.Request.Cookie(c.name())
	if err != nil {
		return ""
	}
	return cookie.Value
}

// Set gives the browser a value as it is.
func (c Cookie) Set(value string) {
	http.SetCookie(c.Request.Writer, &http.Cookie{
		Name: c.name(), Value: value, Path: "/", MaxAge: int(c.Life.Seconds()), Secure: c.Request.Secure, HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // Strict would withhold it from an issuer's callback, and from a link in a message.
	})
}

// Clear deletes the cookie.
func (c Cookie) Clear() {
	c.Life = -time.Second
	c.Set("")
}

// Save gives the browser a value as encrypted JSON.
func (c Cookie) Save(value any) error {
	encrypted, err := c.Box.EncryptJSON(c.Request.Context(), c.Purpose, value, c.Bound)
	if err != nil {
		return err
	}
	if len(encrypted) > maxCookie {
		return ErrTooLarge
	}
	c.Set(encrypted)
	return nil
}

// Load fails with secret.ErrDecrypt if the cookie is absent, or is not one that Save made.
func (c Cookie) Load(into any) error {
	return c.Box.DecryptJSON(c.Request.Context(), c.Purpose, c.Get(), c.Bound, into)
}
