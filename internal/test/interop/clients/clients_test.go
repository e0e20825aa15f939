//go:build interop && clients

// These tests run the real command-line clients, set up as `mcpgate connect` says. `make clients` starts them.
package clients_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/cli/demo"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// TestMain refuses to start a client where it could reach its maker.
func TestMain(m *testing.M) {
	interfaces, err := net.Interfaces()
	if err != nil || len(interfaces) != 1 || interfaces[0].Flags&net.FlagLoopback == 0 {
		log.Fatal("these tests run only in a network namespace that has nothing but loopback: use `make clients`")
	}
	if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		log.Fatalf("ip: %v\n%s", err, output)
	}
	m.Run()
}

const configuration = `
servers:
  - {id: notes, url: "%s", network: private, enabled: true, session: client, allow_tools: [get_note, delete_note], read_only_tools: [get_note]}
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: assistant, tenant: acme}]
issuers: [{url: "%s", network: private, tenant: acme}]
`

func TestClients(t *testing.T) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			registered := []string{c.name, "--client-id", "registered", "--callback-port", interop.FreeAddress(t).Port}
			t.Run("key", func(t *testing.T) { c.try(t, false, c.name, "--agent", "assistant") })
			t.Run("oauth", func(t *testing.T) { c.try(t, false, c.name, "--oauth") })
			t.Run("registered", func(t *testing.T) { c.try(t, false, registered...) })
			t.Run("registered with iss", func(t *testing.T) { c.try(t, true, registered...) })
			if c.name != "codex" { // Its file is not JSON.
				t.Run("generic", func(t *testing.T) { c.try(t, false, "generic", "--agent", "assistant") })
			}
		})
	}
}

// try sets the client up as connect says, and has it read a note, and delete one with an operator's approval.
// With sendsIss the issuer names itself in its responses (RFC 9207), which can change a client's redirect URI.
func (c client) try(t *testing.T, sendsIss bool, arguments ...string) {
	notes, issuer := httptest.NewServer(demo.Notes()), issuertest.New(t, time.Now)
	t.Cleanup(notes.Close)
	issuer.SetMetadata(issuertest.Claims{"authorization_response_iss_parameter_supported": sendsIss})
	gateway := interop.Serve(t, interop.FreeAddress(t), fmt.Sprintf(configuration, notes.URL, issuer.URL))
	installed := c.install(t, scriptedModel(t, tidyNotes(t, gateway)))

	s := connect(t, gateway, arguments...)
	installed.follow(s)
	caller := interop.Record{Tenant: "acme", Agent: "assistant"}
	if !slices.Contains(arguments, "--agent") {
		caller = interop.Record{Tenant: "acme", Person: issuertest.Email}
		assert.Contains(t, s.Instructions, "`"+c.signIn+"`")
		link := installed.logIn(func(link string) {
			response, err := http.Get(link)
			assert.NoError(t, err)
			response.Body.Close()
		})
		if asked := assert.Must(url.Parse(link)).Query(); slices.Contains(arguments, "--client-id") {
			assert.Equal(t, asked.Get("client_id"), "registered")
			assert.Equal(t, asked.Get("redirect_uri"), s.RedirectURI)
		}
	}
	installed.tidy(gateway, caller)
}

func connect(t *testing.T, gateway *interop.Gateway, arguments ...string) (s setup) {
	printed := interop.Run(t, gateway.Command(t, append([]string{"connect", "--json"}, arguments...)...))
	assert.NoError(t, json.Unmarshal([]byte(printed), &s))
	return s
}

// tidy sets the client to work, and checks that each call is recorded as the caller's.
func (i installation) tidy(gateway *interop.Gateway, caller interop.Record) {
	assert.Contains(i.t, interop.Run(i.t, i.shell(i.work)), "The notes are tidy.")
	record := func(tool, outcome string) interop.Record {
		caller.Tool, caller.Outcome = tool, outcome
		return caller
	}
	gateway.AwaitRecords(i.t, record("notes__get_note", "ok"), record("notes__delete_note", "approval_required"), record("notes__delete_note", "ok"))
}

var approvalID = regexp.MustCompile(`Approval request (\S+) for`)

// tidyNotes is the model's script. It goes on only if each result has reached it. The operator approves after its first wait.
func tidyNotes(t *testing.T, gateway *interop.Gateway) func([]string) move {
	return func(results []string) move {
		for i, want := range []string{"checked and recorded", "waiting for an operator", "call it again", "was approved", "q3-plan"}[:min(len(results), 5)] {
			if !strings.Contains(results[i], want) {
				t.Errorf("result %d lacks %q: %s", i+1, want, results[i])
				return move{text: "I give up."}
			}
		}
		switch len(results) {
		case 0:
			return move{tool: "notes__get_note", arguments: `{"title":"welcome"}`}
		case 1, 4:
			return move{tool: "notes__delete_note", arguments: `{"title":"q3-plan"}`}
		case 2, 3:
			id := approvalID.FindStringSubmatch(results[1])[1]
			if len(results) == 3 {
				if output, err := gateway.Command(t, "approvals", "approve", id).CombinedOutput(); err != nil {
					t.Errorf("approving: %v\n%s", err, output)
				}
			}
			return move{tool: "mcpgate__approval_status", arguments: fmt.Sprintf(`{"id":%q}`, id)}
		}
		return move{text: "The notes are tidy."}
	}
}
