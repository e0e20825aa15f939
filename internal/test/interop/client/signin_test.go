//go:build interop

package client_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/cli/doctor"
	"mcpgate/internal/test/interop"
)

const withIssuer = `
settings: {public_url: "%s"}
servers:
  - {id: modern, url: "%s", network: private, enabled: true, allow_tools: [test_simple_text]}
tenants:
  - {id: acme, allow_servers: [modern]}
issuers:
  - {url: "%s", network: private, tenant: acme, scopes: [tools], correct_metadata: %t}
`

var simpleCall = call{"modern__test_simple_text", json.RawMessage("{}")}

// serveWith starts a gateway behind a front door that may alter its responses. Its URL is the door's.
func serveWith(t *testing.T, issuer string, correct bool, alter func(*http.Response) error) *interop.Gateway {
	address := interop.FreeAddress(t)
	door := interop.Front(t, address.URL(), nil, alter)
	interop.Serve(t, address, fmt.Sprintf(withIssuer, door, interop.GoServer(t, true), issuer, correct))
	return &interop.Gateway{URL: door}
}

// signInAndCall has each client, with no credential, call a tool as a person named after the test.
func signInAndCall(t *testing.T, gateway *interop.Gateway) {
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) {
			seen := s.run(t, signInJob(t, gateway))
			if got := seen.Results[0]; got.IsError || !says("simple text")(got) {
				t.Fatalf("the call gave %+v", got)
			}
			gateway.AwaitRecords(t, interop.Record{Tenant: "acme", Person: t.Name(), Tool: simpleCall.Name, Outcome: "ok"})
		})
	}
}

func signInJob(t *testing.T, gateway *interop.Gateway) job {
	return job{URL: gateway.URL + "/mcp", Browser: browser(t, t.Name()), Calls: []call{simpleCall}}
}

func TestClientsSignIn(t *testing.T) {
	t.Parallel()
	issuer := issuer(t, nil)
	t.Run("with a challenge", func(t *testing.T) { signInAndCall(t, serveWith(t, issuer, false, nil)) })
	t.Run("without", func(t *testing.T) {
		signInAndCall(t, serveWith(t, issuer, false, func(r *http.Response) error {
			r.Header.Del("WWW-Authenticate")
			return nil
		}))
	})
}

// The Python client insists on S256. The TypeScript ones take it for granted.
func TestIssuerThatDoesNotStatePKCE(t *testing.T) {
	t.Parallel()
	issuer := issuer(t, likeCognito)
	pkce := func(t *testing.T, gateway *interop.Gateway) doctor.Finding {
		for _, finding := range doctor.Run(t.Context(), doctor.Options{URL: gateway.URL}) {
			if finding.Check == "pkce" {
				return finding
			}
		}
		return doctor.Finding{}
	}

	t.Run("as it is", func(t *testing.T) {
		gateway := serveWith(t, issuer, false, nil)
		output, err := python.command(t, signInJob(t, gateway)).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "does not advertise PKCE with S256") {
			t.Errorf("the client ended with %v:\n%s", err, output)
		}
		if got := pkce(t, gateway); got.Status != doctor.Failure || !strings.Contains(got.Remedy, "correct_metadata: true") {
			t.Errorf("doctor found %+v", got)
		}
	})
	t.Run("corrected", func(t *testing.T) {
		gateway := serveWith(t, issuer, true, nil)
		signInAndCall(t, gateway)
		if got := pkce(t, gateway); got.Status != doctor.OK {
			t.Errorf("doctor found %+v", got)
		}
	})
}
