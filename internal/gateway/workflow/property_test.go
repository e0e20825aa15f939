package workflow_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

var seedsFlag = flag.Int("seeds", 6, "how many seeds the property test takes")

const operationsPerSeed = 150

// Workflows go through pauses, edits, repeats, denials and crashes. No step that wrote runs twice, and every reply is true about what ran.
func TestNoWriteRunsTwiceAndEveryReplyIsTrue(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	seen := map[string]int{}
	t.Cleanup(func() {
		t.Logf("seen: %v", seen)
		// A gateway that refused everything would pass the rest.
		for _, what := range []string{"completed", "paused", "stopped", "lost", "ended", "cancelled", "expired", "approval_denied", "definition_changed", "tool_error", "resolved", "write"} {
			if seen[what] == 0 && *seedsFlag > 1 && !t.Failed() {
				t.Errorf("no seed came to %s", what)
			}
		}
	})
	for seed := range *seedsFlag {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, uint64(seed))
			for range operationsPerSeed {
				w.operate()
			}
			w.finishAll()
			mu.Lock()
			defer mu.Unlock()
			for what, count := range w.seen {
				seen[what] += count
			}
		})
	}
}

// The workflows' steps, by their tools. One first writes before its approval, and the other with it.
var stepsOf = map[string][][2]string{
	"checkout": {{"look", "get"}, {"order", "put"}, {"clear", "delete"}, {"peek", "get"}, {"ship", "put"}},
	"refund":   {{"look", "get"}, {"clear", "delete"}, {"ship", "put"}},
}

// edits are how the configuration differs from the first.
type edits struct{ description, schema, spelling, steps, removed, forbidden bool }

func (e edits) setup() gatetest.Setup {
	either := func(edited bool, after, before string) string {
		return map[bool]string{true: after, false: before}[edited]
	}
	var text strings.Builder
	if e.forbidden {
		text.WriteString(`rules: [{id: no-shipping, cedar: 'forbid (principal, action, resource) when { context.arguments has step && context.arguments.step == "ship" };'}]` + "\n")
	}
	text.WriteString("workflows:\n")
	for _, id := range slices.Sorted(maps.Keys(stepsOf)) {
		if e.removed && id == "checkout" {
			continue
		}
		fmt.Fprintf(&text, "  - id: %s\n    description: %s\n    input_schema: {type: object%s}\n    steps:\n", id, either(e.description, "New", "Old"), either(e.schema, ", required: [coupon]", ""))
		for _, step := range stepsOf[id] {
			members := []string{"step: " + step[0], `cart: "{{input.cart}}"`}
			if step[0] == "ship" {
				members = append(members, `of: "{{steps.look.cart}}"`, either(e.steps, "express: true", "express: false"))
			}
			if e.spelling {
				slices.Reverse(members)
			}
			fmt.Fprintf(&text, "      - {id: %s, tool: notes__%s, arguments: {%s}}\n", step[0], step[1], strings.Join(members, ", "))
		}
	}
	return gatetest.Setup{Server: "max_response_bytes: 4096", Agent: "skills: [shop]",
		Rest: text.String() + "skills: [{id: shop, tools: [notes__get, notes__put, notes__delete, mcpgate__refund" + either(e.removed, "", ", mcpgate__checkout") + "]}]"}
}

// A world is three instances, an upstream that keeps its own books, and what the test knows of each execution.
type world struct {
	*gatetest.Gate
	t        *testing.T
	random   *rand.Rand
	upstream *upstreamtest.Server
	clients  map[string][]gatetest.Client // two keys of each agent
	edits    edits
	orders   []*order
	unnamed  []*request // the calls that crashed before they had an execution to name
	seen     map[string]int
	log      []string
	calls    int

	mu      sync.Mutex
	faults  map[string]string   // by step
	written map[string][]string // the steps that took effect, by the trace of the call that sent them
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		Gate: gatetest.New(t), t: t, random: rand.New(rand.NewPCG(seed, 0)), upstream: gatetest.Notes(t, upstreamtest.Stateless),
		seen: map[string]int{}, written: map[string][]string{},
	}
	w.Instances(3)
	w.clients = map[string][]gatetest.Client{"bot": {w.edits.setup().Apply(w.Gate, w.upstream), w.Client("bot")}, "other": {w.Client("other"), w.Client("other")}}
	w.upstream.Handle(call, w.serve)
	return w
}

