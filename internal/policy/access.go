package policy

import (
	"slices"
	"strconv"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// An Access is what one request of one caller may see and do.
type Access struct {
	policy   *Policy
	caller   identity.Caller
	grant    *grant // nil if the tenant is gone
	readOnly bool
	skill    string
	steps    *config.Workflow // set for the calls of its steps
	mark     Mark

	recalled, atMost bool // see Recalling and AtMost
	groupsVersion    int

	scopesUnknown bool
}

// Caller returns whose access it is.
func (a Access) Caller() identity.Caller { return a.caller }

// Policy returns the policy that gave it.
func (a Access) Policy() *Policy { return a.policy }

// Key is equal for accesses of one Policy that list the same things.
func (a Access) Key() string {
	key := strconv.AppendBool(make([]byte, 0, 96), a.readOnly)
	add := func(texts ...string) {
		for _, text := range texts {
			key = strconv.AppendQuote(key, text)
		}
		key = append(key, ';')
	}
	key = strconv.AppendBool(key, a.caller.StepUpAt(a.policy.view, nil) != nil)
	key = strconv.AppendBool(key, a.caller.GroupsUnknown)
	add(a.caller.Tenant, a.caller.Agent, a.skill)
	add(a.caller.Skills...)
	add(a.listedBy()...)
	if len(a.caller.Scopes) > 0 {
		// Scopes that nothing requires are left out, so that tokens share lists.
		required := a.policy.scopes()
		held := slices.DeleteFunc(slices.Clone(a.caller.Scopes), func(scope string) bool { return !required[scope] })
		slices.Sort(held)
		add(slices.Compact(held)...)
	}
	return string(key)
}

// Sees reports whether a tool exists for the caller. If not, answer as for an unknown name.
func (a Access) Sees(server *config.Server, name string) bool {
	return a.find(server, name) != nil
}

// Lists reports whether a tool belongs in the caller's lists: it is seen, the caller
// has its scopes or can step up to them, and it is a declared read if the request is read-only.
func (a Access) Lists(server *config.Server, name string) bool {
	t := a.find(server, name)
	return t != nil && a.permits(a.requirementsOf(t))
}

func (a Access) permits(r requirements) bool {
	missing := a.missingScopes(r.scopes)
	return (len(missing) == 0 || a.caller.StepUpAt(a.policy.view, missing) != nil) && (r.declaredRead || !a.readOnly)
}

func (a Access) find(server *config.Server, name string) *tool {
	if a.grant == nil || server == nil || !server.Enabled {
		return nil
	}
	t := a.policy.tool(server, name)
	if t == nil || !a.reaches(server, t) {
		return nil
	}
	return t
}

func (a Access) reaches(server *config.Server, t *tool) bool {
	return a.granted(server, t) && a.withinSkills(t.public) ||
		a.steps != nil && slices.ContainsFunc(a.steps.Steps, func(step config.Step) bool { return step.Tool == t.public })
}

func (a Access) granted(server *config.Server, t *tool) bool {
	return a.grant.tools[t.public] || a.grantedWhole(server) || a.groupAmong(a.grant.groups.tools[t.public]) != ""
}

func (a Access) grantedWhole(server *config.Server) bool {
	return a.grant.servers[server.ID] || a.groupAmong(a.grant.groups.servers[server.ID]) != ""
}

func (a Access) missingScopes(required []string) (missing []string) {
	for _, scope := range required {
		if !slices.Contains(a.caller.Scopes, scope) && !slices.Contains(missing, scope) {
			missing = append(missing, scope)
		}
	}
	return missing
}

// SeesServer reports whether anything of a server exists for the caller.
func (a Access) SeesServer(server *config.Server) bool {
	return a.skill == "" && a.hasServerGrant(server) || a.seesAnyTool(server) || a.seesAnyRead(server)
}

// hasServerGrant reports whether the caller's tenant, or one of their groups, has a server's prompts and resources.
func (a Access) hasServerGrant(server *config.Server) bool {
	return a.grant != nil && server != nil && server.Enabled && a.grantedWhole(server)
}

func (a Access) seesAnyTool(server *config.Server) bool {
	return server != nil && slices.ContainsFunc(server.AllowTools, func(name string) bool { return a.Sees(server, name) })
}

func (a Access) seesAnyRead(server *config.Server) bool {
	return a.hasServerGrant(server) &&
		(slices.ContainsFunc(server.AllowPrompts, func(name string) bool { return a.SeesPrompt(server, name) }) || len(a.ResourcePrefixes(server)) > 0)
}
