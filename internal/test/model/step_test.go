package model

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// There are few names, so that each is used again and again.
var (
	tenants           = []string{"acme", "beta"}
	agents            = []string{"ci", "bot"}
	operators         = []string{"ann", "bob", "cat"}
	groups            = []string{"red", "blue"}
	roles             = []config.Role{config.RoleAdmin, config.RoleOperator, config.RoleAuditor}
	agentVariables    = []string{"A1", "A2", "A3"}
	operatorVariables = []string{"O1", "O2"}
)

const seeds, steps = 3, 80

func TestEveryCredentialCanDoWhatTheModelSays(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
				x := newTrial(t, g, seed)
				x.apply(file{
					tenants: map[string]bool{"acme": true, "beta": true}, issuer: true, putAllowed: true, putScoped: true,
					agents:    map[string]agent{"ci": {"acme", true, "A1"}, "bot": {"beta", false, ""}},
					operators: []operator{{"ann", "", config.RoleAdmin, "red", "O1"}, {"bob", "acme", config.RoleOperator, "blue", ""}},
				})
				actions := []func(){
					x.applyAnEdit, x.applyAnEdit, x.applyAnEdit, x.applyAnOldFile, x.applyTwiceAtOnce, x.failToApply,
					x.replaceAnAgent, x.replaceAnAgent, x.addATenantOrOperator, x.editFromAStaleView, x.allowOrRevoke,
					x.correctAnAgent, x.correctOrRemoveAnOperator, x.withdraw,
					x.createKey, x.revokeKey, x.signInToTheConsole, x.call, x.call, x.approve, x.approve,
				}
				for range steps {
					x.check()
					pick(x, actions)()
				}
				x.check()
				deletes := slices.DeleteFunc(x.upstream.Requests(wire.MethodCallTool), func(r upstreamtest.Request) bool { return r.Params.Text("name") != "delete" })
				assert.Equal(t, len(deletes), x.ran, "approved calls that the upstream got")
			})
		})
	}
}

func (x *trial) apply(f file) {
	x.note("apply %+v", f)
	_, err := api.Apply(x.Context(), x.root(), x.input(f))
	x.expect(fmt.Sprint(err), "<nil>", "apply")
	x.live(f)
}

// edited returns the live file with a change or two, and without whatever those leave invalid.
func (x *trial) edited() file {
	f := x.model.clone()
	for range 1 + x.IntN(2) {
		x.edit(&f)
	}
	maps.DeleteFunc(f.agents, func(_ string, a agent) bool { return !f.tenants[a.tenant] })
	f.operators = slices.DeleteFunc(f.operators, func(o operator) bool { return o.tenant != "" && !f.tenants[o.tenant] || o.group != "" && !f.issuer })
	return f
}

func (x *trial) edit(f *file) {
	switch tenant, id, at := pick(x, tenants), pick(x, agents), f.operator(pick(x, operators)); x.IntN(10) {
	case 0:
		if f.tenants[tenant] = !f.tenants[tenant]; !f.tenants[tenant] {
			delete(f.tenants, tenant)
		}
	case 1:
		f.issuer = !f.issuer
	case 2, 3:
		key := pick(x, append(agentVariables, ""))
		f.tenants[tenant] = true
		for other, a := range f.agents {
			if a.key == key {
				f.agents[other] = agent{a.tenant, a.scoped, ""}
			}
		}
		f.agents[id] = agent{tenant, x.IntN(2) == 0, key}
	case 4:
		f.putAllowed, f.putScoped = true, !f.putScoped
	case 5:
		slices.Reverse(f.operators)
	default:
		x.editOperator(f, at)
	}
}

func (x *trial) editOperator(f *file, at int) {
	if at < 0 {
		if o := x.newOperator(); f.operator(o.id) < 0 {
			f.operators, f.issuer = slices.Insert(f.operators, 0, o), true
		}
		return
	}
	switch o := &f.operators[at]; x.IntN(5) {
	case 0:
		o.role = pick(x, roles)
	case 1:
		o.group, o.role, f.issuer = pick(x, append(groups, "")), pick(x, roles), true
	case 2:
		o.tenant = pick(x, append(tenants, ""))
	case 3:
		key := pick(x, append(operatorVariables, ""))
		if !slices.ContainsFunc(f.operators, func(other operator) bool { return key != "" && other.key == key }) {
			o.key = key
		}
	default:
		f.operators = slices.Delete(f.operators, at, at+1)
	}
}