var upstreamFaults = []string{"tool error", "protocol error", "drop before", "drop after", "huge"}

func (w *world) serve(c *upstreamtest.Call) {
	step := c.Params.Object("arguments").Text("step")
	w.mu.Lock()
	fault := w.faults[step]
	if c.Tool() != "get" && (fault == "" || fault == "drop after" || fault == "huge") {
		trace := c.Header.Get("Traceparent")
		w.written[trace] = append(w.written[trace], step)
	}
	w.mu.Unlock()
	switch fault {
	case "":
		c.Default()
	case "tool error":
		c.Reply(`{"content":[{"type":"text","text":"busy"}],"isError":true}`)
	case "protocol error":
		c.Fail(-32603, "broken")
	case "huge":
		c.Text(strings.Repeat("x", 8192))
	default:
		c.Drop()
	}
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) note(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) operate() {
	switch n := w.random.IntN(100); {
	case n < 36:
		w.judge(w.newRequest().send())
	case n < 50:
		w.withUpstreamFault()
	case n < 58:
		w.withCrash()
	case n < 62:
		w.race()
	case n < 66:
		w.interleave(w.promisingRequest())
	case n < 72:
		w.decide()
	case n < 79:
		w.edit()
	case n < 88:
		wait := pick(w, 20*time.Second, 2*time.Minute, 2*time.Minute, 2*time.Minute, 40*time.Minute, 130*time.Minute)
		w.note("wait %s", wait)
		w.Clock.Advance(wait)
	case n < 91:
		w.cancel(w.recentOrder())
	case n < 97:
		w.resolve(w.recentOrder())
	default:
		w.callStepDirectly()
	}
}

func (w *world) recentOrder() *order {
	if len(w.orders) == 0 {
		return nil
	}
	return pick(w, w.orders[max(0, len(w.orders)-4):]...)
}

// newRequest mostly repeats a recent call, in any of the ways that there are.
func (w *world) newRequest() *request {
	r := &request{subject: subject{pick(w, "bot", "bot", "other"), pick(w, "checkout", "checkout", "refund"), pick(w, 1, 2)}, run: pick(w, "", "", "", "a", "b")}
	if o := w.recentOrder(); o != nil && w.random.IntN(4) > 0 {
		r.subject, r.run = o.subject, pick(w, "", "", o.run, o.run, r.run)
		r.id = pick(w, "", "", "", o.id)
	}
	return w.address(r)
}

// promisingRequest is one that is likely to send steps: the repeat of a call that has just been approved, or one with new input.
func (w *world) promisingRequest() *request {
	if pending := w.approvals(approval.Pending); len(pending) > 0 && w.random.IntN(4) > 0 {
		if o := w.order(pending[0].Execution); o != nil {
			w.approve(pending[0])
			return w.address(&request{subject: o.subject, run: pick(w, "", o.run), id: pick(w, "", "", o.id)})
		}
	}
	return w.address(&request{subject: subject{"bot", pick(w, "checkout", "checkout", "refund"), 3 + w.calls}, run: pick(w, "", "", "a")})
}

