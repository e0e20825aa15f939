package config

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
)

// MaxSteps is the length of the longest workflow.
const MaxSteps = 20

func (c *checker) workflow(at Path, w *Workflow) {
	settings := &c.view.Settings
	switch {
	case w.ID == ApprovalStatus:
		c.add(at.To("id"), "the gateway has its own tool of this name", "choose another id")
	case madeOf(w.ID, "_-") && settings.MaxToolName >= minToolName && c.view.PublicName(Self, w.ID) != Self+settings.ToolSeparator+w.ID:
		c.add(at.To("id"), fmt.Sprintf("does not make a tool's name of up to %d characters, with no digest at its end", settings.MaxToolName), "choose a shorter id")
	}
	if len(w.Steps) > MaxSteps {
		c.add(at.To("steps"), fmt.Sprintf("there are %d steps, and the most is %d", len(w.Steps), MaxSteps), "split the workflow")
	}
	c.limitedTo(at, w.Tenants)
	inputs := c.inputSchema(at.To("input_schema"), w)
	var earlier []string
	checkEach(c, at.To("steps"), w.Steps, "_-", func(at Path, step *Step) {
		c.stepTool(at.To("tool"), w, step)
		c.stepArguments(at.To("arguments"), step, inputs, earlier)
		earlier = append(earlier, step.ID)
	})
}

// inputSchema returns the names that the input has, or nil if the schema leaves them open.
func (c *checker) inputSchema(at Path, w *Workflow) (inputs []string) {
	if len(w.InputSchema) == 0 {
		return nil
	}
	if limit := c.view.Settings.Limits.SchemaBytes; limit > 0 && len(w.InputSchema) > limit {
		c.add(at, fmt.Sprintf("is larger than %d bytes", limit), "raise settings.limits.schema_bytes")
		return nil
	}
	object, err := wire.ParseObject(w.InputSchema)
	if err != nil || object.Text("type") != "object" {
		c.add(at, "a tool's input is a JSON Schema with type: object", "")
		return nil
	}
	_, err = schema.Compile(w.InputSchema)
	c.addError(at, err)
	for _, open := range []string{"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"} {
		if object.Get(open) != nil {
			return nil
		}
	}
	if extra := object.Get("additionalProperties"); extra != nil && extra.Kind() != 'f' {
		return nil
	}
	for _, property := range object.Object("properties") {
		inputs = append(inputs, property.Name)
	}
	return inputs
}

func (c *checker) stepTool(at Path, w *Workflow, step *Step) {
	tool := c.findTool(at, fmt.Sprintf("step %s of workflow %s", quote(step.ID), quote(w.ID)), step.Tool)
	if tool.public != "" && tool.server == nil {
		c.add(at, "a step cannot call a workflow, or another of the gateway's own tools", "list the servers' tools as steps here")
	}
}

func (c *checker) stepArguments(at Path, step *Step, inputs, earlier []string) {
	if len(step.Arguments) == 0 {
		return
	}
	if _, err := wire.ParseObject(step.Arguments); err != nil {
		c.add(at, "expected the tool's arguments, as keys with values", "")
		return
	}
	wire.MapStrings(step.Arguments, func(text string) string {
		for _, p := range c.placeholders(at, text) {
			c.stepPlaceholder(at, p, inputs, earlier)
		}
		return text
	})
}

func (c *checker) stepPlaceholder(at Path, p, inputs, earlier []string) {
	switch {
	case p[0] == "input":
		if len(p) > 1 && inputs != nil && !slices.Contains(inputs, p[1]) {
			c.addHint(at, "input_schema has no property "+quote(p[1]), c.didYouMean(p[1], inputs, "add it there"))
		}
	case p[0] != "steps" || len(p) < 2:
		c.add(at, "a placeholder must refer to the input or to a step, and "+quote(strings.Join(p, "."))+" does not", "write {{input.name}} or {{steps.id.path}}")
	case !slices.Contains(earlier, p[1]):
		c.addHint(at, "no earlier step has the id "+quote(p[1]), c.didYouMean(p[1], earlier, "a step can use only the results of those above it"))
	}
}
