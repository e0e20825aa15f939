package gateway

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// filterReply takes a cleaned result or error, and its envelope's other members, through the filters.
func (x exit) filterReply(ctx context.Context, res response) (response, error) {
	f := x.plan.filters
	if !f.onResults() || !res.fromServer || res.refusal != nil {
		return res, nil
	}
	filtered, found, err := f.apply(ctx, f.results, inResult, replyOf(res), filter.Reply)
	switch f.note(inResult, found); {
	case err != nil && res.task != nil: // The task goes on, and its caller needs no more than its id.
		res.result, res.extra = filter.Bare(res.result), nil
		return res, nil
	case err != nil || found == nil:
		return res, err
	}

	reply, err := wire.ParseObject(filtered)
	if err != nil {
		return res, err
	}
	if res.extra = reply.Object("extra"); res.failure != nil {
		res.failure = new(wire.Error)
		return res, wire.Unmarshal(reply.Get("error"), res.failure)
	}
	result := reply.Object("result")
	if !x.stillFitsSchema(ctx, res.result, result) {
		return res, &filter.Error{Filter: found[0].Filter, Err: errUnfit}
	}
	note := strings.TrimSpace(result.Object("_meta").Text(metaRedacted) + " " + redactedNote(found))
	res.result = content.WithMeta(result, metaRedacted, wire.Quote(note))
	return res, nil
}

// replyOf returns a response in the shape of filter.Reply.
func replyOf(res response) jsontext.Value {
	reply := res.extra.Append(append(make([]byte, 0, res.extra.Size()+res.result.Size()+32), `{"extra":`...))
	if res.failure != nil {
		return append(append(append(reply, `,"error":`...), wire.MustMarshal(res.failure)...), '}')
	}
	return append(res.result.Append(append(reply, `,"result":`...)), '}')
}

// stillFitsSchema reports whether a redaction has left a result's structured content as valid as it was.
func (x exit) stillFitsSchema(ctx context.Context, original, redacted wire.Object) bool {
	before, after := original.Get("structuredContent"), redacted.Get("structuredContent")
	if x.plan.Tool == nil || bytes.Equal(before, after) {
		return true
	}
	promised := outputSchema(x.plan.Tool.Definition)
	if promised == nil {
		return true
	}
	compiled, err := schema.CompileRedacted(promised, redact.Marker)
	if err != nil || compiled.Validate(ctx, after) == nil { // A schema that cannot be read is not listed either.
		return true
	}
	err = compiled.Validate(ctx, before)
	return err != nil && !errors.Is(err, schema.ErrTooCostly) && ctx.Err() == nil
}

// heldBack is what the caller is told in place of a reply that a filter has stopped.
func (x exit) heldBack(cause error, res response) response {
	rule, message := explainFilter(cause, "the server's answer")
	switch res.code {
	case audit.OutcomeOK, string(refusal.TooLarge):
		message += " The call ran, and its result is held back."
	case audit.OutcomeInputRequired:
		message += " The server asked for input, and its question is held back, so the call did not finish."
	default:
		message += " The call was sent, and the server reported an error, which is held back."
	}
	switch {
	case x.plan.mayWrite():
		message += " Check its effect with a read, or ask the user, before you repeat it."
	case isVerdict(cause):
		message += " Ask for something else, or tell the user."
	default:
		message += " Try again shortly, and tell an operator if this lasts."
	}
	return res.replacedBy(&refusal.Error{Code: refusal.Filtered, Rule: rule, Message: message, Cause: cause})
}

// filterParams takes those of a cleaned question through the filters. An error is a refusal.
func (x exit) filterParams(ctx context.Context, params wire.Object, note bool) (wire.Object, error) {
	f := x.plan.filters
	if !f.onResults() || params == nil {
		return params, nil
	}
	filtered, found, err := f.apply(ctx, f.results, inResult, params.JSON(), filter.Params)
	if note || err != nil {
		f.note(inResult, found)
	}
	if err != nil {
		return nil, x.heldBack(err, response{outcome: outcome{code: audit.OutcomeInputRequired}}).refusal
	}
	return wire.ParseObject(filtered)
}

// filterNotification returns nil for one that is to be dropped. A service that has failed is not waited for again.
func (x exit) filterNotification(ctx context.Context, params wire.Object) wire.Object {
	f := x.plan.filters
	if !f.onResults() || params == nil {
		return params
	}
	if _, failed := f.serviceTime(); failed {
		return nil
	}
	params, _ = f.object(ctx, f.results, inResult, params, filter.Params)
	return params
}

// filterState takes a task's cleaned state through the filters. What they stop is left out, unless the task needs it answered.
func (x exit) filterState(ctx context.Context, state wire.Object) (wire.Object, error) {
	f := x.plan.filters
	if !f.onResults() {
		return state, nil
	}
	filtered, err := f.object(ctx, f.results, inResult, state, filter.Result)
	switch {
	case err == nil:
		return filtered, nil
	case len(state.Object("inputRequests")) > 0:
		return nil, x.heldBack(err, response{outcome: outcome{code: audit.OutcomeInputRequired}}).refusal
	}
	return filter.Bare(state), nil
}

// stored returns as much of a task's state as may be kept.
func (f *filters) stored(state wire.Object) wire.Object {
	if f.onResults() {
		return filter.Bare(state)
	}
	return state
}

// beforeCut shortens the start of a reply that was too large, so that it does not end in half a value.
func (f *filters) beforeCut(start []byte) []byte {
	if f == nil {
		return start
	}
	return f.results.BeforeCut(start)
}

// notShown stands for a server's words where they would only have been quoted, and a filter stops them or cannot be asked.
const notShown = "(held back by a filter)"

// quoted returns a server's words as a refusal may quote them.
func (f *filters) quoted(text string) string {
	switch {
	case !f.onResults() || text == "":
		return text
	case f.results.Wait() > 0:
		return notShown
	}
	return f.locally(text)
}

// locally is quoted by the local filters alone.
func (f *filters) locally(text string) string {
	if !f.onResults() {
		return text
	}
	filtered, found, err := f.apply(context.Background(), f.results.Local(), inResult, wire.Quote(text), filter.Data)
	if f.note(inResult, found); err != nil {
		return notShown
	}
	text, _ = wire.Unquote(filtered)
	return text
}

// errorBody returns what a record may hold of the start of an HTTP error's body.
func (f *filters) errorBody(body string) string {
	const enough = 16 << 10 // less than is ever read, so that no other cut is left
	if len(body) > enough && f.onResults() {
		body = body[:f.results.EndBeforeCut(body[:enough])] + visible.Ellipsis
	}
	return f.quoted(body)
}

// recordedQuestion returns what a record may hold of a question that was not passed on.
func (f *filters) recordedQuestion(params wire.Object) wire.Object {
	switch {
	case !f.onResults() || params == nil:
		return params
	case f.results.Wait() > 0:
		return nil
	}
	masked, _ := f.results.Mask(params.JSON(), filter.Params)
	params, _ = wire.ParseObject(masked)
	return params
}
