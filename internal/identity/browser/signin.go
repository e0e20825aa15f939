package browser

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
)

// A SignIn sends one browser to an issuer, and learns who came back.
type SignIn struct {
	Flow identity.SignIn
	View *config.View
	// Cookie holds each tab's Pending while the person is at the issuer.
	Cookie Cookie
}

// Pending is a sign-in under way, and what it is for.
type Pending struct {
	Attempt identity.Attempt `json:"attempt"`
	Next    string           `json:"next,omitzero"`   // the page to go on to
	Unsent  bool             `json:"unsent,omitzero"` // a form of that page came with no session
	Link    string           `json:"link,omitzero"`   // the token of the link that connects an account
	// Purpose is whatever else the site must know when the browser is back.
	Purpose jsontext.Value `json:"purpose,omitzero"`
}

type pendingCookie struct {
	Pending           // the latest
	Earlier []Pending `json:"earlier,omitempty"`
}

// load returns the sign-ins under way, the latest first.
func (s SignIn) load() ([]Pending, error) {
	var c pendingCookie
	if err := s.Cookie.Load(&c); errors.Is(err, secret.ErrDecrypt) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return slices.Insert(c.Earlier, 0, c.Pending), nil
}

// save keeps as many as fit.
func (s SignIn) save(all []Pending) error {
	if len(all) == 0 {
		s.Cookie.Clear()
		return nil
	}
	err := s.Cookie.Save(pendingCookie{all[0], all[1:]})
	if errors.Is(err, ErrTooLarge) && len(all) > 1 {
		return s.save(all[:len(all)-1])
	}
	return err
}

// Begin sets the cookie, and returns the issuer's page. That sends the browser back to callback, a path below the request's Base.
func (s SignIn) Begin(issuer, callback string, pending Pending) (address string, err error) {
	r := s.Cookie.Request
	earlier, err := s.load()
	if err != nil {
		return "", err
	}
	if address, pending.Attempt, err = s.Flow.Begin(r.Context(), s.View, issuer, r.Base+callback); err != nil {
		return "", err
	}
	return address, s.save(slices.Insert(earlier, 0, pending))
}

// Take removes from the cookie, and returns, the sign-in that the callback answers. If this browser did
// not begin that one, it is the latest, or the zero Pending. Finish refuses both.
func (s SignIn) Take() (Pending, error) {
	all, err := s.load()
	if len(all) == 0 {
		return Pending{}, err
	}
	state := s.Cookie.Request.URL.Query().Get("state")
	at := slices.IndexFunc(all, func(p Pending) bool { return p.Attempt.State == state })
	if at < 0 {
		return all[0], nil
	}
	pending := all[at]
	return pending, s.save(slices.Delete(all, at, at+1))
}

// Finish returns who signed in. An error that the person can act on is an *identity.Rejection.
func (s SignIn) Finish(pending Pending) (*identity.Person, error) {
	r := s.Cookie.Request
	return s.Flow.Finish(r.Context(), s.View, pending.Attempt, r.URL.Query())
}
