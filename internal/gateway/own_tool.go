package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
)

// ownName returns what follows the prefix of the gateway's own names.
func (r *Request) ownName(public string) (string, bool) {
	rest, ok := strings.CutPrefix(public, config.Self)
	if !ok {
		return "", false
	}
	return strings.CutPrefix(rest, r.Snapshot.View.Settings.ToolSeparator)
}

// shadowsOwn reports whether an upstream's tool, served under its original name, would pass for the gateway's.
func (r *Request) shadowsOwn(name string) bool {
	_, own := r.ownName(name)
	return own && r.Server != ""
}

// ownEntries returns what the gateway itself adds to a list.
func (l lister) ownEntries(upstream []Entry) []Entry {
	switch {
	case l.method == wire.MethodListTools:
		return l.ownTools(upstream)
	case l.Server != "":
		return nil
	case l.method == wire.MethodListPrompts:
		return l.ownPromptEntries()
	case l.method == wire.MethodListResources:
		return l.ownResourceEntries()
	}
	return nil
}

func (l lister) ownTools(upstream []Entry) (entries []Entry) {
	view := l.Snapshot.View
	for i := range view.Workflows {
		if flow := &view.Workflows[i]; l.Server == "" && l.access.ListsWorkflow(flow) {
			entries = append(entries, l.workflowEntry(flow, upstream))
		}
	}
	// The status tool is listed only to those who can come to need it.
	mayWait := func(e Entry) bool { return e.Approval != policy.Never }
	if slices.ContainsFunc(upstream, mayWait) || slices.ContainsFunc(entries, mayWait) {
		entries = append(entries, Entry{
			Server: config.Self, Name: config.ApprovalStatus, Effect: config.EffectRead, Approval: policy.Never,
			Definition: wire.MustMarshal(ownTool{
				Name:        view.PublicName(config.Self, config.ApprovalStatus),
				Description: "Wait up to 20 seconds for an operator to decide on an approval request, and learn what to do next.",
				InputSchema: jsontext.Value(approvalStatusSchema),
				Annotations: jsontext.Value(`{"readOnlyHint":true}`),
			}),
		})
	}
	return entries
}

type ownTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	InputSchema jsontext.Value `json:"inputSchema"`
	Annotations jsontext.Value `json:"annotations,omitzero"`
}

func (c *call) resolveOwnTool(public, name string) error {
	if name == config.ApprovalStatus {
		c.name, c.own = name, c.waitForApproval
		return nil
	}
	for i := range c.view.Workflows {
		flow := &c.view.Workflows[i]
		if c.Server == "" && c.view.PublicName(config.Self, flow.ID) == public && c.access.SeesWorkflow(flow) {
			c.name, c.own = flow.ID, func(ctx context.Context) (*Answer, error) { return c.runWorkflow(ctx, flow) }
			return nil
		}
	}
	return c.unknown("tool", public, "allowlist")
}

const (
	approvalStatusSchema = `{"type":"object","properties":{` +
		`"id":{"type":"string","description":"The approval id that came with approval_required."},` +
		`"wait_seconds":{"type":"integer","minimum":0,"maximum":20,"default":20,"description":"How long to wait for a decision."}` +
		`},"required":["id"]}`
	longestWait = 20 * time.Second
)

func (c *call) waitForApproval(ctx context.Context) (*Answer, error) {
	arguments := struct {
		ID       string  `json:"id"`
		Approval string  `json:"approval"` // what _meta calls it, and so what a model may well send
		Wait     float64 `json:"wait_seconds"`
	}{Wait: longestWait.Seconds()}
	err := wire.Unmarshal(c.arguments, &arguments)
	if arguments.ID == "" {
		arguments.ID = arguments.Approval
	}
	if err != nil || arguments.ID == "" {
		return nil, refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: id must be the approval's id, a string, and wait_seconds a number. Correct them and call again.")
	}
	wait := time.Duration(min(max(arguments.Wait, 0), longestWait.Seconds()) * float64(time.Second))
	request, err := c.gateway.Approvals.Wait(ctx, c.Caller, arguments.ID, timeLeft(ctx, wait))
	if errors.Is(err, approval.ErrNotFound) {
		return nil, refusal.New(refusal.InvalidArguments, "approval", "You have no approval request with that id. Repeat the original call to open one.")
	}
	if err != nil {
		return nil, err
	}
	now := c.gateway.Now()
	advice := request.Advice(now)
	status := wire.Object{
		{Name: "id", Value: wire.Quote(request.ID)},
		{Name: "status", Value: wire.Quote(string(request.Status))},
		{Name: "next", Value: wire.Quote(advice)},
	}
	return c.answerWith(TextResult(advice).With("structuredContent", status.JSON())), nil
}

func (c *call) askEndpoint(ctx context.Context) (*Answer, error) {
	result, err := c.Own(ctx)
	if err != nil {
		return nil, err
	}
	return c.answerWith(result), nil
}

// answerWith returns a result of the gateway's own as a success.
func (c *call) answerWith(result wire.Object) *Answer {
	if c.Method == wire.MethodReadResource {
		result = c.Cacheable(result, 0)
	}
	return &Answer{Result: c.Complete(result), Outcome: audit.OutcomeOK}
}
