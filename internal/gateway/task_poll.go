package gateway

import (
	"context"
	"errors"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// IsTaskMethod reports whether Gateway.Task serves a method to the request.
func (r *Request) IsTaskMethod() bool {
	switch r.Method {
	case wire.MethodGetTask, wire.MethodCancelTask:
		return r.HasTasks()
	case wire.MethodUpdateTask:
		return r.HasTasks() && r.Revision.Modern()
	case wire.MethodTaskResult, wire.MethodListTasks:
		return r.HasTasks() && !r.Revision.Modern()
	}
	return false
}

// Task serves a request about the caller's tasks, as Call serves a call.
func (g *Gateway) Task(ctx context.Context, r *Request, deliver func(*Answer)) {
	if r.Method == wire.MethodListTasks {
		deliver(g.listTasks(ctx, r))
		return
	}
	t, failure := g.findTask(ctx, r)
	if failure != nil {
		if r.Lapsed() { // A suspension takes a person's tasks from them, and "not found" would have them start again.
			failure = g.RefuseLapsed(r)
		}
		deliver(&Answer{Error: failure})
		return
	}
	g.poll(ctx, r, t, deliver)
}

func (g *Gateway) poll(ctx context.Context, r *Request, t *task.Task, deliver func(*Answer)) {
	q := &poll{call: g.begin(repeat(r, t)), asked: r, task: t}
	q.Prefetched = new(Prefetched)
	defer q.Prefetched.Close()
	if guess := q.guessTarget(); guess.Server != nil && t.Result.ID == "" {
		q.prefetchServer(ctx, guess)
	}
	answer := q.run(q.Prefetched.connection.Offer(ctx))
	q.describeOperation(answer.outcome)
	deliver(answer)
	q.source.Release()
}

func (g *Gateway) findTask(ctx context.Context, r *Request) (*task.Task, *wire.Error) {
	if r.Revision.Modern() && r.Capabilities.Object("extensions").Get(wire.ExtensionTasks) == nil {
		return nil, missingCapability(withExtension(nil, wire.ExtensionTasks, emptyObject), "The request must declare the extension %s.", wire.ExtensionTasks)
	}
	t, err := g.Tasks.Get(ctx, r.Caller.ID(), r.Params.Text("taskId"))
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && t.Revision != r.Revision:
		return nil, wire.Errorf(wire.CodeInvalidParams, "Task not found")
	case err != nil:
		return nil, g.unavailable(err)
	}
	return t, nil
}

// repeat returns the request that began a task, as if it were made with r.
func repeat(r *Request, t *task.Task) *Request {
	again := *r
	again.origin = r
	again.Surface, again.Run, again.Header = Surface{Server: t.Endpoint.Server, Skill: t.Endpoint.Skill, Via: t.Endpoint.Via}, t.Run, nil
	meta := r.Params.Object("_meta").Without("progressToken")
	if t.Progress != nil {
		meta = meta.With("progressToken", t.Progress)
	}
	again.Method = wire.MethodCallTool
	again.Params = wire.Object{{Name: "name", Value: wire.Quote(t.Name)}, {Name: "arguments", Value: t.Arguments}, {Name: "_meta", Value: meta.JSON()}}
	return &again
}

// A poll is one request about a task. Its call stands for the task's own.
type poll struct {
	*call
	asked *Request
	task  *task.Task

	plan   plan
	source *upstream.Reply
	ended  outcome // the call's, if this poll was the one to learn it
}

func (q *poll) run(ctx context.Context) *Answer {
	if err := q.check(ctx); err != nil {
		return q.refuse(ctx, err)
	}
	if q.task.Result.ID != "" {
		return q.serveFinished(ctx)
	}
	s, stop := q.newSender(ctx, q.plan, claims{})
	defer stop()
	s.progress = q.task.Upstream.Progress
	request := s.taskRequest(q.asked.Method, q.task.Upstream.ID)
	var answered []string
	if request.Method == wire.MethodUpdateTask {
		responses, err := q.claimAnswers(ctx)
		if err != nil {
			return q.refuse(ctx, err)
		}
		request.Params = request.Params.With("inputResponses", responses.JSON())
		for _, member := range responses {
			answered = append(answered, member.Name)
		}
	}
	if request.Method == wire.MethodTaskResult && q.gateway.Now().Before(q.task.Deadline) {
		q.renew(context.WithoutCancel(ctx), 0, s.given) // A client that waits for the result has not gone away.
	}
	x := s.finish(ctx, s.send(request))

	// What the server has said must be settled even if the caller has left.
	ctx, q.source = context.WithoutCancel(ctx), x.reply
	if x.reply != nil {
		if err := q.exit(q.plan).mark(ctx); err != nil { // The task stays open, for a later poll.
			return q.refuse(ctx, q.exit(q.plan).unmarked(err))
		}
	}
	switch {
	case x.failure != nil:
		if !x.failure.Sent {
			q.returnAnswers(ctx, answered)
		}
		return q.fail(ctx, x)
	case request.Method == wire.MethodTaskResult:
		answer := q.deliverEnd(ctx, s, x)
		if _, _, err := q.authorizeAgain(ctx, q.plan); err != nil { // It may have waited for minutes.
			return q.refuse(ctx, err)
		}
		return answer
	case x.reply.Error != nil:
		return q.relayError(ctx, x)
	case request.Method == wire.MethodGetTask:
		return q.deliverState(ctx, s, x)
	}
	q.recordPoll(ctx, passedOn)
	if request.Method == wire.MethodCancelTask { // The client need not ask again.
		q.observe(ctx, s)
	}
	return q.stateAnswer(ctx, x.reply.Result)
}

