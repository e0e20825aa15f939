//go:build interop

package client_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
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
	return browserWith(t, func() url.Values { return interop.As(person) })
}

// browserWith asks, at each sign-in, what to fill in.
func browserWith(t *testing.T, fields func() url.Values) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		link, _ := io.ReadAll(r.Body)
		callback, err := interop.SignIn(string(link), fields())
		if err != nil {
			t.Errorf("signing in: %v", err)
		}
		fmt.Fprint(w, callback)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
