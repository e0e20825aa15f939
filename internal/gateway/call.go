package gateway

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// Call serves tools/call, prompts/get, resources/read or completion/complete.
// It hands exactly one answer to deliver, which must not keep it, and returns
// once the outcome is recorded.
func (g *Gateway) Call(ctx context.Context, r *Request, deliver func(*Answer)) {
	c := g.begin(r)
	defer c.release()

	answer, err := c.run(ctx)
	if err != nil {
		answer = c.refuse(err)
	}
	answer.fit(r.Fit)

	// The outcome is stored even if the caller has left. A read's answer need not wait for it.
	ctx = context.WithoutCancel(ctx)
	if answer.mayWrite = c.mayWrite(); answer.mayWrite {
		c.recordOutcome(ctx, answer)
		deliver(answer)
	} else {
		deliver(answer)
		c.recordOutcome(ctx, answer)
	}
}

// run is the life of a call. An error ends it, and becomes its answer.
func (c *call) run(ctx context.Context) (*Answer, error) {
	if err := c.resolve(ctx); err != nil { // which server, and which of its names
		return nil, err
	}
	if c.own != nil { // answered by the gateway itself; a workflow's steps come back through Call
		return c.own(ctx)
	}
	if err := c.check(ctx); err != nil { // all that can refuse without using anything up
		return nil, err
	}

	// From here on, what is claimed must be settled even if the caller leaves.
	firm := context.WithoutCancel(ctx)
	err := c.claim(firm) // rate, probe, approval, round, run marker
	if err == nil {
		err = c.recordIntent(firm) // no write without a record
	}
	if err != nil {
		c.giveBack(firm)
		return nil, err
	}

	answer := c.send(ctx) // once; redacted and bounded
	c.settle(firm, answer)
	return answer, nil
}

// A call gathers what each step of run learns.
type call struct {
	*Request
	gateway *Gateway
	view    *config.View
	access  policy.Access
	id      string
	began   time.Time
	meta    wire.Object
	// arguments are as the caller sent them, which is how policy, approvals and records see them.
	arguments jsontext.Value
	stale     bool

	// Set by resolve.
	own     func(context.Context) (*Answer, error)
	server  *config.Server
	name    string // the upstream's name for the tool or prompt, or the resource's URI
	catalog *catalog.Catalog
	tool    *catalog.Served

	// Set by check.
	decision     policy.Decision
	paramHeaders []wire.ParamHeader
	sandbox      *sandbox.Mapping
	mapped       jsontext.Value // arguments with their paths mapped into the sandbox
	mappedURI    string         // likewise, the URI of a resource to read
	round        *round
	approval     *approval.Request
	credential   *credential.Credential
	deadline     time.Time

	// Set by claim.
	pass   breaker.Pass
	marker *run.Marker
	undo   []func(context.Context) error

	// Set by send.
	reply   *upstream.Reply
	failure *upstream.Failure
}

func (g *Gateway) begin(r *Request) *call {
	g.prepare()
	now := g.Now()
	c := &call{
		Request: r, gateway: g, view: r.Snapshot.View, access: r.Access(), stale: r.Stale,
		id: audit.NewID(now), began: now, meta: r.Params.Object("_meta"), arguments: r.Params.Get("arguments"),
	}
	if r.Method == wire.MethodComplete {
		c.arguments = r.Params.Get("argument")
	}
	if kind := c.arguments.Kind(); kind == 0 || kind == 'n' {
		c.arguments = noArguments
	}
	c.mapped = c.arguments
	return c
}

var noArguments = jsontext.Value("{}")

// mayWrite is true of every upstream tool that the operator has not declared read-only.
func (c *call) mayWrite() bool { return c.tool != nil && !c.decision.DeclaredRead }

func (c *call) secrets() *redact.Secrets {
	if c.credential == nil {
		return nil
	}
	return c.credential.Secrets()
}

func (c *call) release() {
	if c.reply != nil {
		c.reply.Release()
	}
}
