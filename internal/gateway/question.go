package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/question"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream"
)

// receiveQuestion is the upstream.Asker of a call.
func (s *sender) receiveQuestion(q upstream.Question) func(context.Context) wire.Message {
	if s.checkQuestion(q) != nil {
		return nil
	}
	return func(ctx context.Context) wire.Message {
		answer, err := s.ask(ctx, q)
		if err != nil {
			return wire.Message{Error: wire.Errorf(wire.CodeInternal, "The gateway got no answer that it can pass on")}
		}
		return answer
	}
}

// checkQuestion refuses, on record, a question that may not be put to the client on this call's stream.
func (s *sender) checkQuestion(q upstream.Question) error {
	c, p, kind := s.call, s.plan, kindOfMethod(q.Method)
	why := c.whyUnasked(p, kind)
	switch {
	case why != "":
	case c.lacks(kind, q.Params) != nil:
		why = "the client did not declare that form of " + kind.capability
	case c.Revision < wire.Revision20251125 && hasMultipleChoice(q.Params):
		why = fmt.Sprintf("its form has a field that takes several choices, which MCP %s does not have", c.Revision)
	case q.Standalone && !p.route.ownSession():
		why = "it asked on its session's own stream, which all of the caller's clients share. An operator can set `session: client` for the server"
	default:
		return nil
	}
	refused := inputRefused(s.explainFailure(c.notAsked(p, q.Method, why)), "")
	c.recordRefused(s.ctx, p, audit.ActionQuestion, q, refused)
	return refused
}

func hasMultipleChoice(params wire.Object) bool {
	return slices.ContainsFunc(params.Object("requestedSchema").Object("properties"), func(m wire.Member) bool {
		field, _ := wire.ParseObject(m.Value)
		return field.Text("type") == "array"
	})
}

// recordRefused records why a question, or its answer, was not passed on.
func (c *call) recordRefused(ctx context.Context, p plan, action string, q upstream.Question, why error) {
	if action == audit.ActionAnswer {
		q.Params = nil
	}
	if errors.Is(why, question.ErrUnanswered) {
		why = refusal.New(refusal.Timeout, "deadline", "No answer came in time.")
	}
	_ = c.recordMessage(ctx, p, action, q.Method, p.filters.recordedQuestion(q.Params), failed(why, notSent).outcome) // The log has it if the store does not.
}

// ask puts a checked question to a client before 2026-07-28, and returns its response as the server is to get it.
// The call's timeout stands still meanwhile.
func (s *sender) ask(ctx context.Context, q upstream.Question) (wire.Message, error) {
	c, p := s.call, s.plan.heardOn(q.Standalone)
	defer s.timeout.pause()()
	s.extendClaims()
	ctx, cancel := context.WithDeadline(ctx, s.lastAnswer)
	defer cancel()
	stop := func(action string, err error) (wire.Message, error) {
		c.recordRefused(ctx, p, action, q, err)
		return wire.Message{}, s.unanswered(q.Method, err)
	}

	var params wire.Object
	now, err := c.authorizeQuestion(ctx, p, q.Method)
	if err == nil {
		params, err = c.exit(p).question(ctx, q, true)
	}
	if err == nil {
		err = now.exit(p).mark(ctx)
	}
	if err != nil {
		return stop(audit.ActionQuestion, err)
	}
	id, err := c.gateway.Questions.Open(ctx, c.Caller.ID(), time.Until(s.lastAnswer))
	if err != nil {
		return stop(audit.ActionQuestion, err)
	}
	defer c.gateway.Questions.Close(ctx, id)
	if err := c.recordMessage(ctx, p, audit.ActionQuestion, q.Method, params, c.deliveredFrom(p)); err != nil {
		return wire.Message{}, s.unanswered(q.Method, err)
	}
	if !c.Ask(&wire.Message{ID: wire.Quote(id), Method: q.Method, Params: params}) {
		return stop(audit.ActionAnswer, context.Canceled)
	}

	answer, err := c.gateway.Questions.Await(ctx, id, s.extendClaims)
	if err != nil {
		c.Notify(wire.MethodCancelled, wire.Object{{Name: "requestId", Value: wire.Quote(id)}})
		return stop(audit.ActionAnswer, err)
	}
	if now, err = c.authorizeQuestion(ctx, p, q.Method); err == nil {
		answer.Result, err = p.filters.filterAnswer(ctx, answer.Result)
	}
	if err == nil && q.Method == wire.MethodSample && answer.Error == nil {
		p, err = now.admitSamples(ctx, p, wire.Object{{Value: answer.Result.JSON()}})
	}
	if err != nil {
		return stop(audit.ActionAnswer, err)
	}
	said, o := answer.Result, passedOn
	if answer.Error != nil {
		said, o.code = wire.Object{{Name: "error", Value: wire.MustMarshal(answer.Error)}}, audit.OutcomeRPCError
	}
	if err := c.recordMessage(ctx, p, audit.ActionAnswer, q.Method, said, o); err != nil {
		return wire.Message{}, s.unanswered(q.Method, err)
	}
	return wire.Message{Result: withRelatedTask(inwardAnswer(p, answer.Result), relatedTask(q.Params)), Error: answer.Error}, nil
}

