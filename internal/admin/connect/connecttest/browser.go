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

var hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)

// A Browser keeps cookies, and follows redirects and refreshes.
type Browser struct {
	Client *http.Client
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
	return &Browser{Client: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, t: t}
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
	form := url.Values{}
	for _, field := range hiddenField.FindAllStringSubmatch(p.Body, -1) {
		form.Set(field[1], html.UnescapeString(field[2]))
	}
	if len(form) == 0 {
		b.t.Fatalf("%s has no form: %d %s", p.URL.Path, p.Status, p.Body)
	}
	if credential != "" {
		form.Set("credential", credential)
	}
	return b.read(b.Client.PostForm(p.URL.ResolveReference(&url.URL{Path: "start"}).String(), form))
}

func (b *Browser) read(response *http.Response, err error) Page {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	if next, ok := strings.CutPrefix(response.Header.Get("Refresh"), "0; url="); ok {
		return b.Open(next)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return Page{URL: response.Request.URL, Status: response.StatusCode, Header: response.Header, Body: string(body)}
}
