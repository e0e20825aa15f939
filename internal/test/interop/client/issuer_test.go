//go:build interop

package client_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/interop"
)

// issuer starts oidc-provider behind a proxy that may alter its responses, and returns its URL.
func issuer(t *testing.T, alter func(*http.Response) error) string {
	address := interop.FreeAddress(t)
	front := interop.Front(t, address.URL(), nil, alter)
	interop.Start(t, interop.Command(t, "node", interop.Script(t, "issuer.ts"), address.Port, front)).AwaitPort(address)
	return front
}

// likeCognito leaves PKCE out of the metadata, and iss out of authorization responses.
func likeCognito(r *http.Response) error {
	if to, err := r.Location(); err == nil && isCallback(to) {
		query := to.Query()
		query.Del("iss")
		to.RawQuery = query.Encode()
		r.Header.Set("Location", to.String())
	}
	if !strings.HasPrefix(r.Request.URL.Path, "/.well-known/") || r.StatusCode != http.StatusOK {
		return nil
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	metadata, err := wire.ParseObject(body)
	r.Body = io.NopCloser(bytes.NewReader(metadata.Without("code_challenge_methods_supported", "authorization_response_iss_parameter_supported").JSON()))
	r.Header.Del("Content-Length")
	return err
}

func isCallback(u *url.URL) bool { return strings.HasSuffix(u.Path, "/callback") }

// browser returns a job's Browser, for one person.
func browser(t *testing.T, person string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, _ := io.ReadAll(r.Body)
		callback, err := fillInForms(string(page), person)
		if err != nil {
			t.Errorf("signing in: %v", err)
		}
		fmt.Fprint(w, callback)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

var promptField = regexp.MustCompile(`name="prompt" value="(\w+)"`)

// fillInForms logs in and consents, and returns where the issuer then sends the browser.
func fillInForms(page, person string) (callback string, err error) {
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if isCallback(next.URL) {
			callback = next.URL.String()
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Get(page)
	for err == nil {
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if callback != "" {
			break
		}
		prompt := promptField.FindSubmatch(body)
		if prompt == nil {
			return "", fmt.Errorf("%s has no form: %s", response.Request.URL, body)
		}
		response, err = client.PostForm(response.Request.URL.String(), url.Values{"prompt": {string(prompt[1])}, "login": {person}, "password": {"any"}})
	}
	return callback, err
}
