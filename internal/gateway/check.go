package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream/credential"
)

// A plan is how a call is to be made. That of a refused call holds as much as was settled.
type plan struct {
	target

	// From check.
	judge.Ruling
	marks      []mark.Mark                 // the caller's, if the ruling turned on them
	marksRead  func() ([]mark.Mark, error) // waits for an early read of them, if the call adds one
	filters    *filters
	responses  wire.Object // the round's, as its server may have them
	samples    samples
	route      route
	round      *round
	credential *credential.Credential

	// From admit.
	approval *approval.Request
	deadline time.Time

	// From settle. It waits until the run knows how the call ended, and is nil if that is so already.
	settled func()

	task       *task.Task // set for a poll
	standalone bool       // set for a message on the session's own stream
}

// mayWrite is true of every upstream tool that the operator has not declared read-only.
func (p plan) mayWrite() bool { return p.Tool != nil && !p.Decision.DeclaredRead }

func (p plan) awaitSettled() {
	if p.settled != nil {
		p.settled()
	}
}

// argumentsOf returns the arguments as policy, approvals and records see them.
func (c *call) argumentsOf(p plan) jsontext.Value {
	if p.Corrected != nil {
		return p.Corrected
	}
	return c.arguments
}

// secrets returns the values in the upstream's credential, which nothing that leaves the gateway may hold.
func (p plan) secrets() *redact.Secrets {
	if p.credential == nil {
		return nil
	}
	return p.credential.Secrets()
}

// check runs everything that can refuse a call without asking an operator or using anything up.
func (c *call) check(ctx context.Context, t target) (p plan, err error) {
	p.target, p.filters = t, c.filtersOf(ctx, t)
	j, lookup := judgeWithMarks(c.judge, func() ([]mark.Mark, error) { return c.findMarks(ctx) })
	if p, err = c.decideFiltered(ctx, j, p); err != nil {
		return p, err
	}
	if p.marks, err = lookup.result(); err != nil {
		return p, err
	}
	if c.marks(p) {
		p.marksRead = c.ownReads().marks
	}
	if t.inGateway() {
		return p, c.checkFreshness(p, c.Stale)
	}
	return c.checkState(ctx, p)
}

// checkState is the part of check that turns on what passes: breakers, the store, the run, the round and the credential.
func (c *call) checkState(ctx context.Context, p plan) (_ plan, err error) {
	t := p.target
	if p.route, err = c.routeTo(t); err != nil {
		return p, err
	}
	staleBreaker, err := c.gateway.Breakers.PeekCall(ctx, c.view, t.Server, c.breakerScope(t))
	if err != nil {
		return p, err
	}
	if err = c.checkFreshness(p, c.Stale || t.Stale || staleBreaker); err != nil {
		return p, err
	}
	if c.Run != "" && p.mayWrite() {
		if err = c.checkRun(ctx); err != nil {
			return p, err
		}
	}
	if p.round, err = c.resumeRound(ctx, p); err != nil {
		return p, err
	}
	if p.credential, err = c.gateway.Credentials.For(ctx, c.view, t.Server, &c.Caller); err != nil {
		return p, err
	}
	if p.responses, err = p.filters.filterAnswers(ctx, c.inputResponses(p)); err != nil {
		return p, err
	}
	return c.decideSamples(ctx, p, samplesIn(t.Server, p.responses, p.round.asked()))
}

// decide applies the policy, the schema and the sandbox.
func (c *call) decide(ctx context.Context, j judge.Judge, t target) (judge.Ruling, error) {
	// The gateway's own tools show callers only what is theirs, and read their own arguments. An empty completion shows nothing.
	if t.builtin != nil && (t.Kind == judge.Tool || c.method.isCompletion()) {
		return judge.Ruling{}, nil
	}
	if end, ok := ctx.Deadline(); ok { // A refusal must still be recorded.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, end.Add(-c.gateway.Reserve))
		defer cancel()
	}
	return j.Decide(ctx, t.Target, judge.Call{Arguments: c.arguments, Completion: c.method.isCompletion(), Header: c.Header})
}

// authorize judges a call that is already under way at the server with that identity, as it would be judged now.
// Its arguments need no longer fit the schema. If they are abridged, only the rules that do not read them apply.
// A mark does not: the arguments were sent already, and the call's own server may have caused it.
func (c *call) authorize(ctx context.Context, server string, abridged bool) (p plan, err error) {
	if p.target, err = c.resolve(ctx); err != nil {
		return p, err
	}
	if p.Server == nil || c.serverIdentity(p.Server) != server {
		return p, refusal.New(refusal.ServerUnavailable, "server.changed", "Its server has moved, or was replaced.")
	}
	if p.filters = c.filtersOf(ctx, p.target); !abridged {
		p.Ruling, err = c.decide(ctx, c.judge, p.target)
	}
	if refused, ok := errors.AsType[*refusal.Error](err); abridged || ok && refused.Rule == "schema" {
		p.Ruling, err = c.judge.Decide(ctx, p.Target, judge.Call{Unknown: policy.AllUnknown})
	}
	if err == nil && (c.Stale || p.Stale) {
		err = errStale
	}
	return p, err
}

var errStale = errors.New("the store is down, and the configuration could not be refreshed")

// checkFreshness lets only plain declared reads go on while the store is down. One that marks its caller could deliver nothing.
func (c *call) checkFreshness(p plan, stale bool) error {
	if stale && (p.mayWrite() || p.Decision.Approval != "" || len(p.Decision.Limits) > 0 || c.marks(p)) {
		return errStale
	}
	return nil
}
