// Package config defines, checks and stores the one document that describes a gateway.
package config

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Document is a configuration as its author wrote it: no defaults filled in,
// no references resolved. Code that acts on one reads it through a View.
type Document struct {
	Settings  Settings   `json:"settings,omitzero"`
	Servers   []Server   `json:"servers,omitempty"`
	Tenants   []Tenant   `json:"tenants,omitempty"`
	Agents    []Agent    `json:"agents,omitempty"`
	Issuers   []Issuer   `json:"issuers,omitempty"`
	Clients   []Client   `json:"clients,omitempty"`
	Operators []Operator `json:"operators,omitempty"`
	Rules     []Rule     `json:"rules,omitempty"`
	Filters   []Filter   `json:"filters,omitempty"`
	Skills    []Skill    `json:"skills,omitempty"`
	Workflows []Workflow `json:"workflows,omitempty"`
	Sources   []Source   `json:"sources,omitempty"`
}

// A Tenant is a group of callers, and the most that any of them may use.
type Tenant struct {
	ID           string   `json:"id"`
	Description  string   `json:"description,omitzero"`
	AllowServers []string `json:"allow_servers,omitempty"` // all that these servers allowlist
	AllowTools   []string `json:"allow_tools,omitempty"`   // public names
	// AllowWorkflows grants workflows, by id, without the tools of their steps.
	AllowWorkflows []string `json:"allow_workflows,omitempty"`
	// Groups add to these grants, for the people who are in them.
	Groups []Group `json:"groups,omitempty"`
	// RequireApproval is the least risky class of call that waits for an operator.
	RequireApproval   ApprovalLevel `json:"require_approval,omitzero"`
	AllowSelfApproval bool          `json:"allow_self_approval,omitzero"`
	// ConfirmOwnCalls lets a person confirm their own call, after a fresh sign-in, where the approval level holds it.
	ConfirmOwnCalls bool `json:"confirm_own_calls,omitzero"`
	// MaxExtension is the longest time for which an approver may extend an approval to its tool. Zero allows none.
	MaxExtension *Duration `json:"max_extension,omitzero"`
	// TargetScope lists the domains and CIDR ranges that tools' targets may name.
	TargetScope []string  `json:"target_scope,omitempty"`
	RateLimit   RateLimit `json:"rate_limit,omitzero"`

	// PersonRateLimit is counted for each person, over all their clients.
	PersonRateLimit RateLimit `json:"person_rate_limit,omitzero"`
	// AfterUntrusted is what becomes of a marked caller's calls that could carry data out.
	AfterUntrusted      Containment `json:"after_untrusted,omitzero"`
	TrustedDestinations []string    `json:"trusted_destinations,omitempty"`
	MarkTTL             Duration    `json:"mark_ttl,omitzero"`
	AuditPayloads       Payloads    `json:"audit_payloads,omitzero"` // in place of the one in Settings
	Notices             []Notice    `json:"notices,omitempty"`
}

// DefaultMaxExtension is a working day.
const DefaultMaxExtension = Duration(8 * time.Hour)

// LongestExtension returns MaxExtension or its default.
func (t Tenant) LongestExtension() Duration {
	if t.MaxExtension == nil {
		return DefaultMaxExtension
	}
	return *t.MaxExtension
}

// A Group is what a tenant grants to the people whose issuer puts them in a group of that name.
type Group struct {
	Name           string   `json:"name"`
	AllowServers   []string `json:"allow_servers,omitempty"`
	AllowTools     []string `json:"allow_tools,omitempty"`
	AllowWorkflows []string `json:"allow_workflows,omitempty"`
}

// An ApprovalLevel says which calls need approval.
type ApprovalLevel string

// The approval levels.
const (
	ApproveNone        ApprovalLevel = "none"
	ApproveDestructive ApprovalLevel = "destructive"
	ApproveWrite       ApprovalLevel = "write"
	ApproveAll         ApprovalLevel = "all"
)

// A RateLimit allows Calls in each period. The zero value is no limit.
type RateLimit struct {
	Calls int      `json:"calls"`
	Per   Duration `json:"per,omitzero"`
}

// An Agent is a caller that holds keys, or a profile that tokens map to.
type Agent struct {
	ID          string   `json:"id"`
	Tenant      string   `json:"tenant"`
	Description string   `json:"description,omitzero"`
	Owner       string   `json:"owner,omitzero"` // the operator or person who is responsible for its keys
	Scopes      []string `json:"scopes,omitempty"`
	ReadOnly    bool     `json:"read_only,omitzero"`
	// Key is a ${VAR} reference, read and hashed where the file is applied.
	Key            string    `json:"key,omitzero"`
	Skills         []string  `json:"skills,omitempty"`
	AllowWorkflows []string  `json:"allow_workflows,omitempty"` // as a tenant's
	SystemPrompt   string    `json:"system_prompt,omitzero"`
	RateLimit      RateLimit `json:"rate_limit,omitzero"`
	MarkScope      MarkScope `json:"mark_scope,omitzero"`
}

