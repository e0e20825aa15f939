package browser

import "slices"

// Began reports whether the request is the callback of a sign-in in the cookie. It changes nothing, so sites that share a redirect URI can each ask.
func (s SignIn) Began() bool {
	all, _ := s.load()
	state := s.Cookie.Request.URL.Query().Get("state")
	return slices.ContainsFunc(all, func(p Pending) bool { return p.Attempt.State == state })
}
