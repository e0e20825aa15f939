package judge

import (
	"context"
	"errors"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A NotFoundError is the answer for what does not exist, and equally for what the
// caller may not see. Only the record's rule tells them apart.
type NotFoundError struct {
	Kind       Kind
	Name, Rule string
}

// RuleAllowlist is the rule of a name that the caller does not see.
const RuleAllowlist = "allowlist"

const (
	ruleAmbiguous     = "uri.ambiguous"
	ruleNotAdvertised = "catalog.not_advertised"
	ruleInvalid       = "catalog.withheld"
	ruleWithdrawn     = "catalog.withdrawn"
	rulePin           = "pin"
	ruleAppOnly       = "tool.visibility"
	ruleGuard         = "tool.guard"
)

// Advice returns what a caller may be told beyond the name, with a leading space, or "".
func (e *NotFoundError) Advice() string {
	if e.Rule != ruleAmbiguous {
		return ""
	}
	return ` (servers would read this URI in different ways: write it in full, with a plain host, no ".." and no control character)`
}

func (e *NotFoundError) Error() string { return "unknown " + string(e.Kind) }

// ErrWithdrawn means that the target's server has no catalog that may be used. Policy can still judge the call.
var ErrWithdrawn = errors.New("the server's catalog is withdrawn")

// Resolve finds what a name on the endpoint stands for, among what the caller may see.
func (j Judge) Resolve(ctx context.Context, kind Kind, name string) (t Target, err error) {
	t = j.LookUp(kind, name)
	_, isOwn := j.view().OwnName(name)
	switch {
	case kind == Resource:
		return j.resolveResource(ctx, t, name)
	case isOwn && (kind == Tool || j.Server == ""):
		return j.resolveOwn(kind, name)
	case t.Server == nil, kind == Tool && !j.Access.Sees(t.Server, t.Name), kind == Prompt && !j.Access.SeesPrompt(t.Server, t.Name):
		return t, &NotFoundError{kind, name, RuleAllowlist}
	}
	if t, err = j.withCatalog(ctx, t); err != nil {
		return t, err
	}
	if kind == Prompt {
		if t.Catalog.PromptChanged(t.Name) {
			err = definitionChanged(kind, name)
		}
		return t, err
	}
	switch tool := t.Catalog.Tool(t.Name).For(t.Server); {
	case tool == nil:
		return t, &NotFoundError{kind, name, ruleNotAdvertised}
	case tool.AppOnly && j.Broker:
		return t, &NotFoundError{kind, name, ruleAppOnly}
	case tool.Changed:
		return t, definitionChanged(kind, name)
	case tool.Invalid != "":
		return t, &NotFoundError{kind, name, ruleInvalid}
	case Unguarded(t.Server, tool) != "":
		return t, &NotFoundError{kind, name, ruleGuard}
	default:
		t.Tool = tool
		return t, nil
	}
}

func definitionChanged(kind Kind, name string) error {
	return refusal.New(refusal.DefinitionChanged, rulePin,
		"The definition of %s has changed, and it is withheld until an operator accepts the change. Use another %s, or tell the user.", name, kind)
}

// LookUp finds a name's server in the configuration, whether or not the caller may see it.
func (j Judge) LookUp(kind Kind, name string) Target {
	t, view := Target{Kind: kind, Public: name}, j.view()
	switch {
	case kind != Tool && kind != Prompt:
	case j.Server != "":
		if t.Server, t.Name = view.Server(j.Server), name; t.Server != nil {
			t.Public = view.PublicName(j.Server, name)
		}
	case kind == Tool:
		t.Server, t.Name = view.FindTool(name)
	default:
		t.Server, t.Name = view.FindPrompt(name)
	}
	return t
}

// resolveOwn finds a workflow, or one of the gateway's own prompts or resources. The endpoint of one server has none.
func (j Judge) resolveOwn(kind Kind, public string) (Target, error) {
	t, exists := j.ownTarget(kind, public), false
	switch {
	case j.Server != "":
	case kind == Resource:
		exists = slices.ContainsFunc(j.Access.OwnResources(), func(r policy.OwnResource) bool { return r.URI == public })
	case kind == Prompt:
		exists = slices.ContainsFunc(j.Access.OwnPrompts(), func(p policy.OwnPrompt) bool { return p.Public == public })
	default:
		t.Workflow = j.view().Workflow(t.Name)
		exists = j.Access.SeesWorkflow(t.Workflow)
	}
	if !exists {
		return Target{Kind: kind, Public: public}, &NotFoundError{kind, public, RuleAllowlist}
	}
	return t, nil
}

func (j Judge) ownTarget(kind Kind, public string) Target {
	t := Target{Kind: kind, Public: public, Name: public, Own: true}
	if kind != Resource {
		t.Name, _ = j.view().OwnName(public)
	}
	return t
}

func (j Judge) withCatalog(ctx context.Context, t Target) (_ Target, err error) {
	if t.Kind == Tool {
		t.Catalog, t.Stale, err = j.Catalogs.GetFor(ctx, t.Server, t.Name)
	} else {
		t.Catalog, t.Stale, err = j.Catalogs.Get(ctx, t.Server)
	}
	if err == nil && (t.Catalog == nil || t.Catalog.Withdrawn(t.Server) != "") {
		err = ErrWithdrawn
	}
	return t, err
}

// Lists reports whether an advertised tool belongs in the endpoint's list.
func (j Judge) Lists(server *config.Server, tool *catalog.Served) bool {
	// Under its original name, an upstream's tool must not pass for the gateway's.
	_, reserved := j.view().OwnName(tool.Name)
	return !tool.Withheld() && j.Access.Lists(server, tool.Name) && (!reserved || j.Server == "") && Unguarded(server, tool) == ""
}
