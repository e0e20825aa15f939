// Package policy decides what a caller may see and call. It is pure: a
// configuration, a caller and a call go in, and a decision comes out.
package policy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"mcpgate/internal/config"
	"mcpgate/internal/config/destination"
	"mcpgate/internal/config/target"
	"mcpgate/internal/identity"
)

// A Policy makes the decisions of one config.View. It indexes each part of the view at first use.
type Policy struct {
	view         *config.View
	rules        func() []compiledRule
	ruleGroups   func() []string // that rules name, sorted
	scopes       func() set      // every scope that something requires
	skillTenants func() map[string][]string
	positions    func() map[*config.Server]int
	grantees     func() map[string][]*config.Tenant
	agents       func() map[string][]*config.Agent
	granted      sync.Map // *config.Tenant to its GrantedServers
	servers      sync.Map // *config.Server to map[string]*tool
	tenants      sync.Map // *config.Tenant to *grant
	skills       sync.Map // *config.Skill to the set of its tools
}

// New returns the policy of a view.
func New(view *config.View) *Policy {
	rules := sync.OnceValue(func() []compiledRule { return compileRules(view) })
	p := &Policy{
		view:         view,
		rules:        rules,
		ruleGroups:   sync.OnceValue(func() []string { return groupsInRules(rules()) }),
		scopes:       sync.OnceValue(func() set { return requiredScopes(view) }),
		skillTenants: sync.OnceValue(view.SkillTenants),
		positions:    sync.OnceValue(func() map[*config.Server]int { return serverPositions(view) }),
		agents:       sync.OnceValue(func() map[string][]*config.Agent { return agentsByTenant(view) }),
	}
	p.grantees = sync.OnceValue(p.indexGrantees)
	return p
}

// View returns the configuration that it decides by.
func (p *Policy) View() *config.View { return p.view }

// Scopes returns every scope that something requires.
func (p *Policy) Scopes() []string { return slices.Sorted(maps.Keys(p.scopes())) }

// A Restriction is what a request gives up of its caller's access.
type Restriction struct {
	ReadOnly bool
	Skill    string // the one skill that the endpoint serves
}

// For returns a caller's access. A caller whose tenant is gone has none.
func (p *Policy) For(caller identity.Caller, n Restriction) Access {
	return Access{policy: p, caller: caller, grant: p.grant(caller.Tenant), readOnly: caller.ReadOnly || n.ReadOnly, skill: n.Skill}
}

type set map[string]bool

func (s set) add(members []string) set {
	for _, member := range members {
		s[member] = true
	}
	return s
}

// A grant is a tenant with its allowlists as sets and its target scope and trusted destinations parsed.
type grant struct {
	*config.Tenant
	servers, tools set
	groups         groupGrants
	scope          target.Scope
	trusted        destination.Set
}

func (p *Policy) grant(id string) *grant {
	tenant := p.view.Tenant(id)
	if tenant == nil {
		return nil
	}
	return memo(&p.tenants, tenant, func() *grant {
		scope, _ := target.ParseScope(tenant.TargetScope)           // A faulty scope is empty, and refuses every target.
		trusted, _ := destination.Parse(tenant.TrustedDestinations) // Likewise.
		return &grant{tenant, set{}.add(tenant.AllowServers), set{}.add(tenant.AllowTools), p.groupGrantsOf(tenant), scope, trusted}
	})
}

// A tool is an allowlisted tool, and what its server's entry says of it.
type tool struct {
	*config.Tool // shared by all that have no entry, as most do not
	name, public string
	declaredRead bool
}

// An allowlist holds a server's tools. Each is made at its first use, since a call needs one of what may be thousands.
type allowlist struct {
	positions map[string]int
	reads     set
	tools     []atomic.Pointer[tool]
}

// tool returns nil for a name that is not allowlisted.
func (p *Policy) tool(server *config.Server, name string) *tool {
	list := memo(&p.servers, server, func() allowlist {
		positions := make(map[string]int, len(server.AllowTools))
		for i, name := range server.AllowTools {
			positions[name] = i
		}
		return allowlist{positions, set{}.add(server.ReadOnlyTools), make([]atomic.Pointer[tool], len(server.AllowTools))}
	})
	at, allowed := list.positions[name]
	if !allowed {
		return nil
	}
	if list.tools[at].Load() == nil {
		name = server.AllowTools[at] // The caller's may alias a whole request.
		list.tools[at].CompareAndSwap(nil, &tool{entryOf(server, name), name, p.view.PublicName(server.ID, name), list.reads[name]})
	}
	return list.tools[at].Load()
}

var noEntry config.Tool

func entryOf(server *config.Server, name string) *config.Tool {
	if entry, ok := server.Tools[name]; ok {
		return new(entry)
	}
	return &noEntry
}

func (p *Policy) skillHas(skill *config.Skill, public string) bool {
	return skill != nil && memo(&p.skills, skill, func() set { return set{}.add(p.view.SkillTools(skill)) })[public]
}

func memo[K, V any](m *sync.Map, key *K, build func() V) V {
	stored, ok := m.Load(key)
	if !ok {
		stored, _ = m.LoadOrStore(key, build())
	}
	value, _ := stored.(V)
	return value
}

func requiredScopes(view *config.View) set {
	scopes := set{}
	for i := range view.Servers {
		for _, declared := range view.Servers[i].Tools {
			scopes.add(declared.Scopes)
		}
	}
	for _, skill := range view.Skills {
		scopes.add(skill.Scopes)
		for _, override := range skill.Overrides {
			scopes.add(override.Scopes)
		}
	}
	return scopes
}
