package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"

	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// maxTaskQuestions bounds what a task's item holds.
const maxTaskQuestions = 128

// checkQuestions checks a 2026-07-28 task's requests for input, and records those that are new.
func (q *poll) checkQuestions(ctx context.Context, requests wire.Object) error {
	if err := q.checkInputRequests(ctx, q.plan, requests); err != nil {
		return err
	}
	isKnown := func(t *task.Task) func(wire.Member) bool {
		return func(m wire.Member) bool { _, known := t.Questions[m.Name]; return known }
	}
	if requests = slices.DeleteFunc(requests, isKnown(q.task)); len(requests) == 0 {
		return nil
	}
	if len(q.task.Questions)+len(requests) > maxTaskQuestions {
		return refusal.New(refusal.UpstreamError, "", "The server has asked over %d questions in it.", maxTaskQuestions)
	}
	var added wire.Object
	_, err := q.gateway.Tasks.Update(ctx, q.Caller.ID(), q.task.ID, func(t *task.Task) bool {
		if added = slices.DeleteFunc(slices.Clone(requests), isKnown(t)); t.Questions == nil {
			t.Questions = map[string]task.Question{}
		}
		for key, method := range methodsOf(added) {
			t.Questions[key] = task.Question{Method: method}
		}
		return len(added) > 0
	})
	if err != nil {
		return err
	}
	return q.recordQuestions(ctx, q.plan, added)
}

// claimAnswers returns the responses in tasks/update that answer an open question, which they close.
// A server is to ignore any other (Tasks extension, Task Update Requests).
func (q *poll) claimAnswers(ctx context.Context) (claimed wire.Object, err error) {
	given := q.asked.Params.Get("inputResponses")
	if !wellFormedResponses(given) {
		return nil, errMalformedResponses
	}
	responses, _ := wire.ParseObject(given)
	methods := map[string]string{}
	_, err = q.gateway.Tasks.Update(ctx, q.Caller.ID(), q.task.ID, func(t *task.Task) bool {
		clear(methods)
		for _, member := range responses {
			if asked, ok := t.Questions[member.Name]; ok && !asked.Answered && kindOfMethod(asked.Method).allowed(q.plan.Server) {
				methods[member.Name], t.Questions[member.Name] = asked.Method, task.Question{Method: asked.Method, Answered: true}
			}
		}
		return len(methods) > 0
	})
	if err != nil {
		return nil, err
	}
	claimed = slices.DeleteFunc(responses, func(m wire.Member) bool { return methods[m.Name] == "" })
	if claimed, err = q.plan.filters.filterAnswers(ctx, claimed); err == nil {
		q.plan, err = q.admitSamples(ctx, q.plan, samplesIn(q.plan.Server, claimed, methods))
	}
	if err == nil {
		err = q.recordAnswers(ctx, q.plan, methods, claimed)
	}
	if err != nil {
		q.returnAnswers(ctx, slices.Collect(maps.Keys(methods)))
	}
	return inwardAnswers(q.plan, claimed), err
}

// returnAnswers opens again the questions whose answers were not sent, and gives back any approval of those.
func (q *poll) returnAnswers(ctx context.Context, keys []string) {
	if len(keys) == 0 {
		return
	}
	_, err := q.gateway.Tasks.Update(ctx, q.Caller.ID(), q.task.ID, func(t *task.Task) bool {
		for _, key := range keys {
			t.Questions[key] = task.Question{Method: t.Questions[key].Method}
		}
		return true
	})
	if err = errors.Join(err, q.gateway.Approvals.Return(ctx, q.plan.approval)); err != nil {
		q.warn(q.plan, "a task's question could not be opened again", err)
	}
}
