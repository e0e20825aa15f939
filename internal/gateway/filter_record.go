package gateway

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/redact"
)

// forRecord returns the plan of a call that has ended, less what argument filters would find in what its record holds.
// They have not changed the arguments of a call that they blocked or never saw, nor those that the gateway answers itself.
func (c *call) forRecord(p plan, res response) (plan, response) {
	if !c.Snapshot.filtersArguments || res.delivery != notSent && p.Workflow == nil {
		return p, res
	}
	set := c.Snapshot.Filters.Set(c.possibleFilters(p.target)).Local()
	if set.Empty() {
		return p, res
	}
	switch masked, found := set.Mask(c.argumentsOf(p), filter.Data); {
	case masked == nil:
		p = withoutArguments(p)
	case found != nil:
		unseen := p.filters == nil // The call was refused before they were applied.
		if p = withRecorded(p, masked); unseen {
			p.filters.note(inArguments, found)
		}
	}
	if p.Kind == judge.Resource { // Its URI is its name, which the error for an unknown one repeats.
		p.Public, p.Name = maskText(set, p.Public), maskText(set, p.Name)
		if res.failure != nil {
			res.failure = &wire.Error{Code: res.failure.Code, Message: maskText(set, res.failure.Message), Data: res.failure.Data}
		} else if res.refusal != nil {
			told := *res.refusal
			told.Message = maskText(set, told.Message)
			res.refusal = &told
		}
	}
	return p, res
}

// withoutUncheckedInput keeps a workflow's input out of its own records if a step has a service
// on its arguments, since that is asked only when the step's turn comes.
func (c *call) withoutUncheckedInput(p plan) plan {
	if p.Workflow == nil || c.Snapshot.Filters.Set(c.stepFilters(p.Workflow)).Wait() == 0 {
		return p
	}
	return withoutArguments(p)
}

// possibleFilters returns the argument filters of a target. Of a call whose server is not known, such as
// a malformed one to the broker, they are those of all that its caller could have meant.
func (c *call) possibleFilters(t target) (ids []string) {
	switch {
	case t.Workflow != nil:
		return c.stepFilters(t.Workflow)
	case t.Server != nil && t.Kind == judge.Tool:
		return argumentFilters(t.Server, t.Name)
	case t.Server != nil:
		return t.Server.ArgumentFilters
	}
	for _, server := range c.Servers() {
		_, arguments := server.NamedFilters()
		ids = append(ids, arguments...)
	}
	for i := range c.view.Workflows {
		if flow := &c.view.Workflows[i]; c.judge.Access.SeesWorkflow(flow) {
			ids = append(ids, c.stepFilters(flow)...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// withRecorded returns the plan of a call that goes no further, with other arguments for its record.
func withRecorded(p plan, arguments jsontext.Value) plan {
	if p.filters == nil {
		p.filters = new(filters)
	}
	p.Corrected, p.filters.masked = arguments, true
	return p
}

// withoutArguments is withRecorded for arguments in which it is not known what is to be hidden.
func withoutArguments(p plan) plan {
	if p.Decision.Targets, p.Decision.Hold = nil, nil; p.Kind == judge.Resource {
		p.Public, p.Name = redact.Marker, redact.Marker
	}
	return withRecorded(p, wire.Quote(redact.Marker))
}

func maskText(set filter.Set, text string) string {
	masked, _ := set.Mask(wire.Quote(text), filter.Data)
	text, _ = wire.Unquote(masked)
	return text
}

// filtersArguments reports whether any server or tool has argument filters.
func filtersArguments(view *config.View) bool {
	for i := range view.Servers {
		if _, arguments := view.Servers[i].NamedFilters(); len(arguments) > 0 {
			return true
		}
	}
	return false
}
