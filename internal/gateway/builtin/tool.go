package builtin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
)

type toolDefinition struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	InputSchema jsontext.Value `json:"inputSchema"`
	Annotations jsontext.Value `json:"annotations,omitzero"`
}

// WorkflowDefinition returns a workflow as a tool.
func (s Set) WorkflowDefinition(flow *config.Workflow) jsontext.Value {
	return wire.MustMarshal(toolDefinition{
		Name: s.View.PublicName(config.Self, flow.ID), Description: flow.Description, InputSchema: flow.Schema(),
	})
}

const (
	approvalStatusSchema = `{"type":"object","properties":{` +
		`"id":{"type":"string","description":"The approval id that came with approval_required."},` +
		`"wait_seconds":{"type":"integer","minimum":0,"maximum":20,"default":3,"description":"How long to wait for a decision. Some clients give up on a call after 5 seconds."}` +
		`},"required":["id"]}`
	// defaultWait leaves room for a cold start within the 5 s after which openai-agents gives up on a call.
	defaultWait = 3 * time.Second
	longestWait = 20 * time.Second
)

// ApprovalStatus returns the tool with which a caller waits for an operator's decision.
func (s Set) ApprovalStatus() Item {
	public := s.View.PublicName(config.Self, config.ApprovalStatus)
	return Item{Public: public, Name: config.ApprovalStatus, Handler: s.approvalStatus, Definition: wire.MustMarshal(toolDefinition{
		Name:        public,
		Description: "Wait briefly for an operator to decide on an approval request, and learn what to do next. Call it again while the request is pending.",
		InputSchema: jsontext.Value(approvalStatusSchema),
		Annotations: jsontext.Value(`{"readOnlyHint":true}`),
	})}
}

// seconds also reads a number in quotes, which models often send.
type seconds float64

func (s *seconds) UnmarshalJSON(data []byte) error {
	return wire.Unmarshal(bytes.Trim(data, `"`), (*float64)(s))
}

func (s Set) approvalStatus(ctx context.Context, arguments jsontext.Value) (wire.Object, error) {
	var given struct {
		ID       string   `json:"id"`
		Approval string   `json:"approval"` // what _meta calls it, and so what a model may well send
		Wait     *seconds `json:"wait_seconds"`
	}
	err := wire.Unmarshal(arguments, &given)
	id := cmp.Or(given.ID, given.Approval)
	if err != nil || id == "" {
		return nil, refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: id must be the approval's id, a string, and wait_seconds a number. Correct them and call again.")
	}
	wait := defaultWait
	if given.Wait != nil {
		wait = time.Duration(min(max(float64(*given.Wait), 0), longestWait.Seconds()) * float64(time.Second))
	}
	request, err := s.WaitForApproval(ctx, id, wait)
	if errors.Is(err, approval.ErrNotFound) {
		return nil, refusal.New(refusal.InvalidArguments, "approval", "You have no approval request with that id. Repeat the original call to open one.")
	}
	if err != nil {
		return nil, err
	}
	request.PlaceInEarlierWorkflow(s.View)
	advice := request.Advice(s.Now())
	status := wire.Object{
		{Name: "id", Value: wire.Quote(request.ID)},
		{Name: "status", Value: wire.Quote(string(request.Status))},
		{Name: "next", Value: wire.Quote(advice)},
	}
	if request.Ended != "" {
		status = status.With("ended", wire.Quote(string(request.Ended)))
	}
	if extended := request.ExtendedBy(s.Now()); extended != nil {
		status = status.With("extension", wire.Quote(extended.ID)).With("extended_until", wire.MustMarshal(extended.Extension.Until))
	}
	return content.TextResult(advice).With("structuredContent", status.JSON()), nil
}
