package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

const (
	// maxRounds bounds those that one call of an older client takes.
	maxRounds = 32
	// roundDelay spaces the rounds that ask for nothing, with which a server says "not yet".
	roundDelay = 250 * time.Millisecond
)

// answerRounds takes an older client through a 2026-07-28 server's rounds, by putting each request to it as a question.
func (s *sender) answerRounds(request *upstream.Request, x exchange) exchange {
	c := s.call
	if c.Revision.Modern() || c.Workflow != "" || !c.method.mayAskForInput || !s.plan.route.modern() {
		return x
	}
	for round, first := 1, request.Params.Without("requestState", "inputResponses"); asksForInput(x.result()); round++ {
		if round > maxRounds {
			return exchange{stopped: inputRefused(fmt.Sprintf("The server %s still asked for input after %d rounds.", s.plan.Server.ID, maxRounds), "")}
		}
		responses, err := s.askAll(x.result().Object("inputRequests"))
		if err != nil {
			return exchange{stopped: err}
		}
		if request.Params = first; responses != nil {
			request.Params = first.With("inputResponses", responses.JSON())
		} else if round > 1 {
			s.sleep(roundDelay)
		}
		if state := x.result().Get("requestState"); state != nil {
			request.Params = request.Params.With("requestState", state)
		}
		x = s.sendFurther(request)
	}
	return x
}

// asksForInput reports whether a result is a request for input that has something to go on with.
func asksForInput(result wire.Object) bool {
	return result.Text("resultType") == resultInputRequired && (len(result.Object("inputRequests")) > 0 || result.Get("requestState") != nil)
}

// askAll returns the responses to a 2026-07-28 server's requests. No one is asked any unless all can be asked.
func (s *sender) askAll(requests wire.Object) (responses wire.Object, _ error) {
	questions := make([]upstream.Question, len(requests))
	for i, member := range requests {
		questions[i] = questionIn(member)
		if err := s.checkQuestion(questions[i]); err != nil {
			return nil, err
		}
	}
	for i, q := range questions {
		if s.timeout == nil { // A 2026-07-28 client of the broker, which follows tasks for it
			return nil, inputRefused(s.call.notAsked(s.plan, q.Method, "a task can ask only where its tool is called without the broker"), "")
		}
		if q.Params.Text("mode") == "url" && q.Params.Get("elicitationId") == nil { // 2025-11-25 requires one.
			q.Params = q.Params.With("elicitationId", wire.Quote(rand.Text()))
		}
		answer, err := s.ask(s.ctx, q)
		if err == nil && answer.Error != nil { // 2026-07-28 has no way to pass it on.
			err = inputRefused(fmt.Sprintf("The server %s asked for %s, and the client answered with error %d.", s.plan.Server.ID, q.Method, answer.Error.Code), "")
		}
		if err != nil {
			return nil, err
		}
		responses = append(responses, wire.Member{Name: requests[i].Name, Value: answer.Result.JSON()})
	}
	return responses, nil
}

// questionIn reads one member of inputRequests.
func questionIn(member wire.Member) upstream.Question {
	request, _ := wire.ParseObject(member.Value)
	return upstream.Question{Method: request.Text("method"), Params: request.Object("params")}
}

func isTaskOnly(p plan) bool {
	return p.route.protocol.HasTasks() && p.Tool.TaskSupport() == catalog.TaskRequired
}

// demandsTask reports whether a 2026-07-28 server will run the call only as a task, for a client that it cannot be told so.
// One that speaks both eras says that in the older too.
func (s *sender) demandsTask(x exchange) bool {
	server := s.plan.Catalog.Protocol
	return x.reply != nil && requiresTasks(x.reply.Error) && server.Revision.Modern() && !s.call.relaysTasks(server)
}

// asTask returns the call's request anew, from a 2026-07-28 client that has tasks.
func (s *sender) asTask() *upstream.Request {
	p := &s.plan
	p.route = s.call.routeIn(p.Server, p.Catalog.Protocol)
	p.route.capabilities = withExtension(p.route.capabilities, wire.ExtensionTasks, emptyObject)
	return s.outbound()
}

// drive follows a task to its end, and returns that as the call's own reply. A task that is given up is cancelled.
func (s *sender) drive(id string, created *upstream.Reply) (x exchange) {
	if s.plan.route.modern() {
		x = s.pollToEnd(id)
	} else {
		created.Release()
		x = s.sendFurther(s.taskRequest(wire.MethodTaskResult, id)) // It answers at the end, and asks its questions on the way.
	}
	if x.reply == nil {
		const cancelWithin = time.Second
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), cancelWithin)
		defer cancel()
		s.sendWithin(ctx, s.taskRequest(wire.MethodCancelTask, id)).reply.Release()
	}
	x.ofTask = true
	return x
}

// The first polls come sooner than the server suggests, since many tasks are short and their callers wait.
const (
	firstPoll   = 50 * time.Millisecond
	slowestPoll = 5 * time.Second
)

func (s *sender) pollToEnd(id string) exchange {
	var state wire.Object
	var answered []string
	for delay := firstPoll; ; delay = min(2*delay, max(firstPoll, cmp.Or(pollInterval(state), time.Second)), slowestPoll) {
		s.sleep(delay)
		x := s.sendFurther(s.taskRequest(wire.MethodGetTask, id))
		if x.reply == nil {
			return x
		}
		if end := endOfTask(x.reply); end != nil {
			return exchange{reply: end}
		}
		if state = x.result(); !isUnderWay(state) {
			return exchange{stopped: taskLost(s.plan)}
		}
		unanswered := slices.DeleteFunc(state.Object("inputRequests"), func(m wire.Member) bool { return slices.Contains(answered, m.Name) })
		responses, err := s.askAll(unanswered)
		if err != nil {
			return exchange{stopped: err}
		}
		if responses == nil {
			continue
		}
		update := s.taskRequest(wire.MethodUpdateTask, id)
		update.Params = update.Params.With("inputResponses", responses.JSON())
		if x = s.sendFurther(update); x.reply == nil {
			return x
		} else if x.reply.Error != nil {
			return exchange{stopped: taskLost(s.plan)}
		}
		for _, member := range responses {
			answered = append(answered, member.Name)
		}
	}
}

// taskLost is the end of a task whose server cannot say how it ended.
func taskLost(p plan) error {
	if p.mayWrite() {
		return refusal.New(refusal.OutcomeUnknown, "", "The server %s has no result for the call's task. %s", p.Server.ID, checkFirst)
	}
	return refusal.New(refusal.UpstreamError, "", "The server %s has no result for the call's task. Try again later.", p.Server.ID)
}

func (s *sender) taskRequest(method, id string) *upstream.Request {
	request := s.request(method, wire.Object{{Name: "taskId", Value: wire.Quote(id)}})
	request.Name = id
	return request
}

// sleep ends early with the call, whose next request then says why.
func (s *sender) sleep(delay time.Duration) {
	select {
	case <-time.After(delay):
	case <-s.ctx.Done():
	}
}
