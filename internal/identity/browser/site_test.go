package browser_test

import (
	"context"
	"errors"
	"html/template"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcpgate/internal/identity/browser"
	"mcpgate/internal/secret"
)

// post sends a form through a proxy that rewrites Host, and returns the answer and what the site's Fail was given.
func post(site *browser.Site[*browser.Request], origin, form string, handler func(*browser.Request) error) (_ *httptest.ResponseRecorder, failure error) {
	site.MaxBody = 8
	site.Prepare = func(r *browser.Request) (*browser.Request, error) {
		r.Base = "https://gate.example/team"
		return r, nil
	}
	site.Fail = func(_ *browser.Request, err error) { failure = err }
	site.Handle("POST /", handler)
	request, recorder := httptest.NewRequest(http.MethodPost, "http://inner.example/", strings.NewReader(form)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Origin", origin)
	site.ServeHTTP(recorder, request)
	return recorder, failure
}

type site = browser.Site[*browser.Request]

func TestWhoseFormsAreTaken(t *testing.T) {
	for _, c := range []struct {
		origin           string
		trustBase, taken bool
	}{
		{"https://inner.example", false, true},
		{"https://gate.example", false, false},
		{"https://gate.example", true, true},
		{"https://elsewhere.example", true, false},
	} {
		ran := false
		_, err := post(&site{TrustBase: c.trustBase}, c.origin, "", func(*browser.Request) error { ran = true; return nil })
		if _, refused := errors.AsType[browser.CrossOriginError](err); ran != c.taken || refused == c.taken {
			t.Errorf("%+v: ran %v, with %v", c, ran, err)
		}
	}
}

func TestAFormIsBounded(t *testing.T) {
	_, err := post(&site{}, "", "a=123456789", func(r *browser.Request) error { return r.ParseForm() })
	if _, ok := errors.AsType[*http.MaxBytesError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestOnlyASiteThatAsksKeepsItsOpener(t *testing.T) {
	for keep, want := range map[bool]string{false: "same-origin", true: ""} {
		answer, _ := post(&site{KeepOpener: keep}, "", "", func(*browser.Request) error { return nil })
		if got := answer.Header().Get("Cross-Origin-Opener-Policy"); got != want {
			t.Errorf("KeepOpener %v: got %q", keep, got)
		}
	}
}

func TestATemplateThatFailsWritesNothing(t *testing.T) {
	page := template.Must(template.New("").Parse("begun {{.Missing}}"))
	answer, err := post(&site{}, "", "", func(r *browser.Request) error { return r.Render(http.StatusOK, page, 1) })
	if err == nil || answer.Body.Len() > 0 {
		t.Errorf("got %q, %v", answer.Body, err)
	}
}

func TestACookieThatABrowserWouldDropIsNotSet(t *testing.T) {
	box := secret.NewBox(func(context.Context) ([]byte, error) { return []byte("the key of the gateway"), nil })
	answer, err := post(&site{}, "", "", func(r *browser.Request) error {
		return browser.Cookie{Request: r, Name: "a", Box: box}.Save(strings.Repeat("x", 3000))
	})
	if !errors.Is(err, browser.ErrTooLarge) || answer.Header().Get("Set-Cookie") != "" {
		t.Errorf("got %v, %v", answer.Header(), err)
	}
}
