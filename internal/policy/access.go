package policy

import (
	"slices"
	"strconv"
	"strings"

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
}

// Key is equal for accesses of one Policy that list the same things.
func (a Access) Key() string {
	key := strconv.AppendBool(make([]byte, 0, 96), a.readOnly)
	add := func(texts ...string) {
		for _, text := range texts {
			key = strconv.AppendQuote(key, text)
		}
		key = append(key, ';')
	}
	add(a.caller.Tenant, a.caller.Agent, a.skill)
	add(a.caller.Skills...)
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
// has its scopes, and it is a declared read if the request is read-only.
func (a Access) Lists(server *config.Server, name string) bool {
	t := a.find(server, name)
	return t != nil && a.permits(a.requirementsOf(t))
}

func (a Access) permits(r requirements) bool {
	return len(a.missingScopes(r.scopes)) == 0 && (r.declaredRead || !a.readOnly)
}

func (a Access) find(server *config.Server, name string) *tool {
	if a.grant == nil || server == nil || !server.Enabled {
		return nil
	}
	t := a.policy.tools(server)[name]
	if t == nil || !a.granted(server, t) || !a.withinSkills(t.public) {
		return nil
	}
	return t
}

func (a Access) granted(server *config.Server, t *tool) bool {
	return a.grant.servers[server.ID] || a.grant.tools[t.public]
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
	return a.hasServerGrant(server) || a.seesAnyTool(server)
}

// hasServerGrant reports whether the caller has a server's prompts and resources, which a skill never names.
func (a Access) hasServerGrant(server *config.Server) bool {
	return a.grant != nil && server != nil && server.Enabled && a.skill == "" && a.grant.servers[server.ID]
}

func (a Access) seesAnyTool(server *config.Server) bool {
	return server != nil && slices.ContainsFunc(server.AllowTools, func(name string) bool { return a.Sees(server, name) })
}

// SeesPrompt reports whether one of a server's prompts exists for the caller.
func (a Access) SeesPrompt(server *config.Server, name string) bool {
	return a.hasServerGrant(server) && slices.Contains(server.AllowPrompts, name)
}

// SeesResource reports whether a URI, or a URI template, exists for the caller.
// A ui:// resource is part of a tool, so it comes with any tool of its server.
func (a Access) SeesResource(server *config.Server, uri string) bool {
	granted := a.hasServerGrant(server) || strings.HasPrefix(uri, "ui://") && a.seesAnyTool(server)
	return granted && slices.ContainsFunc(server.AllowResources, func(prefix string) bool { return underPrefix(prefix, uri) })
}

// SeesWorkflow reports whether a workflow exists for the caller: it sees the tool
// of every step and, if it has skills, one of them names the workflow.
func (a Access) SeesWorkflow(w *config.Workflow) bool {
	return w != nil && len(w.Steps) > 0 && a.withinSkills(a.workflowName(w)) && a.everyStep(w, a.Sees)
}

// ListsWorkflow is to SeesWorkflow as Lists is to Sees.
func (a Access) ListsWorkflow(w *config.Workflow) bool {
	return a.SeesWorkflow(w) && a.everyStep(w, a.Lists) && a.permits(a.requirementsOf(a.workflowTool(w)))
}

func (a Access) workflowName(w *config.Workflow) string {
	return a.policy.view.PublicName(config.Self, w.ID)
}

// workflowTool stands for the workflow itself, which does nothing but call its steps.
func (a Access) workflowTool(w *config.Workflow) *tool {
	return &tool{name: w.ID, public: a.workflowName(w), declaredRead: true}
}

func (a Access) everyStep(w *config.Workflow, holds func(*config.Server, string) bool) bool {
	return !slices.ContainsFunc(w.Steps, func(step config.Step) bool { return !holds(a.policy.view.FindTool(step.Tool)) })
}
