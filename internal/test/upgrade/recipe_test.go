package upgrade

import (
	"bufio"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

var (
	folderFlag = flag.String("folder", "", "have -binary write a data folder, as testdata/`RELEASE`")
	binaryFlag = flag.String("binary", "", "the absolute `PATH` of the release's mcpgate")
)

const folderConfiguration = `
servers:
  - id: notes
    url: %s
    network: private
    enabled: true
    headers: {X-Api-Key: "${secret:notes}"}
    allow_tools: [get, put, delete, fickle]
    read_only_tools: [get]
  - {id: linked, url: %q, network: private, enabled: true, allow_tools: [echo], auth: {type: authorization-code}}
tenants: [{id: acme, allow_servers: [notes, linked]}]
agents: [{id: bot, tenant: acme}]
operators: [{id: olga, role: operator}]
`

// writeFolder uses a binary as its users do, and keeps its data folder in dir.
// The binary has only the real clock, so its first seal takes up to eight minutes.
func writeFolder(t *testing.T, binary, dir string) {
	assert.NoError(t, os.Mkdir(dir, 0o755)) // A folder is never written twice.
	notes, provider := upstreamtest.New(t, upstreamtest.Stateful), oauthtest.Start(t, time.Now)
	notes.SetTools(notesTools("object")...)
	issueTokens(provider, "first")
	f := folder{Notes: notes.URL, Linked: startLinked(t, provider), Provider: provider.URL}

	g := serve(t, binary, filepath.Join(dir, "data"))
	g.run(notesSecret, "secrets", "set", "notes")
	g.run(fmt.Sprintf(folderConfiguration, f.Notes, f.Linked), "apply", "-f", "-")
	f.AdminToken = g.token
	f.Key, f.RevokedKey = g.makeKeys("bot")
	f.OperatorKey, f.RevokedOperatorKey = g.makeKeys("olga", "--operator")

	connecttest.NewBrowser(t).Connect(g.run("", "servers", "login", "linked", "--print").Text("link"), "")
	f.ClientID = provider.Requests("/authorize")[0].Get("client_id")
	g.run("", "servers", "refresh", "linked")

	bot := gatetest.NewClient(t, g.url, f.Key)
	call := func(c gatetest.Client, tool, arguments, outcome string) (approval string) {
		f.Calls++
		return c.Call(tool, arguments).Want(t, outcome).Refusal().Text("approval")
	}
	call(bot, "linked__echo", "", "ok")
	f.Pending = call(bot, "notes__delete", `{"name":"pending"}`, "approval_required")
	g.run("", "approvals", "approve", call(bot, "notes__delete", `{"name":"approved"}`, "approval_required"))

	notes.Handle(wire.MethodCallTool, (*upstreamtest.Call).Drop)
	call(bot.With("Mcpgate-Run", "nightly"), "notes__put", "", "outcome_unknown")
	notes.Handle(wire.MethodCallTool, nil)

	notes.SetTools(notesTools("string")...)
	g.run("", "servers", "refresh", "notes")
	call(bot, "notes__fickle", "", "definition_changed")

	for poll := time.Tick(5 * time.Second); verify(t, g.url, g.token).Unsealed > 0; {
		<-poll
	}
	call(bot, "notes__put", `{"name":"not yet sealed"}`, "ok")
	f.Sealed = verify(t, g.url, g.token)

	assert.NoError(t, g.server.Process.Signal(os.Interrupt))
	assert.NoError(t, g.server.Wait())
	f.Time = time.Now().UTC()
	assert.NoError(t, os.WriteFile(filepath.Join(dir, "facts.json"), append(wire.MustMarshal(f), '\n'), 0o644))
}

// startLinked starts an upstream that sends whoever has no token to the provider.
func startLinked(t *testing.T, provider *oauthtest.Provider) string {
	linked := httputil.NewSingleHostReverseProxy(assert.OK(url.Parse(upstreamtest.New(t, upstreamtest.Stateless).URL))(t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			provider.Protect(linked).ServeHTTP(w, r)
		} else {
			linked.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/mcp"
}

// A released is a running `mcpgate serve` of some release.
type released struct {
	t          *testing.T
	server     *exec.Cmd
	url, token string
}

func serve(t *testing.T, binary, data string) released {
	server := exec.CommandContext(t.Context(), binary, "serve", "--listen", "127.0.0.1:0", "--data", data)
	server.Env = []string{"HOME=" + t.TempDir()}
	lines := bufio.NewScanner(assert.OK(server.StdoutPipe())(t))
	assert.NoError(t, server.Start())
	for lines.Scan() {
		if address, ready := strings.CutPrefix(lines.Text(), "mcpgate is ready at "); ready {
			return released{t, server, address, readKey(t, data, "admin.token")}
		}
	}
	t.Fatalf("serve ended: %v", server.Wait())
	return released{}
}

// run runs a command against the server, and returns what it prints with --json.
func (g released) run(stdin string, args ...string) wire.Object {
	g.t.Helper()
	cmd := exec.CommandContext(g.t.Context(), g.server.Path, append(args, "--json")...)
	cmd.Env = append([]string{"MCPGATE_URL=" + g.url, "MCPGATE_ADMIN_TOKEN=" + g.token}, g.server.Env...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), g.t.Output()
	return assert.OK(wire.ParseObject(assert.OK(cmd.Output())(g.t)))(g.t)
}

func (g released) makeKeys(holder ...string) (active, revoked string) {
	create := append([]string{"keys", "create"}, holder...)
	first, second := g.run("", create...), g.run("", create...)
	g.run("", "keys", "revoke", second.Object("key").Text("id"))
	return first.Text("secret"), second.Text("secret")
}
