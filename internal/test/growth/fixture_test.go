//go:build unix

package growth

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// These are the same at both sizes.
const (
	toolsPerServer   = 20
	agentsPerTenant  = 10
	serversPerTenant = 5
	// wideTenants, which are the first ones, have every server.
	wideTenants = 4
)

// A fixture is a gateway of one size, which all operations share. Its TB is the benchmark that is running.
type fixture struct {
	*gatetest.Gate
	// scale is 1 at a tenth of the size, and 10 at the full size.
	scale    int
	upstream *upstreamtest.Server
	issuer   *issuertest.Issuer
	document *config.Document
	// door is the gateway's URL behind a front door that measures replies.
	door string
	done map[string]bool
	page bytes.Buffer // see listPages

	mu                       sync.Mutex
	replyBytes, largestReply int
	commandTime              time.Duration // the processor time of the commands that have run
}

func serverID(n int) string { return fmt.Sprintf("s%03d", n) }
func tenantID(n int) string { return fmt.Sprintf("t%03d", n) }

// agentID names an agent of tenant n/agentsPerTenant.
func agentID(n int) string { return fmt.Sprintf("a%04d", n) }

// toolName is that of a declared read if n is even.
func toolName(n int) string { return fmt.Sprintf("%s_record_%d", [2]string{"get", "set"}[n%2], n) }

// heldTool is a read that needs approval.
var heldTool = toolName(16)

// keyIn returns the value of the variable that holds an agent's key.
func keyIn(variable string) string { return "a-long-enough-key-in-" + variable }

func keyVariable(agent string) string { return "KEY_" + strings.ToUpper(agent) }

func (f *fixture) servers() int { return 50 * f.scale }
func (f *fixture) tenants() int { return 50 * f.scale }
func (f *fixture) agents() int  { return agentsPerTenant * f.tenants() }

func newFixture(b *testing.B, scale int) *fixture {
	f := &fixture{Gate: gatetest.New(b), scale: scale, upstream: upstreamtest.New(b, upstreamtest.Stateless), done: map[string]bool{}}
	f.door, f.issuer = f.Behind(f.measureReply), issuertest.New(b, f.Clock.Now)
	var definitions []string
	for n := range toolsPerServer {
		definitions = append(definitions, fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object",`+
			`"properties":{"text":{"type":"string"},"limit":{"type":"integer","minimum":1}}}}`, toolName(n), strings.Repeat("Returns its arguments. ", 38)))
	}
	f.upstream.SetTools(definitions...)
	f.document = f.newDocument()
	assert.OK(api.Apply(f.Context(), f.client(), f.applyInput(f.document, keyIn)))(b)
	f.Clock.Advance(time.Second)
	f.RunJobs()
	return f
}

func (f *fixture) newDocument() *config.Document {
	doc := &config.Document{}
	for n := range f.servers() {
		server := f.upstream.Config(serverID(n))
		for i := range toolsPerServer {
			if server.AllowTools = append(server.AllowTools, toolName(i)); i%2 == 0 {
				server.ReadOnlyTools = append(server.ReadOnlyTools, toolName(i))
			}
		}
		server.Untrusted = n%serversPerTenant == 0
		server.Tools = map[string]config.Tool{toolName(19): {Destinations: config.Destinations{"text"}}}
		doc.Servers = append(doc.Servers, server)
	}
	for n := range f.tenants() {
		tenant, granted := config.Tenant{ID: tenantID(n), RequireApproval: config.ApproveNone}, serversPerTenant
		if n < wideTenants {
			granted = f.servers()
		}
		if n%2 == 1 {
			tenant.AfterUntrusted = config.ContainRequireApproval
		}
		for i := range granted {
			tenant.AllowServers = append(tenant.AllowServers, serverID((n+i)%f.servers()))
		}
		if n >= wideTenants {
			next := serverID((n + granted) % f.servers())
			tenant.AllowTools = []string{next + "__" + toolName(0), next + "__" + toolName(1)}
			tenant.Groups = []config.Group{{Name: "leads", AllowServers: []string{next}}}
		}
		doc.Tenants = append(doc.Tenants, tenant)
		if n%10 == 9 {
			doc.Skills = append(doc.Skills, config.Skill{ID: "of-" + tenant.ID, Servers: []string{serverID(n)}})
		}
	}
	for n := range f.agents() {
		id := agentID(n)
		doc.Agents = append(doc.Agents, config.Agent{ID: id, Tenant: tenantID(n / agentsPerTenant), ReadOnly: n%3 == 2, Key: "${" + keyVariable(id) + "}"})
		if n%(10*agentsPerTenant) == 10*agentsPerTenant-1 {
			doc.Agents[n].Skills = []string{"of-" + doc.Agents[n].Tenant}
		}
	}
	issuer := f.issuer.Config("")
	issuer.TenantClaim, issuer.GroupsClaim = "tenant", "groups"
	doc.Issuers = []config.Issuer{issuer}
	doc.Workflows = []config.Workflow{{ID: "copy", Steps: []config.Step{{ID: "get", Tool: "s001__" + toolName(0)}, {ID: "set", Tool: "s001__" + toolName(1)}}}}
	doc.Rules = []config.Rule{
		{ID: "few", Cedar: `forbid (principal, action, resource == Tool::"s001__` + toolName(17) + `") when { context.arguments.limit > 500 };`},
		{ID: "held", Action: config.RuleRequireApproval, Cedar: `forbid (principal, action, resource) when { resource.name == "` + heldTool + `" };`},
	}
	return doc
}

// applyInput returns what `mcpgate apply --force` would send.
func (f *fixture) applyInput(doc *config.Document, getenv func(string) string) admin.ApplyInput {
	file := admin.File{Name: "mcpgate.yaml", Data: assert.OK(configfile.Export(doc))(f)}
	return admin.ApplyInput{File: file, Keys: assert.OK(admin.KeyHashes(doc, getenv))(f), Force: true}
}

// once runs add for the first operation that asks, so that a run of other operations does not wait for it.
func (f *fixture) once(name string, add func()) {
	if !f.done[name] {
		f.done[name] = true
		add()
	}
}

// onNewInstance runs an operation each time on an instance that has nothing cached.
func onNewInstance(prepare func(*fixture) func()) func(*fixture) func() {
	return func(f *fixture) func() {
		return func() {
			defer func(door string) { f.door = door }(f.door)
			f.door = f.Instance().Behind(f.measureReply)
			prepare(f)()
		}
	}
}

func (f *fixture) measureReply(next http.Handler, w http.ResponseWriter, r *http.Request) {
	next.ServeHTTP(&measuredReply{ResponseWriter: w, fixture: f}, r)
}

type measuredReply struct {
	http.ResponseWriter
	fixture *fixture
	size    int
}

func (w *measuredReply) Write(data []byte) (int, error) {
	f := w.fixture
	f.mu.Lock()
	w.size += len(data)
	f.replyBytes, f.largestReply = f.replyBytes+len(data), max(f.largestReply, w.size)
	f.mu.Unlock()
	return w.ResponseWriter.Write(data)
}

func (w *measuredReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