func (x *trial) newOperator() operator {
	return operator{id: pick(x, operators), role: pick(x, roles), group: pick(x, append(groups, ""))}
}

func (x *trial) applyAnEdit() { x.apply(x.edited()) }

func (x *trial) applyAnOldFile() { x.apply(pick(x, x.files)) }

func (x *trial) applyTwiceAtOnce() {
	files := []file{x.edited(), pick(x, x.files)}
	x.note("apply at once %+v", files)
	var versions [2]int
	var errs [2]error
	var both sync.WaitGroup
	for i, f := range files {
		in := x.input(f)
		both.Go(func() {
			var applied admin.Applied
			applied, errs[i] = api.Apply(x.Context(), x.gates[i].API(gatetest.AdminToken), in)
			versions[i] = applied.Version
		})
	}
	both.Wait()
	x.expect(fmt.Sprint(errs), "[<nil> <nil>]", "two applies")
	x.note("as versions %d", versions)
	known, second := slices.Concat(x.files, files), files[1]
	if versions[0] > versions[1] {
		slices.Reverse(files)
	}
	x.live(files[0])
	x.live(files[1])
	// Which came first is not the seed's choice, so go on from a file that is.
	x.check()
	x.apply(second)
	x.files = known
}

func (x *trial) failToApply() {
	f, g := x.edited(), x.gates[0]
	x.note("fail to apply %+v", f)
	g.ConfigTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && key.Sort == "head" {
			return storetest.ErrDown
		}
		return nil
	})
	defer g.ConfigTable.Fail(nil)
	if _, err := api.Apply(x.Context(), x.root(), x.input(f)); err == nil { // The file had nothing to save.
		x.live(f)
	}
}

// replaceAnAgent gives a name to a new agent, which at once repeats the old one's call.
func (x *trial) replaceAnAgent() {
	id, f := pick(x, agents), x.model.clone()
	old, exists := f.agents[id]
	if delete(f.agents, id); old.key != "" {
		x.apply(f)
	} else if exists {
		x.note("remove agent %s", id)
		assert.OK(api.RemoveAgent(x.Context(), x.root(), admin.EditRef{ID: id}))(x)
		x.live(f)
	}
	x.check()
	if successor := (agent{tenant: cmp.Or(old.tenant, pick(x, tenants)), scoped: x.IntN(2) == 0}); f.tenants[successor.tenant] {
		x.note("add agent %s %+v", id, successor)
		assert.OK(api.AddAgent(x.Context(), x.root(), admin.AddAgentInput{Agent: successor.entry(id)}))(x)
		f = f.clone()
		f.agents[id] = successor
		x.live(f)
		x.createKeyOf(admin.CreateKeyInput{Agent: id})
		x.settle()
		x.callWith(x.credentials[len(x.credentials)-1])
	}
}

// anOperator returns a credential for the admin API, which may have ended.
func (x *trial) anOperator() *credential {
	return pick(x, slices.DeleteFunc(slices.Clone(x.credentials), func(c *credential) bool { return !c.operator || c.cookie != "" }))
}

func (x *trial) addATenantOrOperator() {
	by, f, tenant, o := x.anOperator(), x.model.clone(), pick(x, tenants), x.newOperator()
	client, entry, want := pick(x, x.gates).API(by.secret), x.model.entry(by), "ok"
	if entry.id == "" {
		want = refused
	} else if entry.role != config.RoleAdmin || entry.tenant != "" {
		want = string(admin.ErrForbidden)
	}
	var err error
	switch {
	case !f.tenants[tenant]:
		_, err = api.AddTenant(x.Context(), client, admin.AddTenantInput{Tenant: tenantEntry(tenant)})
		f.tenants[tenant] = true
	case f.operator(o.id) < 0 && (o.group == "" || f.issuer):
		_, err = api.AddOperator(x.Context(), client, admin.AddOperatorInput{Operator: x.operatorEntry(o)})
		f.operators = append(f.operators, o)
	default:
		return
	}
	x.note("%s adds tenant %s or operator %+v", by.label, tenant, o)
	if x.expect(outcomeOf(err), want, "adding"); err == nil {
		x.live(f)
	}
}

