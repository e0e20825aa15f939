package gateway

import (
	"context"
	"slices"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
)

// builtins returns the caller's, ready to be called.
func (c *call) builtins() builtin.Set {
	return builtin.Set{
		View: c.view, Caller: c.Caller, Access: c.judge.Access, Now: c.gateway.Now,
		WaitForApproval: func(ctx context.Context, id string, limit time.Duration) (*approval.Request, error) {
			return c.gateway.Approvals.Wait(ctx, c.Caller, id, c.gateway.timeLeft(ctx, limit), c.view, func(asked *approval.Request) error { return c.rejudge(ctx, asked) })
		},
		Count: func(ctx context.Context) (servers, tools int, err error) {
			listing, failure := c.gateway.Listing(ctx, c.Request, wire.MethodListTools)
			if failure != nil {
				return 0, 0, failure
			}
			return len(c.Servers()), len(listing.Entries), nil
		},
	}
}

// rejudge judges one of the caller's requests for approval as a repeat of its call would be, in that call's run.
func (c *call) rejudge(ctx context.Context, asked *approval.Request) error {
	repeat := *c.Request
	repeat.Run, repeat.ReadOnly, repeat.origin = asked.Run, false, nil
	j, lookup := c.gateway.judgeWithMark(ctx, &repeat, c.gateway.judge(&repeat))
	asked.Rejudge(ctx, j, c.gateway.Now())
	_, err := lookup.result()
	return err
}

func (c *call) serveBuiltin(ctx context.Context, p plan) response {
	result, err := p.builtin(ctx, c.arguments)
	if err != nil {
		return failed(err, notSent)
	}
	return response{outcome: outcome{code: audit.OutcomeOK, delivery: notSent}, result: result}
}

// builtins returns the caller's, to be listed only.
func (l lister) builtins() builtin.Set {
	return builtin.Set{View: l.Snapshot.View, Caller: l.Caller, Access: l.judge.Access}
}

func (l lister) builtinTools(upstream []Entry) (entries []Entry) {
	view := l.Snapshot.View
	for i := range view.Workflows {
		if flow := &view.Workflows[i]; l.Server == "" && l.judge.Access.ListsWorkflow(flow) {
			entries = append(entries, l.workflowEntry(flow, upstream))
		}
	}
	entries = l.withResumeTool(entries)
	// The status tool is listed only to those who can come to need it.
	mayWait := func(e Entry) bool { return e.Approval != policy.Never }
	if slices.ContainsFunc(upstream, mayWait) || slices.ContainsFunc(entries, mayWait) {
		status := l.builtins().ApprovalStatus()
		entries = append(entries, Entry{Server: config.Self, Name: status.Name, Definition: status.Definition, Effect: config.EffectRead, Approval: policy.Never})
	}
	return entries
}

// workflowEntry lists a workflow with the strongest effect and need of approval among its steps.
func (l lister) workflowEntry(flow *config.Workflow, tools []Entry) Entry {
	entry := Entry{Server: config.Self, Name: flow.ID, Definition: l.builtins().WorkflowDefinition(flow), Effect: config.EffectRead, Approval: policy.Never}
	if l.judge.Access.DecideWorkflow(flow).Approval != "" {
		entry.Approval = policy.Always
	}
	for _, step := range flow.Steps {
		server, name := l.Snapshot.View.FindTool(step.Tool)
		if server == nil {
			continue
		}
		effect, need := l.judge.Access.InWorkflow(flow).Preview(server, name, nil)
		if at := slices.IndexFunc(tools, func(e Entry) bool { return e.Server == server.ID && e.Name == name }); at >= 0 {
			effect, need = tools[at].Effect, tools[at].Approval // These know the annotations too.
		}
		entry.Effect, entry.Approval = policy.MoreSevere(entry.Effect, effect), max(entry.Approval, need)
	}
	return entry
}

func (l lister) builtinPrompts([]Entry) []Entry   { return l.builtinEntries(l.builtins().Prompts()) }
func (l lister) builtinResources([]Entry) []Entry { return l.builtinEntries(l.builtins().Resources()) }

// builtinEntries adds nothing to the endpoint of one server.
func (l lister) builtinEntries(items []builtin.Item) (entries []Entry) {
	if l.Server != "" {
		return nil
	}
	for _, item := range items {
		entries = append(entries, Entry{Server: config.Self, Name: item.Name, Definition: item.Definition})
	}
	return entries
}
