// Package browser holds what the gateway's pages for people share: security
// headers, protection from other sites' forms, cookies and signing in at an issuer.
package browser

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"
	"strings"
)

// A Site is an http.Handler for a set of pages. T is what its handlers know of one request.
type Site[T any] struct {
	// Policy holds the site's own Content-Security-Policy directives, base-uri among them.
	// It must have no comma, since some front doors split headers there.
	Policy  string
	MaxBody int64
	// KeepOpener leaves out Cross-Origin-Opener-Policy, which would cut a popup off from the window that opened it.
	KeepOpener bool
	// TrustBase also takes forms whose Origin is that of Request.Base, for a proxy that rewrites Host.
	TrustBase bool

	// Prepare runs before each handler, and sets the request's Base and Secure. It returns a T even with an error.
	Prepare func(*Request) (T, error)
	// Fail answers with the error of Prepare or of a handler, or with a CrossOriginError.
	Fail func(T, error)

	// Mux also takes plain handlers, for what needs neither cookies nor a page. They get only the headers.
	Mux http.ServeMux
}

// A CrossOriginError refuses a form that another site sent.
type CrossOriginError struct{ error }

// Handle adds a route. A handler that returns an error must have written nothing.
func (s *Site[T]) Handle(pattern string, handler func(T) error) {
	s.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, s.MaxBody)
		request := &Request{Request: r, Writer: w}
		state, err := s.Prepare(request)
		if err == nil {
			err = s.checkOrigin(request)
		}
		if err == nil {
			err = handler(state)
		}
		if err != nil {
			s.Fail(state, err)
		}
	})
}

func (s *Site[T]) checkOrigin(r *Request) error {
	protection := http.NewCrossOriginProtection()
	if u, err := url.Parse(r.Base); err == nil && s.TrustBase {
		_ = protection.AddTrustedOrigin(u.Scheme + "://" + u.Host) // With no base URL this fails, and Host decides alone.
	}
	if err := protection.Check(r.Request); err != nil {
		return CrossOriginError{err}
	}
	return nil
}

func (s *Site[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; form-action 'self'; frame-ancestors 'none'; "+s.Policy)
	header.Set("Cache-Control", "no-store")
	if !s.KeepOpener {
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
	}
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin would be null.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")
	s.Mux.ServeHTTP(w, r)
}

// A Request is one request for a page, and the means to answer it.
type Request struct {
	*http.Request
	Writer http.ResponseWriter
	Base   string // the URL that the pages' paths follow, without a final slash
	Secure bool   // whether cookies are for https only
}

// SetBase sets Base, and Secure to match.
func (r *Request) SetBase(base string) { r.Base, r.Secure = base, strings.HasPrefix(base, "https://") }

// Render answers with a page. If the template fails, nothing is written.
func (r *Request) Render(status int, page *template.Template, data any) error {
	var body bytes.Buffer
	if err := page.Execute(&body, data); err != nil {
		return err
	}
	r.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.Writer.WriteHeader(status)
	_, _ = body.WriteTo(r.Writer)
	return nil
}

// Leave answers a form with a page that goes on to another site. A redirect would
// not do: browsers hold it, and every redirect after it, to the form-action policy.
func (r *Request) Leave(address string, page *template.Template, data any) error {
	r.Writer.Header().Set("Refresh", "0; url="+address)
	return r.Render(http.StatusOK, page, data)
}

// Redirect answers 303. Unlike http.Redirect it keeps a relative address relative, since a proxy may have taken a prefix off the path.
func Redirect(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(http.StatusSeeOther)
	_, _ = w.Write([]byte("See other.\n")) // A streamed reply with no body can hang.
}

// Host returns the part of a URL by which a page names another site.
func Host(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return u.Host
	}
	return address
}
