package browser

import (
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// A SignIn sends one browser to an issuer, and learns who came back.
type SignIn struct {
	Flow identity.SignIn
	View *config.View
	// Cookie holds the Pending while the person is at the issuer.
	Cookie Cookie
}

// Pending is a sign-in under way, and what it is for.
type Pending struct {
	Attempt identity.Attempt `json:"attempt"`
	Next    string           `json:"next,omitzero"` // the page to go on to
	Link    string           `json:"link,omitzero"` // the token of the link that connects an account
}

// Begin sets the cookie, and returns the issuer's page. That sends the browser back to callback, a path below the request's Base.
func (s SignIn) Begin(issuer, callback string, pending Pending) (address string, err error) {
	r := s.Cookie.Request
	if address, pending.Attempt, err = s.Flow.Begin(r.Context(), s.View, issuer, r.Base+callback); err != nil {
		return "", err
	}
	return address, s.Cookie.Save(pending)
}

// Finish takes what the callback loaded from the cookie, clears the cookie, and returns who signed in.
// An error that the person can act on, such as an empty Pending, is an *identity.Rejection.
func (s SignIn) Finish(pending Pending) (*identity.Person, error) {
	s.Cookie.Clear()
	r := s.Cookie.Request
	return s.Flow.Finish(r.Context(), s.View, pending.Attempt, r.URL.Query())
}