// unanswered returns why a question that could be asked has no answer. Unless it was withdrawn, that explains the call's failure.
func (s *sender) unanswered(method string, err error) error {
	why := "the gateway could not store it"
	switch res := failed(err, notSent); {
	case errors.Is(err, context.Canceled):
		return explain(s.plan, &upstream.Failure{Kind: upstream.KindCancelled, Sent: true, Err: err}, "")
	case strings.HasPrefix(res.rule, audit.RuleFilter):
		why = "the filter " + strings.TrimPrefix(res.rule, audit.RuleFilter) + " stopped the question or its answer"
	case strings.HasPrefix(res.rule, audit.RuleFilterFailed):
		why = "the filter " + strings.TrimPrefix(res.rule, audit.RuleFilterFailed) + " could not check the question or its answer"
	case errors.Is(err, question.ErrUnanswered): // Not a timeout, which would say that no write was sent.
		return inputRefused(s.explainFailure(fmt.Sprintf("The server %s asked for %s, and the client did not answer in time.", s.plan.Server.ID, method)), "")
	case res.rule == policy.RuleUntrusted || res.refusal != nil && res.refusal.Approval != "":
		held := *res.refusal
		held.Message = s.explainFailure(fmt.Sprintf("The call was sent, and the server %s asked for a model's answer, which it was not given. %s", s.plan.Server.ID, held.Message))
		s.heldAnswer.Store(&held)
		return &held
	case res.code != string(refusal.AuditUnavailable):
		why = fmt.Sprintf("the call is no longer allowed (%s, %s)", res.code, res.rule)
	}
	told := inputRefused(s.explainFailure(s.call.notAsked(s.plan, method, why)), "")
	told.Cause = err
	return told
}

// authorizeAgain judges a call that has waited by the configuration and the credential as they are now, and returns it under those.
func (c *call) authorizeAgain(ctx context.Context, p plan) (*call, plan, error) {
	r := *c.Request
	c.gateway.Renew(ctx, &r)
	now := c.gateway.begin(&r)
	if now.id = c.id; p.Corrected != nil {
		now = now.withArguments(p.Corrected)
	}
	p, err := now.authorize(ctx, c.serverIdentity(p.Server), p.task != nil && p.task.Abridged)
	return now, p, err
}

func (c *call) authorizeQuestion(ctx context.Context, p plan, method string) (*call, error) {
	now, p, err := c.authorizeAgain(ctx, p)
	if err == nil && !kindOfMethod(method).allowed(p.Server) {
		err = refusal.New(refusal.PolicyDenied, policy.RuleAllowInput, "The server may no longer ask this.")
	}
	return now, err
}

// inwardAnswer returns a client's answer as a server may have it. A server takes its roots for where it may
// work, so those of one with a sandbox are mapped into it, and any outside it are left out.
func inwardAnswer(p plan, answer wire.Object) wire.Object {
	if answer == nil {
		return nil
	}
	answer, _ = wire.ParseObject(content.WithoutOwnKeys(answer.JSON()))
	if p.Mapped.Sandbox == nil {
		return answer
	}
	answer = slices.Clone(answer)
	for i, member := range answer {
		if wire.FoldName(member.Name) != "roots" {
			continue
		}
		var inside []jsontext.Value
		roots, _ := wire.ParseArray(member.Value)
		for _, given := range roots {
			root, _ := wire.ParseObject(given)
			plain := wire.Object{{Name: "uri", Value: wire.Quote(root.Text("uri"))}}
			if name := root.Get("name"); name != nil {
				plain = plain.With("name", name)
			}
			if mapped, err := p.Mapped.Sandbox.Inward(plain.JSON(), []string{"uri"}); err == nil {
				inside = append(inside, mapped)
			}
		}
		answer[i].Value = wire.Array(inside)
	}
	return answer
}

// TakeAnswer stores a client's response for the instance that waits for it, and returns question.ErrNotOpen if none does.
// A response to nothing that the gateway could have asked is ignored.
func (g *Gateway) TakeAnswer(ctx context.Context, r *Request, response *wire.Message) error {
	id, _ := wire.Unquote(response.ID)
	switch {
	case !question.IsID(id):
		return nil
	case r.Lapsed():
		return question.ErrNotOpen
	}
	return g.Questions.Answer(ctx, r.Caller.ID(), id, wire.Message{Result: response.Result, Error: response.Error})
}
