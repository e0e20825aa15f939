package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
)

// A Verdict is how a call fares at one check, or at all of them.
type Verdict string

// The verdicts, mildest first.
const (
	Allowed       Verdict = "allowed"
	Depends       Verdict = "depends" // on the arguments
	NeedsApproval Verdict = "needs_approval"
	Refused       Verdict = "refused"
	Hidden        Verdict = "hidden" // answered as if it did not exist
)

// An Explanation is what a caller's call would meet.
type Explanation struct {
	Verdict Verdict `json:"verdict"`
	Lines   []Line  `json:"lines"`
}

// A Line is one check of an Explanation.
type Line struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

func (l Line) String() string { return l.Check + ": " + l.Detail }

// Because returns the first line that has the Explanation's verdict, or the zero Line.
func (e *Explanation) Because() Line {
	if at := slices.IndexFunc(e.Lines, func(l Line) bool { return l.Verdict == e.Verdict }); at >= 0 {
		return e.Lines[at]
	}
	return Line{}
}

// Add adds a line, whose verdict becomes the Explanation's if it is worse.
func (e *Explanation) Add(check string, verdict Verdict, format string, args ...any) {
	e.Lines = append(e.Lines, Line{check, verdict, fmt.Sprintf(format, args...)})
	if order := []Verdict{Allowed, Depends, NeedsApproval, Refused, Hidden}; slices.Index(order, verdict) > slices.Index(order, e.Verdict) {
		e.Verdict = verdict
	}
}

// Explain lists the checks that a call of the tool would meet, whatever its arguments.
// It is for operators: it tells what Sees keeps from the caller.
func (a Access) Explain(server *config.Server, name string, annotations jsontext.Value) []Line {
	var e Explanation
	t := a.find(server, name)
	if t == nil {
		e.Add("grant", Hidden, "%s", a.whyHidden(server, name))
		return e.Lines
	}
	required := a.requirementsOf(t)
	d := a.baseDecision(Call{Server: server, Tool: name, Annotations: annotations}, t, required)
	e.Add("grant", Allowed, "%s", a.ExplainGrant(server, name))
	e.Add("effect", Allowed, "%s", describeEffect(&d, server))
	a.explainCaller(&e, required)
	a.explainArguments(&e, server, t)
	a.explainRules(&e, server, t, &d)
	a.explainUntrusted(&e, server, t, &d)
	if d.Approval != "" {
		e.Add("approval", NeedsApproval, "asked for by %s; the tenant's level is %s", strings.Join(d.Approvals, " and "), a.grant.RequireApproval)
	} else {
		e.Add("approval", Allowed, "not needed at the tenant's level, which is %s", a.grant.RequireApproval)
	}
	for _, limit := range d.Limits {
		e.Add("rate limit", Allowed, "%s", limit)
	}
	e.Add("timeout", Allowed, "%s", config.Duration(d.Timeout))
	return e.Lines
}

// ExplainGrant says why a tool that the caller sees is the caller's. The tenant's own grant comes before a group's.
func (a Access) ExplainGrant(server *config.Server, name string) string {
	public := a.policy.view.PublicName(server.ID, name)
	switch {
	case a.steps != nil:
		return "it is a step of workflow " + a.steps.ID
	case a.grant.servers[server.ID] || !a.grant.tools[public] && a.grantedWhole(server):
		return a.serverHolder(server) + " has " + server.ID + " in allow_servers"
	}
	return a.holderOf(a.grant.tools[public], a.grant.groups.tools[public]) + " has " + public + " in allow_tools"
}

func (a Access) serverHolder(server *config.Server) string {
	return a.holderOf(a.grant.servers[server.ID], a.grant.groups.servers[server.ID])
}

// onlyIn ends a sentence on something that the caller was not granted, with the groups that were.
func onlyIn(groups ...[]string) string {
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(groups...))))
	if len(names) == 0 {
		return ""
	}
	return "; it is granted to people in these groups: " + joinFirst(names, 10)
}

// ExplainRead lists the checks that a decision on a prompt or a resource has met. server is nil for the gateway's own.
func (a Access) ExplainRead(server *config.Server, d Decision) []Line {
	var e Explanation
	if server == nil {
		e.Add("grant", Allowed, "it is the gateway's own")
	} else {
		e.Add("grant", Allowed, "server %s allows it, and %s has that server", server.ID, cmp.Or(a.serverHolder(server), "tenant "+a.caller.Tenant))
	}
	for _, check := range d.Undecided {
		if check == RuleUntrusted {
			e.Add(CheckUntrusted, Depends, "a marked caller's read is held unless its host is trusted")
		} else {
			e.Add(check, Depends, "it applies to some requests")
		}
	}
	if d.Refusal != nil {
		e.Add(d.Refusal.Rule, Refused, "%s", d.Refusal.Message)
	} else if d.Approval != "" {
		e.Add("approval", NeedsApproval, "asked for by %s", strings.Join(d.Approvals, " and "))
	}
	return e.Lines
}

