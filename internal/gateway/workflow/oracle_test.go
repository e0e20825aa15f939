package workflow_test

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/test/gatetest"
)

// A subject is what the calls that repeat each other have in common.
type subject struct {
	agent, workflow string
	cart            int
}

type request struct {
	subject
	run, id, trace string
	send           func() *request
	reply          gatetest.Reply
}

func (r *request) report() (parsed workflow.Report) {
	_ = wire.Unmarshal([]byte(report(r.reply)), &parsed) // A reply may have none.
	return parsed
}

// An order is what the upstream's books and the replies say of one execution. The gateway's store is no witness.
type order struct {
	subject
	id, run     string
	wrote       map[string]bool
	approvals   int
	cancelledAt string // a step
	// free is from when its caller, who has been told that it finished, may start over. It is zero until then.
	free time.Time
}

func (w *world) order(id string) *order {
	if at := slices.IndexFunc(w.orders, func(o *order) bool { return o.id == id }); at >= 0 {
		return w.orders[at]
	}
	return nil
}

// repeated returns an execution that has written, and that the request repeats.
func (w *world) repeated(r *request) *order {
	for _, o := range w.orders {
		if o.subject == r.subject && (r.run == "" || r.run == o.run) && len(o.wrote) > 0 && (o.free.IsZero() || w.Clock.Now().Before(o.free)) {
			return o
		}
	}
	return nil
}

func (w *world) broke(format string, args ...any) {
	w.t.Helper()
	w.t.Log("\n" + strings.Join(w.log[max(0, len(w.log)-25):], "\n"))
	w.t.Fatalf(format, args...)
}

// judge holds the replies to calls that were made at once against the upstream's books.
func (w *world) judge(requests ...*request) {
	// An execution that completes lets a slower racer start another.
	rank := func(r *request) (rank int) {
		if w.order(r.report().Execution) == nil {
			rank = 2
		}
		if r.reply.Outcome() != "ok" {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(requests, func(a, b *request) int { return rank(a) - rank(b) })
	for _, r := range requests {
		w.note("%+v run %q id %q: %s %s %s", r.subject, r.run, r.id, r.reply.Outcome(), report(r.reply), r.reply.Text())
		w.book(r)
	}
	for _, r := range requests {
		w.checkWords(r)
		if o := w.order(r.report().Execution); o != nil {
			w.checkSteps(r, o, len(requests) > 1)
		}
	}
}

// book enters what a call wrote.
func (w *world) book(r *request) {
	w.mu.Lock()
	written := w.written[r.trace]
	w.mu.Unlock()
	told := r.report()
	w.seen["call"]++
	w.seen[r.reply.Outcome()]++
	if told.Execution == "" {
		if len(written) > 0 {
			w.broke("%v ran, and the reply names no execution", written)
		}
		if r.reply.Outcome() == "audit_unavailable" && r.id == "" && w.repeated(r) == nil {
			w.unnamed = append(w.unnamed, r)
		}
		return
	}
	w.seen[string(told.State)]++
	o := w.order(told.Execution)
	if o == nil {
		if earlier := w.repeated(r); earlier != nil && !w.startedUnseen(r) {
			w.broke("a repeat of %s, which wrote %v, started %s", earlier.id, earlier.wrote, told.Execution)
		}
		o = &order{subject: r.subject, id: told.Execution, run: told.Run, wrote: map[string]bool{}}
		w.orders = append(w.orders, o)
	}
	if o.subject != r.subject || o.run != told.Run || r.id != "" && r.id != o.id || r.id == "" && r.run != "" && r.run != o.run {
		w.broke("the call met %+v", o)
	}
	for _, step := range written {
		if o.wrote[step] {
			w.broke("step %s of %s ran twice", step, o.id)
		}
		if step == "clear" && o.approvals == 0 {
			w.broke("step %s of %s ran without an approval of its own", step, o.id)
		}
		o.wrote[step] = true
		w.seen["write"]++
	}
	switch {
	case r.reply.Outcome() == "ok":
		o.free = w.Clock.Now()
	case o.free.IsZero() && told.State != "" && !told.State.Unfinished():
		o.free = w.Clock.Now().Add(execution.Linger)
	}
}

// startedUnseen reports an execution that an earlier call may have started, whose crash kept its reply from naming it.
func (w *world) startedUnseen(r *request) bool {
	at := slices.IndexFunc(w.unnamed, func(crashed *request) bool {
		return crashed.subject == r.subject && (crashed.run == r.report().Run || crashed.run == "" && r.run == "")
	})
	if at >= 0 {
		w.unnamed = slices.Delete(w.unnamed, at, at+1)
	}
	return at >= 0
}

var (
	advisesRepeat = regexp.MustCompile(`(?i)\b(repeat (this|the) call|try again|call again)`)
	forbidsRepeat = regexp.MustCompile(`(?i)do not repeat|will not help|sends nothing`)
	misleads      = regexp.MustCompile(`(?i)nothing was (sent|changed)|correct (them|the arguments)|start a new run|call to notes__\w+ within`)
)

func (w *world) checkWords(r *request) {
	text := r.reply.Text()
	if r.reply.Error != nil {
		text = r.reply.Error.Message
	}
	if advisesRepeat.MatchString(text) && forbidsRepeat.MatchString(text) {
		w.broke("the reply says both to repeat and not to")
	}
	if (r.report().Execution != "" || r.id != "" || w.repeated(r) != nil) && misleads.MatchString(text) {
		w.broke("the reply says %q", misleads.FindString(text))
	}
}

// checkSteps compares what a reply says ran with what did. In a race, a reply can be older than the books.
func (w *world) checkSteps(r *request, o *order, raced bool) {
	told, text := r.report(), r.reply.Text()
	for _, step := range stepsOf[o.workflow] {
		id, ran := step[0], slices.Contains(told.Ran, step[0])
		inDoubt := id == told.StoppedAt && (strings.Contains(text, "Step "+id+" got no result") || strings.Contains(text, "is running step "+id))
		if step[1] != "get" && ran != o.wrote[id] && !inDoubt && (ran || !raced) {
			w.broke("of step %s, the reply says ran = %t", id, ran)
		}
	}
	if ok := r.reply.Outcome() == "ok"; ok && len(told.Ran) != len(stepsOf[o.workflow]) {
		w.broke("the call succeeded after %v", told.Ran)
	} else if !ok && (!strings.Contains(text, o.id) || !strings.Contains(text, strings.Join(told.Ran, ", "))) {
		w.broke("the text does not name the execution and the steps that ran")
	}
	if (told.State == execution.Ended || strings.Contains(text, "Nothing was written")) && len(o.wrote) > 0 {
		w.broke("the execution ended as if nothing was written, and %v was", o.wrote)
	}
	if strings.Contains(text, "coupon") {
		w.broke("the execution was held to a schema that came after it")
	}
	if slices.Contains(told.Ran, o.cancelledAt) {
		w.broke("step %s ran after the execution was cancelled", o.cancelledAt)
	}
	if told.State.Unfinished() && !told.Expires.After(w.Clock.Now().Add(-time.Second)) {
		w.broke("the execution is said to hold until %s", told.Expires)
	}
}
