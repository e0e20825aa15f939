package gateway

import (
	"context"
	"crypto/rand"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/upstream"
)

// deliverState answers tasks/get, and settles the call if the task has ended.
func (q *poll) deliverState(ctx context.Context, s *sender, x exchange) *Answer {
	state, end := x.reply.Result, q.endIn(x.reply)
	if end == nil {
		if state == nil {
			return q.refuse(ctx, refusal.New(refusal.TooLarge, "max_response_bytes", "The server's account of it is over %d bytes.", q.plan.Server.MaxResponseBytes))
		}
		q.follow(ctx, s, state)
		if err := q.checkQuestions(ctx, state.Object("inputRequests")); err != nil {
			return q.refuse(ctx, err)
		}
		return q.stateAnswer(ctx, state.Without("result", "error"))
	}

	if state == nil { // It was cut.
		state, _ = wire.ParseObject(q.task.State)
	}
	inner := q.deliverEnd(ctx, s, exchange{reply: end, route: x.route})
	status, member := "completed", wire.Member{Name: "result", Value: inner.Result.JSON()}
	if inner.Error != nil {
		status, member = "failed", wire.Member{Name: "error", Value: wire.MustMarshal(inner.Error)}
	}
	answer := q.stateAnswer(ctx, state.Without("result", "error", "inputRequests", "resultType").With("status", wire.Quote(status)))
	if answer.Error == nil {
		answer.Result = append(answer.Result, member)
	}
	return answer
}

// endIn returns the call's own reply, if one to tasks/get holds it. Before 2026-07-28 none does.
func (q *poll) endIn(reply *upstream.Reply) *upstream.Reply {
	if !q.plan.route.modern() {
		return nil
	}
	return endOfTask(reply)
}

// deliverEnd takes the reply that a task's call has come to through the exit, and settles the call by it.
func (q *poll) deliverEnd(ctx context.Context, s *sender, x exchange) *Answer {
	// An error may be about the request, as when the server has lost the task. Only its status can tell.
	if x.reply.Error != nil && !q.plan.route.modern() && !q.task.Ended {
		q.observe(ctx, s)
		return q.answerOf(ctx, x)
	}
	answer := q.answerOf(ctx, x)
	if !q.end(ctx, answer, uncertain(x.asTaskEnd(), answer.outcome)) {
		q.recordPoll(ctx, answer.outcome)
	}
	if !q.plan.route.modern() {
		answer.Result = withRelatedTask(answer.Result, q.task.ID)
	}
	return answer
}

func (q *poll) answerOf(ctx context.Context, x exchange) *Answer {
	return q.exit(q.plan).answer(ctx, q.interpret(ctx, q.plan, x.asTaskEnd()))
}

func (x exchange) asTaskEnd() exchange {
	x.ofTask = true
	return x
}

// observe asks the server how the task stands, for the record alone.
func (q *poll) observe(ctx context.Context, s *sender) {
	if q.task.Ended {
		return
	}
	x := s.send(s.taskRequest(wire.MethodGetTask, q.task.Upstream.ID))
	if x.reply == nil {
		return
	}
	defer x.reply.Release()
	switch end := q.endIn(x.reply); {
	case x.reply.Error != nil && x.reply.Error.Code == wire.CodeInvalidParams:
		q.endLost(ctx)
	case x.reply.Error == nil && end != nil:
		q.deliverEnd(ctx, s, exchange{reply: end})
	case x.reply.Result != nil:
		q.follow(ctx, s, x.reply.Result)
	}
}

// follow keeps the call's claims in step with a state that holds no result.
func (q *poll) follow(ctx context.Context, s *sender, state wire.Object) {
	switch {
	case q.task.Ended:
	case isUnderWay(state):
		q.renew(ctx, timeToLive(state), pollInterval(state))
	case state.Text("status") == "cancelled":
		q.end(ctx, &Answer{Error: wire.Errorf(wire.CodeRefused, "The task was cancelled."), outcome: outcome{code: audit.OutcomeCancelled, delivery: maybeRan}}, true)
	case q.plan.route.modern():
		q.endLost(ctx)
	default: // Only the result tells a success from a tool's error, and the client may never ask for it.
		x := s.send(s.taskRequest(wire.MethodTaskResult, q.task.Upstream.ID))
		defer x.reply.Release()
		if x.reply != nil {
			answer := q.answerOf(ctx, x)
			q.end(ctx, answer, uncertain(x.asTaskEnd(), answer.outcome))
		}
	}
}

// endLost settles a task whose server can no longer say how it ended.
func (q *poll) endLost(ctx context.Context) bool {
	// If this write fails, the next list asks the server once more.
	_, _ = q.gateway.Tasks.Update(ctx, q.Caller.ID(), q.task.ID, func(t *task.Task) bool {
		was := t.Lost
		t.Lost = true
		return !was
	})
	return q.end(ctx, q.exit(q.plan).answer(ctx, failed(taskLost(q.plan), maybeRan)), true)
}

// renew puts off the time at which the call counts as lost, for its record and for its run.
func (q *poll) renew(ctx context.Context, ttl, interval time.Duration) {
	now, t := q.gateway.Now(), q.task
	renew := func(stored *task.Task) bool {
		t = stored
		return !t.Ended && t.Renew(now, ttl, interval)
	}
	if !renew(new(*q.task)) { // which spares most polls a second read
		return
	}
	if renewed, err := q.gateway.Tasks.Update(ctx, q.Caller.ID(), t.ID, renew); err != nil {
		q.warn(q.plan, "a task's deadline could not be moved", err)
	} else if renewed {
		q.renewIntent(ctx, q.plan, new(t.Record), t.Deadline, t.Expires)
		q.holdSession(ctx, q.plan, t.Deadline)
		q.extendMarker(ctx, q.plan, q.marker(), t.Deadline)
	}
}

// end records the call's outcome and settles its run's marker, and reports whether this poll was the one to do so.
func (q *poll) end(ctx context.Context, answer *Answer, uncertain bool) bool {
	if q.task.Ended {
		return false
	}
	mine, first := rand.Text(), false
	claim := func() error {
		_, err := q.gateway.Tasks.Update(ctx, q.Caller.ID(), q.task.ID, func(t *task.Task) bool {
			was := t.Ended
			if !was {
				t.Ended, t.EndedBy = true, mine
			}
			first = t.EndedBy == mine
			return !was
		})
		return err
	}
	err := claim()
	if err != nil { // If only the reply was lost, no other poll will record the end. A client that has its result polls no more.
		err = claim()
	}
	if err != nil {
		first = false
		q.warn(q.plan, "a task's end could not be stored", err) // The next poll will try again.
	}
	if first {
		q.ended = answer.outcome
		q.settleMarker(ctx, q.plan, q.marker(), answer.code, uncertain)
		q.writeOutcome(ctx, new(q.task.Record), q.task.Began, q.plan, answer)
	}
	return first
}

func (q *poll) marker() *run.Marker {
	if !q.task.Marked {
		return nil
	}
	return run.MarkerOf(q.Caller, q.task.Run, q.task.ID, q.plan.Public, q.task.Began)
}
