package gateway

import (
	"cmp"
	"context"
	"errors"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/secret"
	"mcpgate/internal/upstream"
)

// A delivery says whether an upstream may have run a call. Only notSent
// promises that none did, so a step that forgets to say promises nothing.
type delivery int

const (
	maybeRan delivery = iota + 1
	notSent
)

func deliveryOf(sent bool) delivery {
	if sent {
		return maybeRan
	}
	return notSent
}

// An outcome is how a call ended.
type outcome struct {
	code      string // as the record has it
	held      string // the code of a reply that was held back
	rule      string
	refusal   *refusal.Error
	delivery  delivery
	truncated bool
	untrusted bool             // the caller was marked for it
	workflow  *workflow.Report // how far a workflow got
	task      *task.Task       // what the call has become, if it goes on
}

// passedOn is the outcome of a question, an answer or a poll that went through.
var passedOn = outcome{code: audit.OutcomeOK, delivery: maybeRan}

// A response is what a call came to. It may hold secrets, and reaches the caller only through the exit.
// It has a result, a failure or a refusal.
type response struct {
	outcome
	result  wire.Object
	failure *wire.Error
	extra   wire.Object // unknown members of the upstream's envelope

	fromServer   bool            // it holds something that the server said
	requestState string          // the gateway's, for a result that asks for input
	source       *upstream.Reply // holds the memory of the upstream's parts
}

// failed returns the response for an error that ended a call.
func failed(err error, d delivery) response {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		res := response{outcome: outcome{code: string(refused.Code), rule: refused.Rule, refusal: refused, delivery: d}}
		if missing, ok := errors.AsType[*judge.NotFoundError](refused.Cause); ok { // It is recorded as on any other endpoint.
			res.code, res.rule = audit.OutcomeNotFound, missing.Rule
		}
		return res
	}
	if missing, ok := errors.AsType[*judge.NotFoundError](err); ok {
		return response{outcome: outcome{code: audit.OutcomeNotFound, rule: missing.Rule, delivery: d}, failure: notFoundReply(missing)}
	}
	if protocol, ok := errors.AsType[*wire.Error](err); ok {
		return response{outcome: outcome{code: audit.OutcomeRPCError, rule: "protocol", delivery: d}, failure: protocol}
	}
	if errors.Is(err, context.Canceled) {
		return response{outcome: outcome{code: audit.OutcomeCancelled, delivery: d}, failure: wire.Errorf(wire.CodeRefused, "The call was cancelled.")}
	}
	if d != notSent {
		return failed(&refusal.Error{Code: refusal.OutcomeUnknown, Cause: err,
			Message: "The call was sent, but the gateway could not finish it. " + checkFirst}, d)
	}
	if errors.Is(err, secret.ErrUnavailable) {
		return failed(&refusal.Error{Code: refusal.AuditUnavailable, Rule: "vault", Cause: err,
			Message: "The gateway cannot load its encryption key, which this call needs. Nothing was sent. Try again shortly, and tell an operator if this lasts."}, d)
	}
	// Whatever else stops a check is the store, and a check that cannot be made refuses.
	return failed(&refusal.Error{Code: refusal.AuditUnavailable, Rule: "store", Cause: err,
		Message: "The gateway cannot reach its store, so it cannot check and record this call. Nothing was sent. Try again shortly."}, d)
}

// replacedBy returns a refusal in place of a response that the exit holds back.
func (res response) replacedBy(refused *refusal.Error) response {
	told := failed(refused, res.delivery)
	if res.refusal == nil {
		told.held = res.code
	}
	return told
}

// serverCode is how the server ended the call, whether or not the caller has been told.
func (o outcome) serverCode() string { return cmp.Or(o.held, o.code) }

// explainUnknown puts the error for an unknown name in the endpoint's own words, if it has any.
func (c *call) explainUnknown(ctx context.Context, err error) error {
	missing, ok := errors.AsType[*judge.NotFoundError](err)
	if !ok || c.ExplainUnknown == nil || c.resumes != "" { // What is unknown then is a workflow, and not the name that the caller gave.
		return err
	}
	told := c.ExplainUnknown(ctx)
	told.Cause = missing
	return told
}

const checkFirst = "It may or may not have taken effect. Check with a read, or ask the user, before you repeat it."
