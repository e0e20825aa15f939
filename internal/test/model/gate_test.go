package model

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A trial is two instances of a gateway, and the model that they must agree with.
type trial struct {
	*testing.T
	*rand.Rand
	gates    []*gatetest.Gate
	upstream *upstreamtest.Server
	issuer   *issuertest.Issuer

	model       model
	files       []file // all that were live
	credentials []*credential
	requests    []*request
	ran         int // calls that used an approval
	log         []string
}

func newTrial(t *testing.T, g *gatetest.Gate, seed uint64) *trial {
	x := &trial{
		T: t, Rand: rand.New(rand.NewPCG(seed, 0)), gates: g.Instances(2), model: model{revoked: map[string]bool{}},
		upstream: gatetest.Notes(t, upstreamtest.Stateless), issuer: issuertest.New(t, g.Clock.Now),
	}
	for _, variable := range slices.Concat(agentVariables, operatorVariables) {
		x.issue(credential{label: "file key " + variable, secret: keyIn(variable), variable: variable, operator: slices.Contains(operatorVariables, variable)})
	}
	for _, tenant := range tenants {
		x.issue(credential{label: "token of " + tenant, tenant: tenant, secret: x.issuer.Token(g.URL, issuertest.Claims{"sub": "caller", "email": nil, "org": tenant})})
	}
	x.issue(credential{label: "admin API token", operator: true, groups: groups, secret: x.issuer.Token(g.URL+"/v1", issuertest.Claims{"groups": groups})})
	return x
}

func keyIn(variable string) string { return "0123456789-key-in-" + variable }

func (x *trial) issue(c credential) { x.credentials = append(x.credentials, &c) }

func (x *trial) note(format string, args ...any) { x.log = append(x.log, fmt.Sprintf(format, args...)) }

func (x *trial) expect(got, want, what string) {
	x.Helper()
	if got != want {
		x.Fatalf("%s: got %q, want %q, after:\n%s\nwith %+v", what, got, want, strings.Join(x.log, "\n"), x.model.file)
	}
}

func pick[T any](x *trial, from []T) T { return from[x.IntN(len(from))] }

func (x *trial) root() *api.Client { return pick(x, x.gates).API(gatetest.AdminToken) }

func (x *trial) live(next file) {
	x.model.become(next)
	x.files = append(x.files, next)
}

// settle lets every instance learn of what was done.
func (x *trial) settle() {
	x.gates[0].Clock.Advance(time.Millisecond)
	x.gates[0].RunJobs()
	x.gates[0].Clock.Advance(cache.Fresh)
}

func (x *trial) input(f file) admin.ApplyInput {
	reference := func(variable string) string {
		if variable == "" {
			return ""
		}
		return "${" + variable + "}"
	}
	server := config.Server{ID: "notes", URL: x.upstream.URL, Network: config.NetworkPrivate, Enabled: true, AllowTools: []string{"delete"}}
	if f.putAllowed {
		server.AllowTools = append(server.AllowTools, "put")
	}
	if f.putScoped {
		server.Tools = map[string]config.Tool{"put": {Scopes: []string{"write"}, Revoked: !f.putAllowed}}
	}
	doc := &config.Document{Servers: []config.Server{server}, Settings: config.Settings{PublicURL: x.gates[0].URL, AdminURL: x.gates[0].URL}}
	for _, id := range slices.Sorted(maps.Keys(f.tenants)) {
		doc.Tenants = append(doc.Tenants, tenantEntry(id))
	}
	for _, id := range slices.Sorted(maps.Keys(f.agents)) {
		entry := f.agents[id].entry(id)
		entry.Key = reference(f.agents[id].key)
		doc.Agents = append(doc.Agents, entry)
	}
	if f.issuer {
		entry := x.issuer.Config("")
		entry.TenantClaim = "org"
		doc.Issuers = []config.Issuer{entry}
	}
	for _, o := range f.operators {
		entry := x.operatorEntry(o)
		entry.Key = reference(o.key)
		doc.Operators = append(doc.Operators, entry)
	}
	return admin.ApplyInput{File: admin.File{Name: "gate.json", Data: wire.MustMarshal(doc)}, Keys: assert.Must(admin.KeyHashes(doc, keyIn)), Force: true}
}