// ExplainWorkflowGrant says why a workflow that the caller sees is the caller's.
func (a Access) ExplainWorkflowGrant(w *config.Workflow) string {
	if holder := a.WorkflowGrant(w); holder != "" {
		return holder + " has it in allow_workflows"
	}
	return "it has the tool of every step"
}

// WhyWorkflowHidden says why the caller does not see a workflow.
func (a Access) WhyWorkflowHidden(w *config.Workflow) string {
	switch {
	case a.grant == nil || !w.IsOpenTo(a.caller.Tenant):
		return fmt.Sprintf("tenant %s is not among its tenants", a.caller.Tenant)
	case !everyStep(w, a.withSteps(w), Access.Sees):
		return "the server of one of its steps is not enabled"
	case !a.withinSkills(a.workflowName(w)):
		return "no skill that applies here names it"
	}
	return "the agent does not see the tool of every step, and was not granted the workflow in allow_workflows" + onlyIn(a.grant.groups.workflows[w.ID])
}

func (a Access) whyHidden(server *config.Server, name string) string {
	switch {
	case a.grant == nil:
		return fmt.Sprintf("there is no tenant %q", a.caller.Tenant)
	case server == nil:
		return "no server has such a tool in allow_tools"
	case !server.Enabled:
		return fmt.Sprintf("server %s is not enabled", server.ID)
	}
	t := a.policy.tool(server, name)
	switch {
	case t == nil:
		return fmt.Sprintf("server %s does not have it in allow_tools", server.ID)
	case !a.granted(server, t):
		return fmt.Sprintf("tenant %s has neither %s in allow_servers nor %s in allow_tools", a.grant.ID, server.ID, t.public) +
			onlyIn(a.grant.groups.servers[server.ID], a.grant.groups.tools[t.public])
	case a.skill != "" && !a.mayUseSkill(a.skill):
		return fmt.Sprintf("the agent was not given the skill %s", a.skill)
	case a.skill != "":
		return fmt.Sprintf("the skill %s does not name it", a.skill)
	}
	return "none of the agent's skills names it: " + strings.Join(a.caller.Skills, ", ")
}

func describeEffect(d *Decision, server *config.Server) string {
	annotation, name := "raised by the upstream's annotation", "inferred from its name"
	if server.IsREST() {
		annotation, name = "from its method", "from its method and its name"
	}
	text := string(d.Effect) + ", " + map[Source]string{
		SourceSkill:         "raised by a skill's override",
		SourceReadOnlyTools: "declared in read_only_tools",
		SourceDeclared:      "declared as its effect",
		SourceAnnotation:    annotation,
		SourceName:          name,
	}[d.Source]
	if d.checkedEffect() != d.Effect {
		text += "; checked as a write, since it is not in read_only_tools"
	}
	return text
}

func (a Access) explainCaller(e *Explanation, required requirements) {
	if a.readOnly && required.declaredRead {
		e.Add("read-only", Allowed, "the caller is read-only, and this is a declared read")
	} else if a.readOnly {
		e.Add("read-only", Refused, "the caller is read-only, and this is not a declared read")
	}
	if missing := a.missingScopes(required.scopes); len(missing) > 0 {
		e.Add("scopes", Refused, "the caller lacks %s", strings.Join(missing, ", "))
	} else if len(required.scopes) > 0 {
		e.Add("scopes", Allowed, "the caller has %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(required.scopes))), ", "))
	}
}

func (a Access) explainArguments(e *Explanation, server *config.Server, t *tool) {
	if len(t.Targets) > 0 && len(a.grant.TargetScope) == 0 {
		e.Add("targets", Refused, "the tool names targets, and tenant %s has no target_scope", a.grant.ID)
	} else if len(t.Targets) > 0 {
		e.Add("targets", Depends, "%s must be within %s", strings.Join(t.Targets, ", "), strings.Join(a.grant.TargetScope, ", "))
	}
	if len(t.Paths) > 0 && server.Sandbox.Root != "" {
		e.Add("paths", Depends, "%s must be within %s", strings.Join(t.Paths, ", "), server.Sandbox.Logical)
	}
}

func (a Access) explainRules(e *Explanation, server *config.Server, t *tool, d *Decision) {
	request := a.withCaller(toolRequest(server, t, nil, AllUnknown), d)
	rules := a.policy.rules()
	for i := range rules {
		r, verdict, does := &rules[i], Refused, "forbids the call"
		if r.Action == config.RuleRequireApproval {
			verdict, does = NeedsApproval, "asks for approval"
		}
		switch matched, err := r.matches(request); {
		case errors.Is(err, rule.ErrUnknown):
			e.Add("rule:"+r.ID, Depends, "%s, %s", does, r.turnsOn())
		case err != nil:
			e.Add("rule:"+r.ID, Refused, "fails, which refuses the call: %v", err)
		case matched:
			e.Add("rule:"+r.ID, verdict, "%s", does)
		}
	}
}
