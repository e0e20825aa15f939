package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

func inputSchema(flow *config.Workflow) jsontext.Value {
	if flow.InputSchema == nil {
		return jsontext.Value(`{"type":"object"}`)
	}
	return flow.InputSchema
}

// workflowEntry lists a workflow with the strongest effect and need of approval among its steps.
func (l lister) workflowEntry(flow *config.Workflow, tools []Entry) Entry {
	view := l.Snapshot.View
	entry := Entry{
		Server: config.Self, Name: flow.ID, Effect: config.EffectRead, Approval: policy.Never,
		Definition: wire.MustMarshal(ownTool{Name: view.PublicName(config.Self, flow.ID), Description: flow.Description, InputSchema: inputSchema(flow)}),
	}
	if l.access.DecideWorkflow(flow).Approval != "" {
		entry.Approval = policy.Always
	}
	for _, step := range flow.Steps {
		server, name := view.FindTool(step.Tool)
		if server == nil {
			continue
		}
		effect, need := l.access.Outlook(server, name, nil)
		if at := slices.IndexFunc(tools, func(e Entry) bool { return e.Server == server.ID && e.Name == name }); at >= 0 {
			effect, need = tools[at].Effect, tools[at].Approval // These know the annotations too.
		}
		entry.Effect, entry.Approval = policy.Stronger(entry.Effect, effect), max(entry.Approval, need)
	}
	return entry
}

// runWorkflow has the engine take each step through Call, as the caller's own.
func (c *call) runWorkflow(ctx context.Context, flow *config.Workflow) (*Answer, error) {
	compiled, err := schema.Compile(inputSchema(flow))
	if err != nil {
		return nil, refusal.New(refusal.PolicyDenied, "schema", "This workflow's input schema cannot be read. Tell the user.")
	}
	if err := c.validate(compiled); err != nil {
		return nil, err
	}
	if c.decision = c.access.DecideWorkflow(flow); c.decision.Refusal != nil {
		return nil, c.decision.Refusal
	}
	if err := c.checkFreshness(ctx); err != nil {
		return nil, err
	}
	if limit := c.decision.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit+Reserve)
		defer cancel()
	}

	var last *Answer
	report, err := c.gateway.Workflows.Run(ctx, workflow.Job{
		Workflow: flow, Owner: c.Caller.ID(), Run: c.Run, Input: c.arguments,
		MaxDepth: c.view.Settings.Limits.JSONDepth,
		Lifetime: 2 * c.view.Settings.Approvals.TTL.Std(),
		Timeout:  c.stepTimeout,
		Admit:    func(ctx context.Context) error { return c.admitWorkflow(ctx, flow) },
		Call: func(ctx context.Context, run string, step *config.Step, arguments jsontext.Value) workflow.Outcome {
			last = c.callStep(ctx, flow, run, step.Tool, arguments)
			return workflow.Outcome{End: endOf(last), Truncated: last.Truncated, Result: last.Result, Text: ResultText(last.Result)}
		},
	})
	if err != nil {
		return nil, err
	}
	c.Run = report.Run
	return c.workflowAnswer(report, last), nil
}

func endOf(step *Answer) workflow.End {
	unanswered := step.Refusal != nil || step.Outcome == audit.OutcomeCancelled
	switch {
	case step.Outcome == audit.OutcomeOK:
		return workflow.Succeeded
	case !step.Sent, unanswered && !step.mayWrite:
		return workflow.Unchanged
	case unanswered:
		return workflow.Unknown
	}
	return workflow.Failed
}

// admitWorkflow meets the approval and rate limits that a skill sets on the workflow itself.
func (c *call) admitWorkflow(ctx context.Context, flow *config.Workflow) error {
	if c.decision.Approval != "" {
		if err := c.findApproval(ctx, config.Self, "", wire.Digest(wire.MustMarshal(flow))); err != nil {
			return err
		}
	}
	if err := c.gateway.Rates.Take(ctx, c.decision.Limits); err != nil || c.approval == nil {
		return err
	}
	err := c.gateway.Approvals.Spend(ctx, c.approval, c.gateway.Now().Add(c.stepTimeout(&flow.Steps[0])))
	if err != nil {
		return errors.Join(err, c.gateway.Approvals.Return(ctx, c.approval))
	}
	return nil
}

// stepTimeout is the most that a step's call can take. Overrides only shorten it.
func (c *call) stepTimeout(step *config.Step) time.Duration {
	server, name := c.view.FindTool(step.Tool)
	if server == nil {
		return 0
	}
	return max(server.Timeout, server.Tools[name].Timeout).Std()
}

func (c *call) callStep(ctx context.Context, flow *config.Workflow, run, tool string, arguments jsontext.Value) (answer *Answer) {
	step := Request{
		Snapshot: c.Snapshot, Caller: c.Caller, Identify: c.Identify, Labels: c.Labels, ReadOnly: c.ReadOnly,
		Surface:  Surface{Skill: c.Skill, Via: "workflow:" + flow.ID},
		Revision: wire.Revision20251125, // A step has no client to give it input.
		Method:   wire.MethodCallTool,
		Params:   wire.Object{{Name: "name", Value: wire.Quote(tool)}, {Name: "arguments", Value: arguments}},
	}
	step.Run = run
	c.gateway.Renew(ctx, &step)
	c.gateway.Call(ctx, &step, func(delivered *Answer) {
		kept := *delivered
		if kept.Result != nil {
			kept.Result, _ = wire.ParseObject(kept.Result.JSON())
		}
		answer = &kept
	})
	return answer
}

// workflowAnswer is the last step's result on success. Otherwise it says which steps ran, and why the next did not.
func (c *call) workflowAnswer(report *workflow.Report, last *Answer) *Answer {
	answer := &Answer{}
	if last != nil {
		answer.Sent, answer.Truncated = last.Sent || len(report.Ran) > 0, last.Truncated
	}
	switch {
	case report.Refusal != nil:
		answer.Refusal = report.Refusal
	case report.StoppedAt == "":
		answer.Result, answer.Outcome = last.Result, audit.OutcomeOK
	case last.Refusal != nil:
		answer.Refusal = last.Refusal
	case last.Error != nil:
		answer.Refusal = refusal.New(refusal.UpstreamError, last.rule, "%s", last.Error.Message)
	default:
		blocks, _ := wire.ParseArray(last.Result.Get("content"))
		answer.Result = last.Result.With("content", wire.Array(slices.Insert(blocks, 0, TextBlock(report.Progress()))))
		answer.Outcome = last.Outcome
	}
	if answer.Refusal != nil {
		told := *answer.Refusal
		told.Message = report.Progress() + " " + told.Message
		answer.Result, answer.Refusal, answer.Outcome, answer.rule = RefusalResult(&told), &told, string(told.Code), told.Rule
	}
	answer.Result = c.Complete(WithMeta(answer.Result, metaWorkflow, wire.MustMarshal(report)))
	return answer
}
