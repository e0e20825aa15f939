// Package rule checks and evaluates the Cedar policies that forbid calls.
package rule

import (
	"errors"
	"fmt"

	"mcpgate/internal/mcp/uri"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
	"github.com/go-json-experiment/json/jsontext"
)

// The entity types of the model.
const (
	TypeAgent    = "Agent"
	TypeTenant   = "Tenant"
	TypeAction   = "Action"
	TypeServer   = "Server"
	TypeTool     = "Tool"
	TypePrompt   = "Prompt"
	TypeResource = "Resource"
)

// The actions of the model.
const (
	ActionCall         = "call"
	ActionGetPrompt    = "get_prompt"
	ActionReadResource = "read_resource"
	ActionComplete     = "complete"
)

// An Entity is something that a rule names, such as Tool::"github__get_issue".
type Entity struct{ Type, ID string }

// A Request is a call as rules see it.
type Request struct {
	Tenant, Agent, Person, Issuer, Subject string
	Scopes                                 []string
	Groups                                 []string // sorted
	// MayBeIn is set if Groups are not all. A rule that asks about a group for which it holds, or about the whole set, ends in ErrUnknownGroup.
	MayBeIn func(group string) bool
	// Marked is asked only if a condition reaches principal.marked. If that is not known, the rule ends in ErrUnknown.
	Marked func() (marked, known bool)

	Action   string
	Resource Entity // a tool or prompt by its public name, or a resource by its URI
	Server   string
	Name     string // the upstream's own name for the resource
	IsPrefix bool   // Name stands for every URI that starts with it, so a rule that compares it may end in ErrUnknown
	Effect   string

	Arguments jsontext.Value
	// Unknown, if set, reports the values in Arguments that are placeholders for the real ones.
	// A rule that needs one ends in ErrUnknown. It is asked about nil for
	// the arguments as a whole.
	Unknown func(jsontext.Value) bool
}

// ErrUnknown means that a rule needs an argument whose value is not known.
var ErrUnknown = errors.New("it needs an argument that is not known")

// A Rule is one or more forbid policies.
type Rule struct {
	policies []ast.IsNode
	entities []Entity
	// fields are the names that it may look up in an object that was converted whole.
	fields []string
	uses   []Use
	groups []string
	// otherGroupReads counts the reads of principal.groups that look for no group by name.
	otherGroupReads int
	personal        bool
	readsMark       bool
	readsScopes     bool
}

// A Use is what one policy names, and the arguments that it reads, as dotted paths.
type Use struct {
	Tools, Servers []string
	Names          []string // that it compares resource.name with
	Arguments      []string
}

// Parse reads a rule, and refuses one that is sure to fail or can never match.
func Parse(text string) (*Rule, error) {
	policies, err := cedar.NewPolicyListFromBytes("", []byte(text))
	if err != nil {
		return nil, explainSyntax(text, err)
	}
	if len(policies) == 0 {
		return nil, errors.New("holds no policy; write one like forbid (principal, action, resource) when { ... };")
	}
	rule := new(Rule)
	for _, policy := range policies {
		tree := (*ast.Policy)(policy.AST())
		if err := rule.inspect(tree); err != nil {
			return nil, fmt.Errorf("the policy at line %d of the rule: %w", tree.Position.Line, err)
		}
		rule.policies = append(rule.policies, eval.PolicyToNode(tree).AsIsNode())
	}
	return rule, nil
}

// Entities returns what the rule names, so that each can be checked to exist.
func (r *Rule) Entities() []Entity { return r.entities }

// Uses returns one for each policy.
func (r *Rule) Uses() []Use { return r.uses }

// Groups returns those that the rule looks for by name in principal.groups.
func (r *Rule) Groups() []string { return r.groups }

// ReadsAllGroups reports whether any other group may bear on the rule.
func (r *Rule) ReadsAllGroups() bool { return r.otherGroupReads > 0 }

// IsPersonal reports whether the rule reads an agent's id or its person, and so may tell apart agents that it does not name.
func (r *Rule) IsPersonal() bool { return r.personal }

// ReadsMark reports whether the rule reads principal.marked.
func (r *Rule) ReadsMark() bool { return r.readsMark }

// ReadsScopes reports whether the rule reads principal.scopes.
func (r *Rule) ReadsScopes() bool { return r.readsScopes }

// Matches reports whether any of the rule's policies applies to the request.
// After an error, which quotes no argument's value, the call must be refused.
func (r *Rule) Matches(request *Request) (bool, error) {
	e := evaluation{rule: r, request: request}
	matched, err := e.anyPolicy()
	if err == nil && !matched && e.inexact {
		// Most upstreams read 6.99999999999999999999 as 7, so the rule must hold for that too.
		e.rounded = true
		matched, err = e.anyPolicy()
	}
	for err == nil && !matched && e.readsURI && e.reading < uri.Hostless {
		e.reading++
		matched, err = e.anyPolicy()
	}
	return matched, err
}

func uid(kind, id string) types.EntityUID {
	return types.NewEntityUID(types.EntityType(kind), types.String(id))
}

// entities gives Cedar the principal and the resource, when it asks for them.
type entities Request

func (r *entities) parent(id types.EntityUID) (_ types.EntityUID, ok bool) {
	switch id {
	case uid(TypeAgent, r.Agent):
		return uid(TypeTenant, r.Tenant), true
	case uid(r.Resource.Type, r.Resource.ID):
		return uid(TypeServer, r.Server), true
	}
	return types.EntityUID{}, false
}

func (r *entities) Get(id types.EntityUID) (types.Entity, bool) {
	parent, _ := r.parent(id)
	switch id {
	case uid(TypeAgent, r.Agent):
		return types.Entity{UID: id, Parents: types.NewEntityUIDSet(parent), Attributes: types.NewRecord(types.RecordMap{
			"agent": types.String(r.Agent), "tenant": types.String(r.Tenant), "person": types.String(r.Person),
			"issuer": types.String(r.Issuer), "subject": types.String(r.Subject), "scopes": setOf(r.Scopes),
		})}, true
	case uid(r.Resource.Type, r.Resource.ID):
		return types.Entity{UID: id, Parents: types.NewEntityUIDSet(parent), Attributes: types.NewRecord(types.RecordMap{
			"server": types.String(r.Server), "name": types.String(r.Name), "effect": types.String(r.Effect),
		})}, true
	}
	return types.Entity{}, false
}
