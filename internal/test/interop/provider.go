//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ProviderSecret is that of a Provider's one client, mcpgate. In a Gateway's configuration it is ${PROVIDER_SECRET}.
const ProviderSecret = "interop+provider/secret:0123456789"

// A Provider is oidc-provider as a company would run it. It registers no client, its access tokens
// are opaque, its refresh tokens work once, and only UserInfo tells a person's email and groups.
type Provider struct {
	URL       string
	t         testing.TB
	directory string
}

// StartProvider starts one, for the authorization server at a URL. It is on localhost, which to a browser is another site than 127.0.0.1.
func StartProvider(t testing.TB, auth string) *Provider {
	t.Helper()
	address := FreeAddress(t)
	p := &Provider{URL: "http://localhost:" + address.Port, t: t, directory: t.TempDir()}
	Start(t, Command(t, "node", Script(t, "company.ts"), address.Port, p.URL, ProviderSecret, p.directory, auth+"/oauth/callback")).AwaitPort(address)
	return p
}

// SetGroups adds or changes a person, whose email is LOGIN@example.com.
func (p *Provider) SetGroups(login string, groups ...string) {
	list, _ := json.Marshal(groups)
	if err := os.WriteFile(filepath.Join(p.directory, login), list, 0o600); err != nil {
		p.t.Error(err)
	}
}

// Remove deletes a person's account.
func (p *Provider) Remove(login string) {
	if err := os.Remove(filepath.Join(p.directory, login)); err != nil {
		p.t.Error(err)
	}
}

var (
	formAction  = regexp.MustCompile(`<form [^>]*action="([^"]*)"`)
	hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"`)
)

// SignIn opens a client's link in a new browser, and sends each form of the gateway's and of oidc-provider's,
// with the given fields added. It returns the client's callback, and does not go there.
func SignIn(link string, fields url.Values) (callback string, err error) {
	var redirect string // Some links only lead to the one that names it.
	arrived := func(next *url.URL) bool {
		if redirect == "" {
			redirect = next.Query().Get("redirect_uri")
		} else if strings.HasPrefix(next.String(), redirect) {
			callback = next.String()
		}
		return callback != ""
	}
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if arrived(next.URL) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	open := func(address string) (*http.Response, error) {
		next, err := url.Parse(address)
		if err != nil || arrived(next) {
			return nil, err
		}
		return browser.Get(address)
	}
	page, err := open(link)
	for page != nil && err == nil {
		body, _ := io.ReadAll(page.Body)
		page.Body.Close()
		next, refreshes := strings.CutPrefix(page.Header.Get("Refresh"), "0; url=")
		switch action := formAction.FindSubmatch(body); {
		case callback != "":
			return callback, nil
		case refreshes:
			page, err = open(next)
		case action == nil:
			return "", fmt.Errorf("%s has no form: %s", page.Request.URL, body)
		default:
			form := url.Values{}
			for _, field := range hiddenField.FindAllStringSubmatch(string(body), -1) {
				form.Set(field[1], html.UnescapeString(field[2]))
			}
			maps.Copy(form, fields)
			var to *url.URL
			if to, err = page.Request.URL.Parse(string(action[1])); err == nil {
				page, err = browser.PostForm(to.String(), form)
			}
		}
	}
	return callback, err
}

// As returns the fields with which SignIn logs a person in.
func As(login string) url.Values { return url.Values{"login": {login}, "password": {"any"}} }