// A Rule is Cedar text whose forbid policies refuse a call or make it wait for approval.
type Rule struct {
	ID      string     `json:"id"`
	Action  RuleAction `json:"action,omitzero"`
	Message string     `json:"message,omitzero"` // told to the caller
	Cedar   string     `json:"cedar"`
}

// A RuleAction is what happens to a call that a rule matches.
type RuleAction string

// The rule actions.
const (
	RuleForbid          RuleAction = "forbid"
	RuleRequireApproval RuleAction = "require_approval"
)

// A Skill is a named set of tools and prompts.
type Skill struct {
	ID          string   `json:"id"`
	Description string   `json:"description,omitzero"`
	Tenants     Subset   `json:"tenants,omitzero"`  // the only ones that may use it
	Tools       []string `json:"tools,omitempty"`   // public names, workflows included
	Servers     []string `json:"servers,omitempty"` // every tool that these allow
	// AllowWorkflows grants workflows to the agents that are given the skill, without the tools of their steps.
	AllowWorkflows []string                `json:"allow_workflows,omitempty"`
	AllowPrompts   Subset                  `json:"allow_prompts,omitzero"`   // public names of servers' prompts
	AllowResources Subset                  `json:"allow_resources,omitzero"` // URI prefixes
	Scopes         []string                `json:"scopes,omitempty"`
	Overrides      map[string]ToolOverride `json:"overrides,omitempty"` // by public name
	Prompts        []Prompt                `json:"prompts,omitempty"`
}

// A Subset is a list that narrows. Left out it narrows nothing, and empty it leaves nothing.
type Subset []string

// A ToolOverride tightens what a tool's server says about it.
type ToolOverride struct {
	Effect          Effect    `json:"effect,omitzero"`
	Scopes          []string  `json:"scopes,omitempty"`
	RequireApproval bool      `json:"require_approval,omitzero"`
	Timeout         Duration  `json:"timeout,omitzero"`
	RateLimit       RateLimit `json:"rate_limit,omitzero"`
}

// A Prompt is a template in which {{name}} stands for an argument.
type Prompt struct {
	Name        string           `json:"name"`
	Description string           `json:"description,omitzero"`
	Arguments   []PromptArgument `json:"arguments,omitempty"`
	Template    string           `json:"template"`
}

// A PromptArgument is one placeholder of a Prompt.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	Required    bool   `json:"required,omitzero"`
}

// A Workflow is a short sequence of tool calls that appears as one tool.
type Workflow struct {
	ID          string         `json:"id"`
	Description string         `json:"description,omitzero"`
	Tenants     Subset         `json:"tenants,omitzero"` // the only ones that may use it
	InputSchema jsontext.Value `json:"input_schema,omitzero"`
	Steps       []Step         `json:"steps"`
}

// Schema returns the schema of the workflow's input.
func (w *Workflow) Schema() jsontext.Value {
	if w.InputSchema == nil {
		return jsontext.Value(`{"type":"object"}`)
	}
	return w.InputSchema
}

// IsOpenTo reports whether the workflow is not limited to other tenants.
func (w *Workflow) IsOpenTo(tenant string) bool {
	return len(w.Tenants) == 0 || slices.Contains(w.Tenants, tenant)
}

// A Step is one call of a Workflow.
type Step struct {
	ID   string `json:"id"`
	Tool string `json:"tool"` // a public name
	// Arguments may hold {{input.path}} and {{steps.id.path}} in their strings.
	Arguments jsontext.Value `json:"arguments,omitzero"`
}

// A Source is a place where servers announce themselves.
type Source struct {
	ID        string     `json:"id"`
	Type      SourceType `json:"type"`
	Namespace string     `json:"namespace,omitzero"` // cloud-map
	Service   string     `json:"service,omitzero"`   // cloud-map
	Name      string     `json:"name,omitzero"`      // dns-srv: the record, such as _mcp._tcp.example.com
	Scheme    string     `json:"scheme,omitzero"`
	Path      string     `json:"path,omitzero"`
	Network   Network    `json:"network,omitzero"`
}

// A SourceType is a kind of Source.
type SourceType string

// The source types.
const (
	SourceCloudMap SourceType = "cloud-map"
	SourceDNS      SourceType = "dns-srv"
)