func (w *world) address(r *request) *request {
	w.calls++
	r.trace = fmt.Sprintf("00-%032x-%016x-01", w.calls, w.calls)
	client := pick(w, w.clients[r.agent]...).On(pick(w, w.Instances(3)...)).With("Traceparent", r.trace).With("Mcpgate-Run", r.run).With("Mcpgate-Task", fmt.Sprint(w.calls))
	tool, input := r.workflow, fmt.Sprintf(pick(w, `{"cart":%d,"note":"é"}`, `{ "note" : "\u00e9", "cart" : %d }`), r.cart)
	meta := "{}"
	if r.id != "" && pick(w, true, false) {
		tool, input = "resume_workflow", fmt.Sprintf(`{"id":%q}`, r.id)
	} else if r.id != "" {
		meta = fmt.Sprintf(`{"mcpgate/execution":%q}`, r.id)
	}
	name := "mcpgate__" + tool
	switch door := pick(w, "/mcp", "/mcp/broker", "/mcp/skills/shop"); door {
	case "/mcp/broker":
		name, input = "call_mcp_tool", fmt.Sprintf(`{"server":"mcpgate","tool":%q,"arguments":%s}`, tool, input)
		fallthrough
	default:
		client = client.At(door)
	}
	r.send = func() *request {
		r.reply = client.Send(call, fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":%s}`, name, input, meta))
		return r
	}
	return r
}

func (w *world) setFaults(faults map[string]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = faults
}

func (w *world) withUpstreamFault() {
	faults := map[string]string{pick(w, "look", "order", "clear", "peek", "peek", "ship", "ship"): pick(w, upstreamFaults...)}
	w.note("upstream: %v", faults)
	w.setFaults(faults)
	failed := w.promisingRequest().send()
	w.judge(failed)
	w.setFaults(nil)
	if failed.report().Resumable {
		w.interleave(w.address(&request{subject: failed.subject, run: failed.run}))
	}
}

// withCrash has the store fail at some write of one call: for good, as for an instance that dies, or only that once.
// The write at which it fails may be made all the same.
func (w *world) withCrash() {
	at, forGood, made := int64(w.random.IntN(9)), w.random.IntN(3) > 0, pick(w, true, false)
	w.note("store: fails at write %d, for good %t, made %t", at, forGood, made)
	r := w.promisingRequest()
	var writes atomic.Int64
	failIf := func(fails bool) error { return map[bool]error{true: storetest.ErrDown}[fails] }
	w.Settle()
	w.StateTable.Fail(func(op storetest.Op, _ store.Key) error {
		before := writes.Load()
		if op.Writes() {
			writes.Add(1)
		}
		return failIf(forGood && before > at || op.Writes() && before == at && !made)
	})
	w.StateTable.Lose(func(op storetest.Op, _ store.Key) error { return failIf(op.Writes() && writes.Load() == at+1) })
	r.send()
	w.FailStore(nil)
	w.StateTable.Lose(nil)
	w.judge(r)
}

// interleave holds a call just before one of its writes of an execution, while the same call is made again or an operator cancels.
func (w *world) interleave(first *request) {
	second, at, cancels := w.address(&request{subject: first.subject, run: first.run}), pick[int64](w, 1, 1, 2, 3), w.random.IntN(4) == 0
	w.note("interleave at write %d, cancel %t", at, cancels)
	var writes atomic.Int64
	held, resume := make(chan bool, 2), make(chan bool)
	w.Settle()
	w.StateTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && strings.HasPrefix(key.Partition, "execution#") && writes.Add(1) == at {
			held <- true
			<-resume
		}
		return nil
	})
	var group sync.WaitGroup
	group.Go(func() { first.send(); held <- false })
	requests := []*request{first}
	func() {
		defer close(resume)
		if waits := <-held; waits && cancels {
			w.cancel(w.repeated(first))
		} else if waits {
			requests = append(requests, second.send())
		}
	}()
	group.Wait()
	w.FailStore(nil)
	w.judge(requests...)
}

// race makes one call four times at once, and may cancel an execution meanwhile.
func (w *world) race() {
	first := w.promisingRequest()
	requests := []*request{first}
	for range 3 {
		requests = append(requests, w.address(&request{subject: first.subject, run: first.run, id: first.id}))
	}
	w.note("race")
	var group sync.WaitGroup
	for _, r := range requests {
		group.Go(func() { r.send() })
	}
	if w.random.IntN(3) == 0 {
		w.cancel(w.repeated(first))
	}
	group.Wait()
	w.judge(requests...)
}

func (w *world) approvals(status approval.Status) []admin.Approval {
	listed := assert.OK(w.Admin.ListApprovals(w.Context(), gatetest.Operator, admin.ApprovalQuery{Status: status}))(w.t).Items
	return slices.DeleteFunc(listed, func(a admin.Approval) bool { return a.Execution == "" })
}

func (w *world) decide() {
	pending := w.approvals(approval.Pending)
	if len(pending) == 0 {
		return
	}
	asked := pick(w, pending[:min(len(pending), 2)]...)
	if w.random.IntN(6) > 0 {
		w.approve(asked)
		return
	}
	w.note("deny %s", asked.Execution)
	assert.OK(w.Admin.Deny(w.Context(), gatetest.Operator, admin.Decision{ID: asked.ID}))(w.t)
}

