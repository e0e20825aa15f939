//go:build interop && clients

package clients_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/cli/demo"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

const withFront = `
settings: {public_url: %q, auth_url: %q, sign_in: {%s}}
servers:
  - {id: notes, url: %q, network: private, enabled: true, session: client, allow_tools: [get_note, delete_note], read_only_tools: [get_note]}
tenants: [{id: helpdesk, allow_servers: [notes]}]
issuers:
  - {url: %q, network: private, front: true, client_id: mcpgate, client_secret: "${PROVIDER_SECRET}", mappings: [{claim: groups, value: support, tenant: helpdesk}]}
`

var makers = []string{"claude.ai", "chatgpt.com"}

// Each client refreshes a token that has so few seconds left.
const nearlyOver = 20

var storedExpiry = regexp.MustCompile(`("(?:expiresAt|expires_at)":\s*)\d+`)

// A trial is one way for a client to sign in.
type trial struct {
	signIn  string // settings.sign_in
	id      string // by which the client must name itself, or "" if it must register
	visit   interop.Visit
	entry   bool // connect is given the id, and the gateway an entry
	prepare []func(*exec.Cmd)
}

func TestACompanySignsIn(t *testing.T) {
	const noDocuments = "metadata_hosts: []"
	withMakers, byTheClock := []func(*exec.Cmd){serveMakers(t)}, interop.Visit{ExpiresIn: nearlyOver}
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			run := func(name string, how trial) { t.Run(name, func(t *testing.T) { c.tryFront(t, how) }) }
			run("documents", trial{signIn: "private_metadata_hosts: [" + strings.Join(makers, ", ") + "]", id: c.document, visit: byTheClock, prepare: withMakers})
			run("no documents or challenge", trial{signIn: noDocuments, visit: interop.Visit{ExpiresIn: nearlyOver, NoChallenge: true}})
			run("entry", trial{signIn: noDocuments + ", registration: closed", id: "desk", entry: true, visit: byTheClock})
			// Gemini CLI refreshes only by the clock, and Codex after a 401 only if that has a challenge.
			if c.name != "gemini" {
				run("a token that ends early", trial{signIn: noDocuments, visit: interop.Visit{Expire: map[string]func(){"q3-plan": nil}, NoChallenge: c.name != "codex"}})
			}
		})
	}
}

// tryFront has a person sign in through the gateway. The client must refresh in the middle of its work.
func (c client) tryFront(t *testing.T, how trial) {
	notes, address := httptest.NewServer(demo.Notes()), interop.FreeAddress(t)
	t.Cleanup(notes.Close)
	door := interop.NewDoor(t, address)
	door.Begin(how.visit)
	auth := door.URL
	if how.visit.NoChallenge { // as on AWS
		auth = door.AuthURL
	}
	provider := interop.StartProvider(t, auth)
	provider.SetGroups("ada", "support")
	configuration := fmt.Sprintf(withFront, door.URL, auth, how.signIn, notes.URL, provider.URL)
	gateway := interop.Serve(t, address, configuration, how.prepare...)
	var byFirstResult atomic.Int64 // steps
	script := tidyNotes(t, gateway)
	installed := c.install(t, scriptedModel(t, func(results []string) move {
		if steps, _ := door.Steps(); len(results) == 1 {
			byFirstResult.Store(int64(len(steps)))
		}
		return script(results)
	}))

	if how.entry {
		s := connect(t, gateway, c.name, "--client-id", how.id, "--callback-port", interop.FreeAddress(t).Port)
		installed.write("mcpgate.yaml", configuration+fmt.Sprintf("clients: [{id: %s, redirect_uris: [%q]}]", how.id, s.RedirectURI))
		interop.Run(t, gateway.Command(t, "apply", filepath.Join(installed.home, "mcpgate.yaml")))
		installed.follow(s)
	} else {
		installed.follow(connect(t, gateway, c.name, "--oauth"))
	}
	installed.logIn(func(link string) {
		callback := assert.OK(interop.SignIn(link, interop.As("ada")))(t)
		response, err := http.Get(callback)
		assert.NoError(t, err)
		response.Body.Close()
	})
	// The first token is aged only now. logIn kills the client, which in mid-refresh would lose its new token or leave a lock.
	if how.visit.ExpiresIn != 0 {
		soon := time.Now().Add(nearlyOver * time.Second).UnixMilli()
		installed.write(c.tokens, storedExpiry.ReplaceAllString(installed.read(c.tokens), fmt.Sprint("${1}", soon)))
	}
	installed.tidy(gateway, interop.Record{Tenant: "helpdesk", Person: "ada@example.com"})

	steps, names := door.Steps()
	if !slices.Contains(names[byFirstResult.Load():], "refresh_token") {
		t.Errorf("the client did not refresh after its first call: %q", names)
	}
	want := []string{"authorize", "authorization_code", "refresh_token"}
	if how.id == "" {
		want = slices.Insert(want, 0, "register")
	} else {
		assert.Equal(t, steps[0].Parameters.Get("client_id"), how.id)
	}
	assert.Strings(t, slices.Compact(names), want...)
	for _, step := range steps {
		if step.Name != "register" {
			assert.Equal(t, step.Parameters.Get("resource"), door.URL+"/mcp", step.Name)
		}
	}
}

// serveMakers stands in for the hosts of the clients' metadata documents, on port 443 of the namespace.
// It returns what has the gateway, and nothing else, find and trust it.
func serveMakers(t *testing.T) func(*exec.Cmd) {
	key := assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: makers, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate := assert.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	server := &httptest.Server{
		Listener: assert.OK(net.Listen("tcp", "127.0.0.1:443"))(t),
		TLS:      &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}},
		Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"client_id":%q,"client_name":"A client","redirect_uris":["http://localhost/callback","http://127.0.0.1/callback"]}`, "https://"+r.Host+r.URL.Path)
		})},
	}
	server.StartTLS()
	t.Cleanup(server.Close)

	authority, hosts := filepath.Join(t.TempDir(), "ca.der"), filepath.Join(t.TempDir(), "hosts")
	assert.NoError(t, os.WriteFile(authority, certificate, 0o600))
	assert.NoError(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost "+strings.Join(makers, " ")+"\n"), 0o600))
	unshare := interop.Tool(t, "unshare")
	return func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "MCPGATE_CA_FILE="+authority)
		cmd.Path, cmd.Args = unshare, append([]string{unshare, "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts}, cmd.Args...)
	}
}