// check authorizes the poll as it would the call, and finds the way to the session that holds the task.
func (q *poll) check(ctx context.Context) (err error) {
	g, t := q.gateway, q.task
	q.plan, err = q.authorize(ctx, t.Upstream.Server, t.Abridged)
	p := &q.plan
	p.filters.resume(&t.Record)
	if p.task = t; err != nil || t.Result.ID != "" {
		return err
	}
	if _, err = g.Breakers.Peek(ctx, q.view, p.Server); err != nil {
		return err
	}
	protocol := p.Catalog.Protocol
	if protocol.Older != nil && !t.Revision.Modern() {
		protocol = *protocol.Older
	}
	if protocol.Revision.Modern() != t.Revision.Modern() {
		return refusal.New(refusal.ServerUnavailable, "server.changed", "Its server is no longer reached in MCP %s.", t.Revision)
	}
	if p.route = q.routeIn(p.Server, protocol); !t.Revision.Modern() {
		p.route.run, p.route.clientSession = t.Upstream.Run, t.Upstream.ClientSession
		p.route.capabilities, _ = wire.ParseObject(t.Upstream.Capabilities)
	}
	if p.credential, err = g.Credentials.For(ctx, q.view, p.Server, &q.Caller); err != nil {
		return err
	}
	timeout := p.Decision.Timeout
	if q.asked.Method == wire.MethodTaskResult { // It is answered when the task ends.
		timeout = g.longestWait(ctx, *p, timeout)
	}
	p.deadline, err = q.deadline(ctx, *p, timeout)
	return err
}

// refuse answers a poll that was not sent. The task goes on, so no refusal may pass for its result.
func (q *poll) refuse(ctx context.Context, err error) *Answer {
	res := failed(err, notSent)
	q.recordPoll(ctx, res.outcome)
	if res.refusal == nil {
		return &Answer{Error: res.failure}
	}
	told := *res.refusal
	told.Message = "This request about the task was refused, and the task itself may still be running. " + told.Message
	return &Answer{Error: q.exit(q.plan).refusalError(&told)}
}

// fail answers a poll that got no reply.
func (q *poll) fail(ctx context.Context, x exchange) *Answer {
	if x.blame != blameNobody && x.failure.Kind != upstream.KindTimeout {
		q.gateway.Recheck(ctx, q.plan.Server.ID, 0)
	}
	told := &refusal.Error{Code: refusal.UpstreamError, Cause: x.failure, RetryAfter: x.failure.RetryAfter,
		Message: "The server " + q.plan.Server.ID + " did not answer this request about the task, which may still be running. Ask again."}
	if x.failure.Kind == upstream.KindTimeout {
		told.Code = refusal.Timeout
	}
	q.recordPoll(ctx, failed(told, deliveryOf(x.failure.Sent)).outcome)
	return &Answer{Error: q.exit(q.plan).refusalError(told)}
}

// relayError passes on a server's error about a task. If it no longer knows the task, no later poll could learn the outcome.
func (q *poll) relayError(ctx context.Context, x exchange) *Answer {
	answer := q.exit(q.plan).answer(ctx, q.interpret(ctx, q.plan, x))
	if answer.held != "" { // No refusal may pass for the task's result.
		answer.Result, answer.Error = nil, q.exit(q.plan).refusalError(answer.refusal)
	}
	if q.asked.Method == wire.MethodGetTask && x.reply.Error.Code == wire.CodeInvalidParams && q.endLost(ctx) {
		return answer
	}
	q.recordPoll(ctx, answer.outcome)
	return answer
}

// stateAnswer returns what a server says of a task, under the gateway's id.
func (q *poll) stateAnswer(ctx context.Context, state wire.Object) *Answer {
	x := q.exit(q.plan)
	state, err := x.filterState(ctx, x.cleanMembers(state))
	if err != nil {
		return q.refuse(ctx, err)
	}
	if state.Get("taskId") != nil {
		state = state.With("taskId", wire.Quote(q.task.ID))
	}
	return &Answer{Result: q.Complete(x.withOwnTask(state))}
}

func (q *poll) serveFinished(ctx context.Context) *Answer {
	stored := q.task.State
	switch q.asked.Method {
	case wire.MethodCancelTask:
		return &Answer{Error: wire.Errorf(wire.CodeInvalidParams, "The task has ended, and cannot be cancelled.")}
	case wire.MethodTaskResult:
		var err error
		if stored, err = q.gateway.Tasks.ReadResult(ctx, q.Caller.ID(), q.task); err == nil {
			err = q.exit(q.plan).mark(ctx) // The mark from when it was stored may have ended, or be another run's.
		}
		if err != nil {
			return q.refuse(ctx, err)
		}
		q.recordPoll(ctx, q.deliveredFrom(q.plan))
	}
	result, _ := wire.ParseObject(stored)
	return &Answer{Result: result}
}

// recordPoll records what a request did to a task, or why it was refused. A plain "still working" is not recorded.
func (q *poll) recordPoll(ctx context.Context, o outcome) {
	_ = q.recordMessage(ctx, q.plan, audit.ActionTask, q.asked.Method, nil, o) // The log has it if the store does not.
}
