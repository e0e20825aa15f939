package gateway

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
)

const metaRedacted = MetaPrefix + "redacted"

// An Answer is a call's reply, in the client's revision. Only the exit makes one.
type Answer struct {
	Result wire.Object // set unless Error is
	Error  *wire.Error
	Extra  wire.Object // unknown members of the upstream's envelope

	outcome
	mayWrite bool
}

// MissingScopes returns those for want of which nothing was sent.
func (a *Answer) MissingScopes() []string {
	if a.refusal == nil || a.delivery != notSent {
		return nil
	}
	return a.refusal.Scopes
}

// Refusal returns the gateway's refusal as a JSON-RPC error, or nil.
func (a *Answer) Refusal() *wire.Error {
	if a.refusal == nil {
		return nil
	}
	return exit{}.refusalError(a.refusal)
}

// An exit is the one way from a call to its caller: for results, errors, refusals and notifications,
// an upstream's or the gateway's own. It removes the upstream's credential, maps paths and URIs
// back, applies the filters, translates between revisions and applies the endpoint's bound, and changes nothing else.
// Nothing that an untrusted server said gets past it before the caller's mark is stored.
type exit struct {
	call *call
	plan plan
}

func (c *call) exit(p plan) exit { return exit{c, p} }

func (x exit) answer(ctx context.Context, res response) *Answer {
	res, err := x.cleanReply(res)
	if err != nil {
		return x.answer(ctx, failed(err, res.delivery))
	}
	if res, err = x.filterReply(ctx, res); err != nil {
		return x.answer(ctx, x.heldBack(err, res))
	}
	a := &Answer{Extra: res.extra, outcome: res.outcome, mayWrite: x.plan.mayWrite()}
	switch {
	case res.failure != nil:
		a.Error = x.failure(res.failure)
	case res.refusal != nil:
		a.Result, a.Error = x.refusal(res)
	case res.requestState != "":
		a.Result = x.call.Complete(res.result.With("requestState", wire.Quote(res.requestState)))
	default:
		a.Result = x.result(ctx, res)
	}
	if a.untrusted = res.fromServer && x.call.marks(x.plan); a.untrusted && x.plan.task == nil { // A poll has marked its caller already.
		if err := x.mark(ctx); err != nil {
			return x.answer(ctx, res.replacedBy(x.unmarked(err)))
		}
	}
	if x.call.Fit != nil && a.Result != nil {
		fitted, cut := x.call.Fit(a.Result)
		if cut && IsRefusal(fitted) && !IsRefusal(a.Result) {
			a.code, a.rule = string(refusal.TooLarge), "broker.max_result_chars"
		}
		a.Result, a.truncated = fitted, a.truncated || cut
	}
	return a
}

// cleanReply is clean for a response's result or error, and its envelope's other members.
func (x exit) cleanReply(res response) (response, error) {
	secrets := x.secrets()
	hasNumber := slices.ContainsFunc(res.result, func(m wire.Member) bool { return secrets.HasNumber(m.Value) })
	if res.result, res.extra = x.cleanMembers(res.result), x.cleanMembers(res.extra); secrets != nil {
		res.result = withoutBrokenBinary(res.result)
	}
	if hasNumber {
		res.result = content.WithMeta(res.result, metaRedacted, wire.Quote("A number that is the server's credential was replaced with null."))
	}
	if failure := res.failure; failure != nil {
		if res.failure = new(wire.Error); wire.Unmarshal(x.clean(wire.MustMarshal(failure)), res.failure) != nil {
			return res, refusal.New(refusal.UpstreamError, "", "The server %s answered with an error that cannot be shown.", x.plan.ServerID())
		}
	}
	return res, nil
}

// withoutBrokenBinary replaces each block whose base64 a redaction has broken, since clients refuse the whole result for one.
func withoutBrokenBinary(result wire.Object) wire.Object {
	if !bytes.Contains(result.Get("content"), []byte(redact.Marker)) {
		return result
	}
	blocks, _ := wire.ParseArray(result.Get("content"))
	for i, raw := range blocks {
		block, _ := wire.ParseObject(raw)
		if strings.Contains(block.Text("data")+block.Object("resource").Text("blob"), redact.Marker) {
			blocks[i] = content.TextBlock("[mcpgate: " + LostBinary + ", because it holds the server's credential.]")
			result = result.With("content", wire.Array(blocks))
		}
	}
	return result
}

func (x exit) result(ctx context.Context, res response) wire.Object {
	c, p, result := x.call, x.plan, res.result
	if !p.inGateway() {
		result = x.withOwnTask(c.publish(ctx, p.Server, result))
		if p.route.modern() && !c.Revision.Modern() {
			result = downgrade(result)
		}
	}
	return x.finish(content.ForRevision(result, c.Revision), res)
}

// finish adds what the gateway itself says in a finished result.
func (x exit) finish(result wire.Object, res response) wire.Object {
	if res.workflow != nil {
		result = content.WithMeta(result, metaWorkflow, wire.MustMarshal(res.workflow))
	}
	if x.call.method.cacheable {
		return x.call.Cacheable(result, 0)
	}
	return x.call.Complete(result)
}

