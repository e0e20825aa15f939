// Package connecttest walks through the pages under /connect/ as a person with a browser would.
package connecttest

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

var formAction = regexp.MustCompile(`<form method="post" action="([^"]*)"`)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)

// A Browser keeps cookies, and follows redirects and refreshes.
type Browser struct {
	Client *http.Client
	// StopAt, if set, names the addresses that the browser is sent to and does not go to. The Page is then the one that sends it.
	StopAt func(*url.URL) bool
	t      testing.TB
}

// A Page is the last response that a Browser got.
type Page struct {
	URL    *url.URL
	Status int
	Header http.Header
	Body   string
}

// NewBrowser returns a browser without cookies.
func NewBrowser(t testing.TB) *Browser {
	jar, _ := cookiejar.New(nil) // It cannot fail without options.
	b := &Browser{Client: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, t: t}
	b.Client.CheckRedirect = func(r *http.Request, via []*http.Request) error {
		if b.stopsAt(r.URL.String()) || len(via) > 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return b
}

func (b *Browser) stopsAt(address string) bool {
	u, err := url.Parse(address)
	return err == nil && b.StopAt != nil && b.StopAt(u)
}

// Connect opens a link and goes through with it. credential is what to paste, or "" to press the first button.
func (b *Browser) Connect(link, credential string) Page {
	b.t.Helper()
	return b.Submit(b.Open(link), credential)
}

// Open goes to an address.
func (b *Browser) Open(address string) Page {
	b.t.Helper()
	return b.read(b.Client.Get(address))
}

// Submit posts a page's form.
func (b *Browser) Submit(p Page, credential string) Page {
	b.t.Helper()
	action, form := b.Form(p)
	if credential != "" {
		form.Set("credential", credential)
	}
	return b.Post(action, form)
}

// Form returns the address of a page's first form, and the page's hidden fields.
func (b *Browser) Form(p Page) (action string, form url.Values) {
	b.t.Helper()
	form, found := url.Values{}, formAction.FindStringSubmatch(p.Body)
	for _, field := range hiddenField.FindAllStringSubmatch(p.Body, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	if found == nil {
		b.t.Fatalf("%s has no form: %d %s", p.URL.Path, p.Status, p.Body)
	}
	return p.URL.ResolveReference(&url.URL{Path: found[1]}).String(), form
}

// Post sends a form.
func (b *Browser) Post(action string, form url.Values) Page {
	b.t.Helper()
	return b.read(b.Client.PostForm(action, form))
}

func (b *Browser) read(response *http.Response, err error) Page {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if next, ok := strings.CutPrefix(response.Header.Get("Refresh"), "0; url="); ok && !b.stopsAt(next) {
		return b.Open(next)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return Page{URL: response.Request.URL, Status: response.StatusCode, Header: response.Header, Body: string(body)}
}
