package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
)

const metaExecution = MetaPrefix + "execution"

// resumeTool returns the public name of the tool that resumes by id, or "" if a workflow has that name.
func resumeTool(view *config.View) string {
	if view.Workflow(builtin.ResumeWorkflow) != nil {
		return ""
	}
	return view.PublicName(config.Self, builtin.ResumeWorkflow)
}

// resumeToolFor is resumeTool for advice, which names only a tool that is listed.
func resumeToolFor(view *config.View, flow *config.Workflow) string {
	if flow == nil || len(flow.Steps) < 2 {
		return ""
	}
	return resumeTool(view)
}

// withResumeTool adds that tool to a caller's workflows, if one of them has several steps. It can do whatever they can.
func (l lister) withResumeTool(workflows []Entry) []Entry {
	view := l.Snapshot.View
	resumable := func(e Entry) bool { return resumeToolFor(view, view.Workflow(e.Name)) != "" }
	if !slices.ContainsFunc(workflows, resumable) {
		return workflows
	}
	entry := Entry{Server: config.Self, Name: builtin.ResumeWorkflow, Definition: builtin.ResumeDefinition(resumeTool(view)), Effect: config.EffectRead, Approval: policy.Never}
	for _, e := range workflows {
		entry.Effect, entry.Approval = policy.MoreSevere(entry.Effect, e.Effect), max(entry.Approval, min(e.Approval, policy.Sometimes))
	}
	return append(workflows, entry)
}

// namedWorkflow returns the id of the workflow that a request names, whether or not there is one.
func (r *Request) namedWorkflow() (id string, ok bool) {
	if r.Method != wire.MethodCallTool || r.Server != "" || r.Builtin != nil {
		return "", false
	}
	id, ok = r.Snapshot.View.OwnName(r.Params.Text("name"))
	return id, ok && id != config.ApprovalStatus && len(id) <= maxNameInRecord
}

// byID turns a request that gives an execution's id into an ordinary call of its workflow, which meets the same checks as any other.
func (g *Gateway) byID(ctx context.Context, r *Request) *Request {
	if _, ok := r.namedWorkflow(); !ok {
		return r
	}
	resumed := *r
	var err error
	if r.Params.Text("name") == resumeTool(r.Snapshot.View) {
		err = g.callOfExecution(ctx, &resumed)
	} else if id := r.Params.Object("_meta").Get(metaExecution); id != nil && id.Kind() != 'n' {
		// To drop a bad id would be to start another execution.
		if resumed.resumes, _ = wire.Unquote(id); !execution.IsID(resumed.resumes) {
			err = workflow.UnknownExecution()
		}
	} else if id := r.Params.Object("_meta").Text(metaApproval); id != "" {
		resumed.resumes, err = g.executionWaitingFor(ctx, r, id)
	}
	if err != nil {
		resumed.Builtin = func(context.Context, jsontext.Value) (wire.Object, error) { return nil, err }
	}
	return &resumed
}

// executionWaitingFor returns the execution that an open request for approval is for, or "". A caller who passes its id means that one.
func (g *Gateway) executionWaitingFor(ctx context.Context, r *Request, id string) (string, error) {
	request, err := g.Approvals.Wait(ctx, r.Caller, id, 0, r.Snapshot.View, nil)
	if errors.Is(err, approval.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", unstarted(err).refusal
	}
	if flow, _ := r.namedWorkflow(); !request.Open() || request.Workflow != flow {
		return "", nil
	}
	return request.Execution, nil
}

// callOfExecution replaces a call of the resume tool with the call that its execution began with.
func (g *Gateway) callOfExecution(ctx context.Context, r *Request) error {
	var given struct {
		ID        string `json:"id"`
		Execution string `json:"execution"` // what _meta calls it, and so what a model may well send
	}
	if wire.Unmarshal(r.Params.Get("arguments"), &given) != nil || given.ID+given.Execution == "" {
		return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: id must be the execution's id, a string.")
	}
	executions := g.Workflows.Executions
	e, err := executions.GetOwn(ctx, r.Caller.ID(), cmp.Or(given.ID, given.Execution))
	if errors.Is(err, execution.ErrNotFound) {
		return workflow.UnknownExecution()
	}
	var start execution.Start
	if err == nil {
		start, err = executions.StartOf(ctx, e)
	}
	if err != nil {
		return unstarted(err).refusal
	}
	r.Params = r.Params.With("name", wire.Quote(r.Snapshot.View.PublicName(config.Self, e.Workflow))).Without("arguments")
	if start.Input != nil {
		r.Params = r.Params.With("arguments", start.Input)
	}
	r.Header, r.resumes = nil, e.ID // The client mirrored the resume tool's arguments, not the workflow's.
	return nil
}

// workflowCall takes its input from the arguments that the filters have left.
func (c *call) workflowCall(id string, input jsontext.Value) workflow.Call {
	flow := c.view.Workflow(id)
	if flow != nil {
		input = step.Input(flow, input)
	}
	return workflow.Call{
		Caller: c.Caller, Membership: c.judge.Access.Membership(), WorkflowID: id, Given: c.arguments, Input: input,
		Skill: c.Skill, RunName: c.Run, Execution: c.resumes, ResumeTool: resumeToolFor(c.view, flow),
	}
}