func (w *world) approve(asked admin.Approval) {
	_, err := w.Admin.Approve(w.Context(), gatetest.Operator, admin.Decision{ID: asked.ID})
	w.note("approve %s: %v", asked.Execution, err)
	if o := w.order(asked.Execution); err == nil && o != nil {
		o.approvals++
	} else if err != nil && asked.Obstacle == "" {
		w.broke("a request with no obstacle could not be approved: %v", err)
	}
}

func (w *world) edit() {
	if e := &w.edits; (e.schema || e.steps || e.removed || e.forbidden) && w.random.IntN(4) > 0 {
		e.schema, e.steps, e.removed, e.forbidden = false, false, false, false
	} else {
		one := pick(w, &e.description, &e.schema, &e.spelling, &e.steps, &e.steps, &e.removed, &e.forbidden)
		*one = !*one
	}
	w.note("edit: %+v", w.edits)
	w.edits.setup().Apply(w.Gate, w.upstream)
}

func (w *world) cancel(o *order) {
	if o == nil {
		return
	}
	cancelled, err := w.Admin.CancelExecution(w.Context(), gatetest.Operator, admin.CancelInput{ID: o.id})
	w.note("cancel %s: %v", o.id, err)
	if err == nil {
		o.cancelledAt = cancelled.Step
	} else if !errors.Is(err, admin.ErrConflict) {
		w.broke("cancel: %v", err)
	}
}

// resolve is an operator who looks in the upstream's books, and then clears the run.
func (w *world) resolve(o *order) {
	if o == nil {
		return
	}
	shown := assert.OK(w.Admin.Execution(w.Context(), gatetest.Operator, admin.Ref{ID: o.id}))(w.t)
	if shown.InDoubt && !shown.Changed {
		w.note("resolve %s at %s: %t", o.id, shown.Step, o.wrote[shown.Step])
		assert.OK(w.Admin.ResolveExecution(w.Context(), gatetest.Operator, admin.ResolveInput{ID: o.id, TookEffect: new(o.wrote[shown.Step]), Seen: admin.Seen{shown.Version}}))(w.t)
		w.seen["resolved"]++
	}
	if _, err := w.Admin.ClearRun(w.Context(), gatetest.Operator, admin.ClearRunInput{RunRef: admin.RunRef{Run: shown.RunID}}); !errors.Is(err, admin.ErrNotFound) {
		assert.NoError(w.t, err)
	}
}

// callStepDirectly tries to spend a step's approval on a call of the step's tool.
func (w *world) callStepDirectly() {
	for _, granted := range w.approvals(approval.Approved) {
		reply := w.clients[granted.Agent][0].With("Mcpgate-Run", granted.Run).Call(granted.Tool, string(granted.Arguments))
		if w.seen["direct"]++; reply.Outcome() == "ok" {
			w.broke("a direct call spent the approval of %s", granted.Execution)
		}
	}
}

// finishAll shows that nothing is at a dead end: with an operator's help, each execution completes or has finished otherwise.
func (w *world) finishAll() {
	w.Clock.Advance(10 * time.Minute)
	for _, steps := range []bool{false, true} {
		w.edits = edits{steps: steps}
		w.edits.setup().Apply(w.Gate, w.upstream)
		for _, listed := range assert.OK(w.Admin.ListExecutions(w.Context(), gatetest.Operator, admin.ExecutionQuery{}))(w.t).Items {
			if o := w.order(listed.ID); o != nil && !listed.Changed {
				w.finish(o)
			}
		}
	}
}

func (w *world) finish(o *order) {
	for range 4 {
		w.resolve(o)
		for _, asked := range w.approvals(approval.Pending) {
			w.approve(asked)
		}
		r := w.address(&request{subject: o.subject, id: o.id}).send()
		w.judge(r)
		if state := r.report().State; !state.Unfinished() || state == execution.Stopped || r.reply.Outcome() == "approval_denied" {
			return
		}
		if r.reply.Outcome() == "circuit_open" {
			w.Clock.Advance(5 * time.Minute)
		}
	}
	w.broke("execution %s cannot be finished", o.id)
}
