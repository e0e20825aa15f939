package gateway

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
)

// Call serves a request for which IsCall holds. It hands exactly one answer to
// deliver, which must not keep it, and returns once the outcome is recorded.
func (g *Gateway) Call(ctx context.Context, r *Request, deliver func(*Answer)) {
	g.Prefetch(ctx, r)
	defer r.Prefetched.Close()
	c := g.begin(g.byID(ctx, r))
	p, res := c.forRecord(c.run(ctx))
	defer res.source.Release()

	// The outcome is stored even if the caller has left. A read's answer need not wait for it.
	ctx = context.WithoutCancel(ctx)
	answer := c.exit(p).answer(ctx, res)
	c.describeOperation(p, answer.outcome)
	switch {
	case answer.task != nil: // A poll will learn the outcome.
		deliver(answer)
	case p.mayWrite():
		c.recordOutcome(ctx, p, answer)
		p.awaitSettled()
		deliver(c.asFinishedTask(ctx, p, answer))
	default:
		deliver(c.asFinishedTask(ctx, p, answer))
		c.recordOutcome(ctx, p, answer)
	}
}

// run is the life of a call. It returns the plan as far as it got, for the record, and the response.
func (c *call) run(ctx context.Context) (plan, response) {
	t, err := c.resolve(ctx) // which server or built-in, and which of its names
	if err != nil {
		return plan{target: t}, c.refuse(ctx, c.explainUnknown(ctx, err))
	}
	p, err := c.check(ctx, t) // all that can refuse without asking an operator or using anything up
	if p.Workflow != nil {    // admitted once, however often it resumes; each step comes back through Call
		return c.runWorkflow(ctx, p, err)
	}
	if err != nil {
		return p, failed(err, notSent)
	}
	p, held, err := c.admit(ctx, p, p.Decision.Timeout) // the approval, the claims and the record of intent
	if err != nil {
		return p, failed(err, notSent)
	}
	if p.builtin != nil {
		return p, c.serveBuiltin(ctx, p)
	}
	exchanged := c.send(c.Prefetched.connection.Offer(ctx), p, held) // once, within the deadline and the response bound
	p.route = exchanged.route

	// What was claimed must be settled even if the caller has left.
	detached := context.WithoutCancel(ctx)
	res := c.interpret(detached, p, exchanged)
	p.settled = c.settle(detached, p, held, exchanged, res.outcome)
	return p, res
}

// A call is a request that has begun. No step changes it: each returns what it learns.
type call struct {
	*Request
	gateway *Gateway
	method  *callMethod
	view    *config.View
	judge   judge.Judge
	id      string
	began   time.Time
	meta    wire.Object
	// arguments are as the caller sent them.
	arguments jsontext.Value
	// recorded is as much of them as is masked for the record, which keeps only their start.
	recorded jsontext.Value
}

func (g *Gateway) begin(r *Request) *call {
	g.prepare()
	now, method := g.Now(), callMethods[r.Method]
	arguments := r.Params.Get(method.argumentsParam)
	if kind := arguments.Kind(); kind == 0 || kind == 'n' {
		arguments = emptyObject
	}
	return &call{
		Request: r, gateway: g, method: method, view: r.Snapshot.View, judge: g.judge(r),
		id: audit.NewID(now), began: now, meta: r.Params.Object("_meta"), arguments: arguments, recorded: wire.Abridge(arguments, maxMasked),
	}
}

var emptyObject = jsontext.Value("{}")
