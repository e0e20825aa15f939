package builtin

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// ResumeWorkflow is the tool that resumes an execution by its id. A workflow of this name takes its place.
const ResumeWorkflow = "resume_workflow"

// ResumeDefinition returns that tool under its public name. It has no handler: its call becomes one of the workflow.
func ResumeDefinition(public string) jsontext.Value {
	return wire.MustMarshal(toolDefinition{
		Name:        public,
		Description: "Resume a paused workflow at the step where it stopped. No step that has run is run again.",
		InputSchema: jsontext.Value(`{"type":"object","properties":{"id":{"type":"string","description":"The execution id that came with the workflow's reply."}},"required":["id"]}`),
	})
}
