package discovery_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/egress"
	"mcpgate/internal/identity/discovery"
)

func TestTheOrderOfAddresses(t *testing.T) {
	const (
		oauth    = "https://login.example/.well-known/oauth-authorization-server/a%2Fb"
		inserted = "https://login.example/.well-known/openid-configuration/a%2Fb"
		appended = "https://login.example/a%2Fb/.well-known/openid-configuration"
	)
	for mode, want := range map[discovery.Mode][]string{
		discovery.OpenID: {appended, oauth}, discovery.Strict: {oauth, inserted, appended},
		discovery.Lenient: {oauth, inserted, appended, "https://login.example/a%2Fb/.well-known/oauth-authorization-server"},
	} {
		for _, issuer := range []string{"https://login.example/a%2Fb", "https://login.example/a%2Fb/"} {
			if got, err := mode.Addresses(issuer); !slices.Equal(got, want) {
				t.Errorf("mode %d, %s: got %q, %v", mode, issuer, got, err)
			}
		}
	}
}

func TestEveryModeMakesEveryCheck(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		fmt.Fprintf(w, `{"issuer":"http://%s"}`, r.Host)
	}))
	defer server.Close()
	type metadata struct {
		Issuer string `json:"issuer"`
	}
	guard := new(egress.Guard)
	for _, mode := range []discovery.Mode{discovery.OpenID, discovery.Strict, discovery.Lenient} {
		read := func(private bool, maxBytes int, path string) error {
			found, _, err := discovery.Issuer[metadata](t.Context(), discovery.Client{HTTP: guard.Client(private), Mode: mode, MaxBytes: maxBytes}, server.URL+path)
			if (found.Issuer == server.URL) != (err == nil) {
				t.Errorf("mode %d: got %+v with %v", mode, found, err)
			}
			return err
		}
		if err := read(true, 100, "/"); err != nil {
			t.Errorf("mode %d: %v", mode, err)
		}
		if err := read(true, 100, "/other"); !strings.Contains(fmt.Sprint(err), "names another issuer") {
			t.Errorf("mode %d, another issuer: %v", mode, err)
		}
		if read(true, 10, "") == nil {
			t.Errorf("mode %d took a document that is too large", mode)
		}
		before := requests.Load()
		if err := read(false, 100, ""); !errors.Is(err, egress.ErrRefused) || errors.Is(err, discovery.ErrAbsent) || requests.Load() != before {
			t.Errorf("mode %d, plain http on loopback: %v", mode, err)
		}
	}
}
