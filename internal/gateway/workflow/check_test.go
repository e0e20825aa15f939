package workflow_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestTheCheckComesJustBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	engine := gatetest.New(t).Gateway.Workflows
	var happened []string
	var obstacle *workflow.Obstacle
	job := workflow.Job{
		Call:     workflow.Call{Caller: identity.Caller{Tenant: "acme", Agent: "bot"}, WorkflowID: "w", Given: jsontext.Value(`{}`)},
		Workflow: &config.Workflow{ID: "w", Steps: []config.Step{{ID: "read"}, {ID: "first"}, {ID: "second"}}},
		Settings: &config.NewView(&config.Document{}).Settings, Input: jsontext.Value(`{"limit":10}`),
		Admit: func(context.Context) (workflow.Admission, error) {
			return workflow.Admission{Undo: func(context.Context, bool) {}}, nil
		},
		Check: func(_ context.Context, _ string, next int, input jsontext.Value, _ step.Values) *workflow.Obstacle {
			happened = append(happened, fmt.Sprintf("check %d %s", next, input))
			return obstacle
		},
		Prepare: func(_ context.Context, next *config.Step) workflow.Prepared {
			return workflow.Prepared{MayWrite: next.ID != "read", Lifetime: time.Hour, Send: func(context.Context, *execution.Execution, jsontext.Value) workflow.Outcome {
				happened = append(happened, next.ID)
				return workflow.Outcome{Code: "ok", Sent: true}
			}}
		},
	}
	assert.Equal(t, assert.OK(engine.Run(t.Context(), job))(t).State, execution.Completed)
	obstacle = &workflow.Obstacle{Step: "second", Refusal: refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: n. Nothing was sent. Correct them and call again.")}
	refused := assert.OK(engine.Run(t.Context(), job))(t)
	assert.Strings(t, happened, "read", `check 1 {"limit":10}`, "first", "second", "read", `check 1 {"limit":10}`)
	text := refused.Explain(string(refused.Refusal.Code), refused.Refusal.Message)
	assert.Contains(t, text, "These steps ran: read.", "ended at step first", "Nothing was written.", "Step second would be refused. Invalid arguments: n.")
}
