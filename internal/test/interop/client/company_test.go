//go:build interop

package client_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// Only a group, which only UserInfo tells, gives a tool.
const withFront = `
settings:
  public_url: %q
  auth_url: %q
  sign_in: {private_metadata_hosts: [127.0.0.1]}
servers:
  - {id: modern, url: %q, network: private, enabled: true, allow_tools: [test_simple_text, test_x_mcp_header]}
tenants:
  - {id: helpdesk, allow_tools: [modern__test_x_mcp_header]}
  - {id: shop, allow_tools: [modern__test_simple_text]}
issuers:
  - url: %q
    network: private
    front: true
    client_id: mcpgate
    client_secret: ${PROVIDER_SECRET}
    mappings:
      - {claim: groups, value: support, tenant: helpdesk}
      - {claim: groups, value: sales, tenant: shop}
clients:
  - {id: desk, redirect_uris: %s, secret: "${PROVIDER_SECRET}"}
`

func supportCall(region string) call {
	return call{"modern__test_x_mcp_header", json.RawMessage(`{"region":"` + region + `"}`)}
}

// redirects lists the TypeScript scripts' and the Python client's, which has a segment of its own and chooses a port.
func redirects(segment string) string {
	return `["http://127.0.0.1/callback", "http://127.0.0.1/` + segment + `/callback"]`
}

// A company is the binary with front: true, its provider, and a client's metadata document.
type company struct {
	*interop.Gateway
	door     *interop.Door
	provider *interop.Provider
	document string
	likeAWS  bool
}

// likeAWS gives the authorization server an origin of its own, and takes WWW-Authenticate out of the answers.
func newCompany(t *testing.T, likeAWS bool) company {
	maker := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"client_id":"https://%s/client.json","client_name":"interop","redirect_uris":%s}`, r.Host, redirects("cimd"))
	}))
	t.Cleanup(maker.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	assert.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: maker.Certificate().Raw}), 0o600))

	address := interop.FreeAddress(t)
	c := company{door: interop.NewDoor(t, address), document: maker.URL + "/client.json", likeAWS: likeAWS}
	auth := c.door.URL
	if likeAWS {
		auth = c.door.AuthURL
	}
	c.provider = interop.StartProvider(t, auth)
	issuerHash := sha256.Sum256([]byte(auth))
	configuration := fmt.Sprintf(withFront, c.door.URL, auth, interop.GoServer(t, true), c.provider.URL, redirects(hex.EncodeToString(issuerHash[:16])))
	c.Gateway = interop.Serve(t, address, configuration, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "MCPGATE_CA_FILE="+authority) })
	return c
}

// hire returns the login of a new person in support, named after the test.
func (c company) hire(t *testing.T) string {
	login := strings.ToLower(strings.ReplaceAll(t.Name(), "/", "."))
	c.provider.SetGroups(login, "staff", "support")
	return login
}

func TestACompanySignsIn(t *testing.T) {
	t.Parallel()
	c, onAWS := newCompany(t, false), newCompany(t, true)
	for _, s := range []sdk{sdks[0], sdks[2], python} {
		t.Run(s.name, func(t *testing.T) {
			t.Run("registering", func(t *testing.T) { c.work(t, s, job{}) })
			t.Run("document", func(t *testing.T) { c.work(t, s, job{Document: c.document}) })
			t.Run("entry", func(t *testing.T) {
				c.work(t, s, job{Client: entry{"desk", interop.ProviderSecret, c.door.URL}})
			})
			s.era = "legacy"
			t.Run("no challenge", func(t *testing.T) { onAWS.work(t, s, job{}) })
			t.Run("leaving", func(t *testing.T) { c.leave(t, s) })
		})
	}
}

// work has a person sign in once, and call before and after a refresh. By the second refresh they have moved to sales.
func (c company) work(t *testing.T, s sdk, j job) {
	login := c.hire(t)
	c.door.Begin(interop.Visit{NoChallenge: c.likeAWS, Expire: map[string]func(){
		"second":        nil,
		simpleCall.Name: func() { c.provider.SetGroups(login, "staff", "sales") },
	}})
	j.URL, j.Browser, j.Calls = c.door.URL+"/mcp", browser(t, login), []call{supportCall("first"), supportCall("second"), simpleCall}
	seen := s.run(t, j)

	var tools []string
	for _, tool := range seen.Tools {
		tools = append(tools, tool.Name)
	}
	assert.Strings(t, slices.DeleteFunc(tools, func(name string) bool { return strings.HasPrefix(name, "mcpgate__") }), j.Calls[0].Name)
	for i, text := range []string{"first", "second", "simple text"} {
		if got := seen.Results[i]; got.IsError || !says(text)(got) {
			t.Errorf("call %d gave %+v", i+1, got)
		}
	}
	steps, names := c.door.Steps()
	want := []string{"authorize", "authorization_code", "refresh_token", "refresh_token"}
	if id := j.Document + j.Client.ID; id != "" {
		assert.Equal(t, steps[0].Parameters.Get("client_id"), id)
	} else {
		want = slices.Insert(want, 0, "register")
	}
	assert.Strings(t, names, want...)
	c.AwaitRecords(t,
		interop.Record{Tenant: "helpdesk", Person: login + "@example.com", Tool: j.Calls[0].Name, Outcome: "ok"},
		interop.Record{Tenant: "shop", Person: login + "@example.com", Tool: simpleCall.Name, Outcome: "ok"})
}

// leave removes a person between two calls. Their client must ask for a new sign-in, which is denied.
func (c company) leave(t *testing.T, s sdk) {
	login := c.hire(t)
	fields := make(chan url.Values, 2)
	fields <- interop.As(login)
	fields <- url.Values{"deny": {"1"}}
	close(fields)
	c.door.Begin(interop.Visit{Expire: map[string]func(){"second": func() { c.provider.Remove(login) }}})
	j := job{URL: c.door.URL + "/mcp", Browser: browserWith(t, func() url.Values { return <-fields }), Calls: []call{supportCall("first"), supportCall("second")}}
	if output, err := s.command(t, j).CombinedOutput(); err == nil {
		t.Errorf("the client went on: %s", output)
	}
	_, names := c.door.Steps()
	assert.Strings(t, names, "register", "authorize", "authorization_code", "refresh_token 400", "authorize")
	c.AwaitRecords(t, interop.Record{Tenant: "helpdesk", Person: login + "@example.com", Tool: j.Calls[0].Name, Outcome: "ok"})
}
