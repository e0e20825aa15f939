package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/step"
)

// decideFiltered is decide for the arguments that the filters leave. The local ones come first, so
// that no rule or refusal sees what they find. A service is asked only about a call that policy allows.
func (c *call) decideFiltered(ctx context.Context, j judge.Judge, p plan) (_ plan, err error) {
	f := p.filters
	switch {
	case p.Workflow != nil:
		return c.decideInput(ctx, j, p)
	case !f.onArguments():
		p.Ruling, err = c.decide(ctx, j, p.target)
		return p, err
	}
	if p, err = c.decideAfter(ctx, j, p, f.arguments.Local()); err != nil || f.arguments.Wait() == 0 {
		return p, err
	}
	return c.decideAfter(ctx, j, p, f.arguments.Services())
}

// decideAfter applies a set of argument filters, and decides the call unless that is done and they change nothing.
func (c *call) decideAfter(ctx context.Context, j judge.Judge, p plan, set filter.Set) (_ plan, err error) {
	f, given, decided := p.filters, c.argumentsOf(p), set.Wait() > 0
	sent, canRedact := given, p.Kind != judge.Resource && !c.method.isCompletion()
	if !canRedact { // A URI with a part missing would name something else, and so would what is being completed.
		sent = wire.Array(slices.DeleteFunc([]jsontext.Value{wire.Quote(p.Name), given, c.Params.Object("context").Get("arguments")}, func(v jsontext.Value) bool { return v == nil }))
	}
	redacted, found, err := f.apply(ctx, set, inArguments, sent, filter.Data)
	if f.note(inArguments, found); err == nil && found != nil && !canRedact {
		err = &filter.Error{Filter: found[0].Filter, Err: filter.ErrBlocked}
	}
	switch {
	case err != nil:
		if decided { // The record cannot know what the service would hide.
			p = withoutArguments(p)
		}
		return p, refuseArguments(err, "the arguments")
	case found != nil:
		return c.decideRedacted(ctx, j, p, redacted, found[0].Filter)
	case !decided:
		p.Ruling, err = c.decide(ctx, j, p.target)
	}
	return p, err
}

// decideRedacted decides a call as if its caller had sent the redacted arguments. by is a filter that changed them.
func (c *call) decideRedacted(ctx context.Context, j judge.Judge, p plan, redacted jsontext.Value, by string) (_ plan, err error) {
	p.Ruling, err = c.withArguments(redacted).decide(ctx, j, p.target)
	if p.Corrected == nil {
		p.Corrected = redacted
	}
	if isInvalid(err) {
		if _, asGiven := c.withArguments(c.arguments).decide(ctx, c.judge, p.target); !isInvalid(asGiven) {
			return p, refuseArguments(&filter.Error{Filter: by, Err: errUnfit}, "the arguments")
		}
	}
	if err != nil || c.Header == nil || p.Tool == nil {
		return p, err
	}
	_, headers, _ := p.Tool.InputSchema() // decide has seen it succeed.
	if mismatch := wire.CheckParams(headers, c.arguments, c.Header); mismatch != nil {
		return p, mismatch
	}
	return p, nil
}

func isInvalid(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Code == refusal.InvalidArguments && refused.Rule == "schema"
}

// withArguments returns the call as if it had been made with other arguments, which no header mirrors.
func (c *call) withArguments(arguments jsontext.Value) *call {
	other, r := *c, *c.Request
	r.Header = nil
	other.Request, other.arguments = &r, arguments
	return &other
}

// refuseArguments words a filter's error about something that was to be sent.
func refuseArguments(cause error, what string) error {
	if errors.Is(cause, context.Canceled) {
		return context.Canceled
	}
	rule, message := explainFilter(cause, what)
	if isVerdict(cause) {
		return refusal.New(refusal.PolicyDenied, rule, "%s Nothing was sent. Do not work around it: leave the value out, or tell the user.", message)
	}
	return &refusal.Error{Code: refusal.ServerUnavailable, Rule: rule, Cause: cause, Message: message + " Nothing was sent. Try again shortly, and tell an operator if this lasts."}
}

// filterAnswer takes a client's answer to a question through the argument filters.
func (f *filters) filterAnswer(ctx context.Context, answer wire.Object) (wire.Object, error) {
	if !f.onArguments() || answer == nil {
		return answer, nil
	}
	shape := filter.Result
	if answer.Get("action") != nil {
		shape = filter.Form
	}
	answer, err := f.object(ctx, f.arguments, inArguments, answer, shape)
	if err != nil {
		return nil, refuseArguments(err, "the answer")
	}
	return answer, nil
}

// filterAnswers is filterAnswer for each member of inputResponses.
func (f *filters) filterAnswers(ctx context.Context, responses wire.Object) (wire.Object, error) {
	if !f.onArguments() {
		return responses, nil
	}
	responses = slices.Clone(responses)
	for i, member := range responses {
		answer, _ := wire.ParseObject(member.Value)
		answer, err := f.filterAnswer(ctx, answer)
		if err != nil {
			return nil, err
		}
		responses[i].Value = answer.JSON()
	}
	return responses, nil
}

// decideInput is decideFiltered for a workflow, whose input is stored and shown to approvers. Each member
// meets the local filters that all the steps which use it would apply anyway.
func (c *call) decideInput(ctx context.Context, j judge.Judge, p plan) (_ plan, err error) {
	var input wire.Object
	if c.stepFilters(p.Workflow) != nil {
		input, _ = wire.ParseObject(c.arguments)
		p.filters = new(filters)
	}
	var by string
	for i, member := range input {
		set := c.Snapshot.Filters.Set(c.inputFilters(p.Workflow, member.Name)).Local()
		redacted, found, err := set.Apply(ctx, input[i:i+1].JSON(), filter.Data, filter.Subject{})
		if p.filters.note(inArguments, found); err != nil {
			return p, refuseArguments(err, "the arguments")
		} else if found != nil {
			only, _ := wire.ParseObject(redacted)
			input[i].Value, by = only[0].Value, found[0].Filter
		}
	}
	if by != "" {
		return c.decideRedacted(ctx, j, p, input.JSON(), by)
	}
	p.Ruling, err = c.decide(ctx, j, p.target)
	return p, err
}

// inputFilters returns the argument filters that no step which uses a member of the input lacks.
func (c *call) inputFilters(flow *config.Workflow, member string) []string {
	shared := c.stepFilters(flow)
	for i := range flow.Steps {
		if next := &flow.Steps[i]; step.Uses(next, member) {
			own := argumentFilters(c.view.FindTool(next.Tool))
			shared = slices.DeleteFunc(shared, func(id string) bool { return !slices.Contains(own, id) })
		}
	}
	return shared
}

// stepFilters returns the argument filters that any of a workflow's steps has.
func (c *call) stepFilters(flow *config.Workflow) (ids []string) {
	for _, next := range flow.Steps {
		ids = append(ids, argumentFilters(c.view.FindTool(next.Tool))...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func argumentFilters(server *config.Server, tool string) (ids []string) {
	if server != nil {
		_, ids = server.FiltersOf(tool)
	}
	return ids
}