func tenantEntry(id string) config.Tenant {
	return config.Tenant{ID: id, AllowServers: []string{"notes"}}
}

func (a agent) entry(id string) config.Agent {
	entry := config.Agent{ID: id, Tenant: a.tenant}
	if a.scoped {
		entry.Scopes = []string{"write"}
	}
	return entry
}

func (x *trial) operatorEntry(o operator) config.Operator {
	entry := config.Operator{ID: o.id, Role: o.role, Tenant: o.tenant}
	if o.group != "" {
		entry.Issuer, entry.Claim, entry.Value = x.issuer.URL, "groups", o.group
	}
	return entry
}

// check asks an instance what each credential can do.
func (x *trial) check() {
	x.settle()
	for _, c := range x.credentials {
		x.expect(x.can(pick(x, x.gates), c), x.model.can(c), c.label)
	}
}

func (x *trial) can(g *gatetest.Gate, c *credential) string {
	switch {
	case c.cookie != "":
		return x.roleInConsole(g, c)
	case c.operator:
		me, err := api.WhoAmI(x.Context(), g.API(c.secret))
		if err != nil {
			return outcomeOf(err)
		}
		return fmt.Sprintf("%s of %q", me.Role, me.Tenant)
	}
	switch outcome := gatetest.NewClient(x, g.URL, c.secret).Call("notes__put", ""); {
	case outcome.Status == http.StatusUnauthorized:
		return refused
	case outcome.Outcome() == "ok":
		return "put: ok"
	case outcome.Outcome() == "scope_missing" || outcome.Error != nil && outcome.Error.Code == wire.CodeInvalidParams:
		return "put: no"
	default:
		return outcome.Body
	}
}

func outcomeOf(err error) string {
	failure, ok := errors.AsType[*admin.Error](err)
	switch {
	case err == nil:
		return "ok"
	case !ok:
		return err.Error()
	case failure.Code == admin.ErrUnauthenticated:
		return refused
	}
	return string(failure.Code)
}

var (
	tag      = regexp.MustCompile(`<[^>]*>`)
	roleWord = regexp.MustCompile(`(?:ann|bob|cat|example\.com)\s+(admin|operator|auditor)\b`)
)

// roleInConsole sends the same cookie each time, though the console may have told the browser to drop it.
func (x *trial) roleInConsole(g *gatetest.Gate, c *credential) string {
	request := assert.Must(http.NewRequestWithContext(x.Context(), http.MethodGet, g.URL+"/console/approvals/none", nil))
	request.Header.Set("Cookie", c.cookie)
	response, err := http.DefaultTransport.RoundTrip(request)
	assert.NoError(x, err)
	defer response.Body.Close()
	text := tag.ReplaceAllString(string(assert.Must(io.ReadAll(response.Body))), " ")
	if response.StatusCode == http.StatusSeeOther {
		return refused
	}
	if found := roleWord.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return text
}

// signIn returns the cookie of the session that a request leads to, or "".
func (x *trial) signIn(method, path string, form url.Values) (cookie string) {
	browser := &http.Client{Jar: assert.Must(cookiejar.New(nil))}
	request := assert.Must(http.NewRequestWithContext(x.Context(), method, x.gates[0].URL+"/console/"+path, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := browser.Do(request)
	assert.NoError(x, err)
	assert.NoError(x, response.Body.Close())
	for _, c := range browser.Jar.Cookies(request.URL) {
		if strings.Contains(c.Name, "session") {
			cookie = cmp.Or(cookie, c.String())
		}
	}
	return cookie
}
