package model

import (
	"fmt"
	"maps"
	"slices"

	"mcpgate/internal/config"
)

// A file is all that the test varies in the configuration.
type file struct {
	tenants               map[string]bool
	agents                map[string]agent
	operators             []operator // the first match wins
	issuer                bool
	putAllowed, putScoped bool
}

type agent struct {
	tenant string
	scoped bool
	key    string // a variable, or ""
}

type operator struct {
	id, tenant string
	role       config.Role
	group      string // of those who sign in at the issuer, or ""
	key        string
}

func (f file) clone() file {
	f.tenants, f.agents, f.operators = maps.Clone(f.tenants), maps.Clone(f.agents), slices.Clone(f.operators)
	return f
}

func (f file) operator(id string) int {
	return slices.IndexFunc(f.operators, func(o operator) bool { return o.id == id })
}

// holders maps each name to what cannot change without making it someone else's.
func (f file) holders() map[string]string {
	all := map[string]string{}
	for id := range f.tenants {
		all["tenant "+id] = ""
	}
	for id, a := range f.agents {
		all["agent "+id] = a.tenant
	}
	for _, o := range f.operators {
		all["operator "+o.id] = o.tenant + " " + o.group
	}
	if f.issuer {
		all["issuer"] = ""
	}
	return all
}

// A model is the live file, and a number for each holder that no other has ever had.
type model struct {
	file
	serials map[string]int
	last    int
	revoked map[string]bool // by secret
}

func (m *model) become(next file) {
	was, serials := m.holders(), map[string]int{}
	for name, now := range next.holders() {
		if then, existed := was[name]; existed && then == now {
			serials[name] = m.serials[name]
		} else {
			m.last++
			serials[name] = m.last
		}
	}
	m.file, m.serials = next.clone(), serials
}

// A credential is something that was issued, whether or not it still works.
type credential struct {
	label    string
	secret   string
	operator bool // it is for the admin API or the console

	id       string   // of a created key
	holder   string   // of a created key, as in model.serials
	serial   int      // of that holder, or for a person's session of the issuer
	variable string   // of a file's key
	groups   []string // of a person
	tenant   string   // that a caller's token claims
	cookie   string   // of a console session
}

// A caller is whom a credential stands for at the MCP endpoint. The zero value is nobody.
type caller struct {
	serial int // of the agent, or for a token of the tenant
	tenant string
	scoped bool
}

func (m *model) caller(c *credential) caller {
	if c.tenant != "" && m.issuer && m.tenants[c.tenant] {
		return caller{m.serials["tenant "+c.tenant], c.tenant, false}
	}
	for id, a := range m.agents {
		if m.isKeyOf(c, "agent "+id, a.key) {
			return caller{m.serials["agent "+id], a.tenant, a.scoped}
		}
	}
	return caller{}
}

func (m *model) isKeyOf(c *credential, holder, variable string) bool {
	return !m.revoked[c.secret] && (c.holder == holder && c.serial == m.serials[holder] || c.variable != "" && c.variable == variable)
}

// entry returns the operator that a credential acts as, or the zero value.
func (m *model) entry(c *credential) operator {
	if c.groups != nil && c.cookie != "" && c.serial != m.serials["issuer"] {
		return operator{}
	}
	for _, o := range m.operators {
		if slices.Contains(c.groups, o.group) || m.isKeyOf(c, "operator "+o.id, o.key) {
			return o
		}
	}
	return operator{}
}

const refused = "refused"

// can says in a few words what a credential can do.
func (m *model) can(c *credential) string {
	if c.operator {
		o := m.entry(c)
		if o.id == "" {
			return refused
		}
		if c.cookie != "" {
			return string(o.role)
		}
		return fmt.Sprintf("%s of %q", o.role, o.tenant)
	}
	who := m.caller(c)
	if who.serial == 0 {
		return refused
	}
	if m.putAllowed && (who.scoped || !m.putScoped) {
		return "put: ok"
	}
	return "put: no"
}
