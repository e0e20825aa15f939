package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/step"
)

// runWorkflow has the engine admit the workflow, and take each step through Call as the caller's own.
func (c *call) runWorkflow(ctx context.Context, p plan) (plan, response) {
	flow := p.Workflow
	if limit := p.Decision.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit+c.gateway.Reserve)
		defer cancel()
	}

	var last *Answer
	report, err := c.gateway.Workflows.Run(ctx, workflow.Job{
		Workflow: flow, Owner: c.Caller.ID(), Run: c.Run, Input: c.arguments,
		Limits:   c.view.Settings.Limits,
		Lifetime: 2 * c.view.Settings.Approvals.TTL.Std(),
		Timeout:  c.stepTimeout,
		Admit: func(ctx context.Context) (approver string, err error) {
			// It claims only a rate and an approval, which need no settling. The first step's timeout bounds them.
			p, _, err = c.admit(ctx, p, c.stepTimeout(&flow.Steps[0]))
			return c.approvedBy(p), err
		},
		Call: func(ctx context.Context, run, approver string, next *config.Step, arguments jsontext.Value) workflow.Outcome {
			last = c.callStep(ctx, flow, run, approver, next.Tool, arguments)
			return workflow.Outcome{End: endOf(last), Truncated: last.truncated, Result: step.Result{Members: last.Result, Text: content.ResultText(last.Result)}}
		},
	})
	if err != nil {
		return p, failed(err, notSent) // as the engine promises of its errors
	}
	return p, workflowResponse(report, last)
}

// stepTimeout is the most that a step's call can take. Overrides only shorten it.
func (c *call) stepTimeout(step *config.Step) time.Duration {
	server, name := c.view.FindTool(step.Tool)
	if server == nil {
		return 0
	}
	return max(server.Timeout, server.Tools[name].Timeout).Std()
}

func (c *call) callStep(ctx context.Context, flow *config.Workflow, run, approver, tool string, arguments jsontext.Value) (answer *Answer) {
	step := Request{
		Snapshot: c.Snapshot, Caller: c.Caller, Identify: c.Identify, Labels: c.Labels, ReadOnly: c.ReadOnly,
		Surface:  Surface{Skill: c.Skill, Workflow: flow.ID, Via: "workflow:" + flow.ID},
		Revision: wire.Revision20251125, // A step has no client to give it input.
		Method:   wire.MethodCallTool,
		Params:   wire.Object{{Name: "name", Value: wire.Quote(tool)}, {Name: "arguments", Value: arguments}},
	}
	step.Run, step.approver = run, approver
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

func endOf(step *Answer) workflow.End {
	unanswered := step.refusal != nil || step.code == audit.OutcomeCancelled
	switch {
	case step.code == audit.OutcomeOK:
		return workflow.Succeeded
	case step.delivery == notSent, unanswered && !step.mayWrite:
		return workflow.Unchanged
	case unanswered:
		return workflow.Unknown
	}
	return workflow.Failed
}

// workflowResponse is the last step's result on success. Otherwise it says which steps ran, and why
// the next did not. last is nil if this call took no step.
func workflowResponse(report *workflow.Report, last *Answer) (res response) {
	delivery := deliveryOf(last != nil && (last.delivery != notSent || len(report.Ran) > 0))
	stopped := func(why refusal.Error) response {
		why.Message = report.Progress() + " " + why.Message
		return failed(&why, delivery)
	}
	switch {
	case report.Refusal != nil:
		res = stopped(*report.Refusal)
	case report.StoppedAt == "":
		res = response{outcome: outcome{code: audit.OutcomeOK, delivery: delivery}, result: last.Result}
	case last.refusal != nil:
		res = stopped(*last.refusal)
	case last.Error != nil:
		res = stopped(*refusal.New(refusal.UpstreamError, last.rule, "%s", last.Error.Message))
	default:
		blocks, _ := wire.ParseArray(last.Result.Get("content"))
		blocks = slices.Insert(blocks, 0, content.TextBlock(report.Progress()))
		res = response{outcome: outcome{code: last.code, delivery: delivery}, result: last.Result.With("content", wire.Array(blocks))}
	}
	res.workflow, res.truncated = report, last != nil && last.truncated
	return res
}