// editFromAStaleView removes an agent that has been replaced since it was seen.
func (x *trial) editFromAStaleView() {
	version := func() int { return assert.Must(x.gates[0].Config.Load(x.Context(), nil)).Version }
	seen := version()
	if x.replaceAnAgent(); version() != seen {
		_, err := api.RemoveAgent(x.Context(), x.root(), admin.EditRef{ID: pick(x, agents), EditOptions: admin.EditOptions{IfVersion: &seen}})
		x.expect(outcomeOf(err), string(admin.ErrVersion), "an edit from a stale view")
	}
}

func (x *trial) allowOrRevoke() {
	f := x.model.clone()
	if f.putAllowed = !f.putAllowed; f.putAllowed {
		x.note("allow put")
		assert.OK(api.AllowTools(x.Context(), x.root(), admin.AllowInput{Tools: []string{"notes__put"}}))(x)
	} else {
		x.note("revoke put")
		assert.OK(api.RevokeTools(x.Context(), x.root(), admin.RevokeInput{Tools: []string{"notes__put"}}))(x)
	}
	x.live(f)
}

func (x *trial) createKey() {
	if id := pick(x, operators); x.model.operator(id) >= 0 {
		x.createKeyOf(admin.CreateKeyInput{Operator: id})
	} else if id := pick(x, agents); x.model.serials["agent "+id] != 0 {
		x.createKeyOf(admin.CreateKeyInput{Agent: id})
	}
}

func (x *trial) createKeyOf(in admin.CreateKeyInput) {
	key := assert.OK(api.CreateKey(x.Context(), x.root(), in))(x)
	holder := key.Key.Holder.String()
	label := fmt.Sprintf("key %d, of %s", len(x.credentials), holder)
	x.note("create %s", label)
	x.issue(credential{label: label, secret: key.Secret, operator: in.Operator != "", id: key.Key.ID, holder: holder, serial: x.model.serials[holder]})
}

func (x *trial) revokeKey() {
	c := pick(x, x.credentials)
	id := c.id
	for _, key := range assert.OK(api.Keys(x.Context(), x.root(), admin.KeyQuery{}))(x).Items {
		if key.FromFile && key.State == "active" && c.variable != "" && x.model.agents[key.Holder.ID].key == c.variable {
			id = key.ID
		}
	}
	if id != "" {
		x.note("revoke %s", c.label)
		assert.OK(api.RevokeKey(x.Context(), x.root(), admin.Ref{ID: id}))(x)
		x.model.revoked[c.secret] = true
	}
}

func (x *trial) signInToTheConsole() {
	person := credential{operator: true, groups: pick(x, [][]string{groups, groups[:1], groups[1:]}), serial: x.model.serials["issuer"]}
	x.issuer.SignInAs(issuertest.Claims{"groups": person.groups})
	person.label = fmt.Sprint("a person in ", person.groups)
	person.cookie = x.signIn(http.MethodGet, "sign-in/issuer?url="+url.QueryEscape(x.issuer.URL), nil)
	sessions := []credential{person}
	if key := *x.anOperator(); key.groups == nil {
		key.cookie = x.signIn(http.MethodPost, "sign-in", url.Values{"credential": {key.secret}})
		sessions = append(sessions, key)
	}
	for _, session := range sessions {
		session.label = fmt.Sprintf("session %d, of %s", len(x.credentials), session.label)
		x.note("begin %s", session.label)
		if x.expect(fmt.Sprint(session.cookie != ""), fmt.Sprint(x.model.entry(&session).id != ""), "signed in"); session.cookie != "" {
			x.issue(session)
		}
	}
}
