package upstream

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A Question is a request that a server before 2026-07-28 makes of its client.
type Question struct {
	Method string
	Params wire.Object
	// Standalone means that it came on the session's GET stream, and so may belong to another call, or to none.
	Standalone bool
}

// An Asker puts a question to the caller's client. It returns nil to refuse, and otherwise a function that waits for the
// response. That runs on a goroutine of its own, until its context ends or the server withdraws the question.
type Asker func(Question) func(context.Context) wire.Message

const (
	// maxServerRequests bounds the requests that an upstream may make in one operation, since each costs a POST.
	maxServerRequests = 256
	maxOpenQuestions  = 16
)

// openQuestions are those of one stream that await their answers.
type openQuestions struct {
	mu       sync.Mutex
	withdraw map[string]context.CancelFunc // by the server's id
	closed   bool
	answered sync.WaitGroup
}

// start runs answer, unless too many are open or none may be any more.
func (o *openQuestions) start(ctx context.Context, id jsontext.Value, answer func(context.Context)) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(o.withdraw) >= maxOpenQuestions || o.withdraw[string(id)] != nil {
		return false
	}
	if o.withdraw == nil {
		o.withdraw = map[string]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(ctx)
	o.withdraw[string(id)] = cancel
	o.answered.Go(func() {
		defer cancel()
		answer(ctx)
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.withdraw, string(id))
	})
	return true
}

func (o *openQuestions) cancel(id jsontext.Value) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if cancel := o.withdraw[string(id)]; cancel != nil {
		cancel()
	}
}

// close admits no further question, and reports whether any is open.
func (o *openQuestions) close() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return len(o.withdraw) > 0
}

// cancelAll withdraws the open questions, and waits until they have ended.
func (o *openQuestions) cancelAll() {
	o.mu.Lock()
	o.closed = true
	for _, cancel := range o.withdraw {
		cancel()
	}
	o.mu.Unlock()
	o.answered.Wait()
}

// answerServerRequest answers a ping with an empty result (MCP 2025-11-25, Ping, "Behavior Requirements"). Any other
// request is a question, which is asked while the stream is read on, or else refused.
func (c *connection) answerServerRequest(ctx context.Context, pending *pendingRequest, m wire.Message) *Failure {
	if c.Protocol.Revision.Modern() { // MCP 2026-07-28, Streamable HTTP, "Receiving Messages"
		return &Failure{Kind: KindProtocol, Sent: true, Err: fmt.Errorf("the server made a request of its own, which %s forbids", c.Protocol.Revision)}
	}
	if c.serverRequests.Add(1) > maxServerRequests {
		return unreadableFailure("the server made over %d requests of its own", maxServerRequests)
	}
	if m.Method == "ping" {
		_ = c.post(ctx, wire.Message{ID: m.ID, Result: wire.Object{}}) // The call may well survive an unanswered ping.
		return nil
	}
	if c.ask(ctx, pending, m) {
		return nil
	}
	pending.refused = true
	return c.respond(ctx, wire.Message{ID: m.ID, Error: wire.Errorf(wire.CodeMethodNotFound, "The gateway does not relay this request to its client")})
}

func (c *connection) ask(ctx context.Context, pending *pendingRequest, m wire.Message) bool {
	if pending.Ask == nil {
		return false
	}
	// Copies, as the next event takes this one's memory.
	id, params := m.ID.Clone(), cloneObject(m.Params)
	await := pending.Ask(Question{Method: m.Method, Params: params, Standalone: pending.standalone()})
	return await != nil && pending.questions.start(ctx, id, func(ctx context.Context) {
		response := await(ctx)
		if response.ID = id; ctx.Err() != nil {
			return
		}
		if failure := c.respond(ctx, response); failure != nil && ctx.Err() == nil && pending.abort != nil {
			pending.abort(failure) // The server would wait for ever.
		}
	})
}

func (c *connection) respond(ctx context.Context, response wire.Message) *Failure {
	switch failure := c.post(ctx, response); {
	case failure == nil:
		return nil
	case ctx.Err() != nil:
		return networkFailure(ctx, nil, true)
	default:
		return &Failure{Kind: KindProtocol, Sent: true, Err: fmt.Errorf("the server made a request of its own, and did not take the response: %s", failure.Error())}
	}
}

func cloneObject(o wire.Object) wire.Object {
	if o != nil {
		o, _ = wire.ParseObject(o.JSON())
	}
	return o
}