// failure changes the copy that cleanReply has made.
func (x exit) failure(told *wire.Error) *wire.Error {
	if told.Code == wire.CodeResourceNotFound && x.call.method.kind != judge.Tool {
		told.Code = resourceNotFound(x.call.Revision)
	}
	return told
}

// refusal returns a result or an error. Its paths are the caller's own, or were mapped back by quote.
func (x exit) refusal(res response) (wire.Object, *wire.Error) {
	told := *res.refusal
	told.Message = x.secrets().Text(told.Message)
	switch {
	case !x.plan.inGateway() && x.call.canElicitLink(&told):
		return x.call.Complete(elicitLink(&told)), nil
	case x.call.method.refusesInResult && !x.call.wantsTask(x.plan):
		return x.finish(refusalResult(&told), res), nil
	}
	return nil, x.refusalError(&told)
}

func (x exit) refusalError(r *refusal.Error) *wire.Error {
	return &wire.Error{Code: wire.CodeRefused, Message: x.secrets().Text(r.Message), Data: errorMeta(r).JSON()}
}

// question returns the params of a server's question, or a filter's refusal. The client is never asked to make a task of it.
// note is whether the record is to count what the filters redact.
func (x exit) question(ctx context.Context, q upstream.Question, note bool) (wire.Object, error) {
	params, err := x.filterParams(ctx, x.cleanMembers(q.Params.Without("task")), note)
	if params == nil {
		return nil, err
	}
	return content.ForRevision(x.withOwnTask(params), x.call.Revision), nil
}

// withOwnTask names a message's task by the gateway's id. A task that the client has no id for goes unnamed.
func (x exit) withOwnTask(message wire.Object) wire.Object {
	switch related := relatedTask(message); {
	case related == "":
		return message
	case x.plan.task != nil && related == x.plan.task.Upstream.ID:
		return withRelatedTask(message, x.plan.task.ID)
	}
	return withRelatedTask(message, "")
}

// notification passes on one that belongs to this call, and drops the rest. level is the least severe that the
// client wants, and progress the token that the server was given.
func (x exit) notification(ctx context.Context, method string, params wire.Object, level string, progress jsontext.Value) {
	if params = x.filterNotification(ctx, x.notificationParams(method, params, level, progress)); params != nil && x.mark(ctx) == nil {
		x.call.Notify(method, params)
	}
}

func (x exit) notificationParams(method string, params wire.Object, level string, progress jsontext.Value) wire.Object {
	c, t := x.call, x.plan.task
	cleaned := func() wire.Object { return x.withOwnTask(x.cleanMembers(params)) }
	switch method {
	case "notifications/progress":
		if token := c.meta.Get("progressToken"); token != nil && wire.SameID(progress, params.Get("progressToken")) {
			return maskMember(cleaned(), "message").With("progressToken", token)
		}
	case "notifications/message":
		if c.wantsLog(params.Text("level"), level) {
			return maskMember(cleaned(), "data")
		}
	case "notifications/tasks/status":
		if t != nil && !c.Revision.Modern() && params.Text("taskId") == t.Upstream.ID {
			return cleaned().With("taskId", wire.Quote(t.ID))
		}
	case "notifications/elicitation/complete":
		if c.Revision == wire.Revision20251125 && x.plan.Server.AllowElicitation && x.plan.route.ownSession() {
			return cleaned()
		}
	}
	return nil
}

// maskMember hides what looks like a secret in a notification's text, which clients write to their logs.
func maskMember(params wire.Object, name string) wire.Object {
	value := params.Get(name)
	if value == nil {
		return params
	}
	value, _ = redact.Mask(value)
	return params.With(name, value)
}

// quote cleans and filters an upstream's text for use in a refusal. It must come before any clipping, which could leave half a secret.
func (x exit) quote(text string) string { return x.plan.filters.quoted(x.cleanText(text)) }

func (x exit) cleanText(text string) string {
	cleaned, _ := wire.Unquote(x.clean(wire.Quote(text)))
	return cleaned
}

func (x exit) secrets() *redact.Secrets { return x.plan.secrets() }

// clean removes the upstream's credential from a value, and maps its sandbox paths back.
// A path must not be mapped twice, so each value is cleaned once.
func (x exit) clean(value jsontext.Value) jsontext.Value {
	return x.plan.Mapped.Sandbox.Outward(x.secrets().JSON(value))
}

func (x exit) cleanMembers(object wire.Object) wire.Object {
	secrets := x.secrets()
	if secrets == nil && x.plan.Mapped.Sandbox == nil {
		return object
	}
	cleaned := slices.Clone(object)
	for i, member := range cleaned {
		if name := secrets.Text(member.Name); name != member.Name {
			cleaned[i] = wire.Member{Name: name}
		}
		cleaned[i].Value = x.clean(member.Value)
	}
	return cleaned
}
