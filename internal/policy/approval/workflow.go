package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/store"
)

// A Workflow is what a Call starts, or is a step of.
type Workflow struct {
	Definition *config.Workflow
	Execution  *execution.Execution // nil for the start
	Input      jsontext.Value
	Values     step.Values // of the results so far
	// Tool and ResumeTool are public names. ResumeTool is "" if the caller is not offered it.
	Tool, ResumeTool string
}

// WorkflowPin identifies what the start of a workflow would run.
func WorkflowPin(flow *config.Workflow) string { return execution.Pin(flow) }

// execution returns the one that the call is a step of, or nil.
func (c *Call) execution() *execution.Execution {
	if c.Workflow == nil {
		return nil
	}
	return c.Workflow.Execution
}

// bindStep narrows a call's binding to one sending of one step. A denial stays with the call itself, or a new
// execution would be a way around it. So would the new directory of a run that the gateway named.
func (c *boundCall) bindStep(e *execution.Execution) {
	c.binding = digest(c.binding, e.ID, e.At().ID, strconv.Itoa(e.Attempt))
	if !e.Named {
		c.denial = c.bindingOn(Basis{Pin: c.Pin, ServerSince: c.ServerSince})
	}
}

// place says in a request where its call stands in its workflow.
func (w *Workflow) place(r *Request) {
	r.Workflow, r.WorkflowTool, r.Steps = w.Definition.ID, w.Tool, execution.Outline(w.Values.Preview(w.Definition, w.Input))
	if e := w.Execution; e != nil {
		r.Execution, r.Step, r.ResumeTool, r.Steps = e.ID, e.At().ID, w.ResumeTool, e.Progress(r.Steps)
	}
}

// formerBindings returns those under which earlier versions opened a request for this start, or for this step of an execution that they began.
func (c *boundCall) formerBindings() []string {
	switch e := c.execution(); {
	case c.Workflow != nil && e == nil:
		return []string{c.bindingOn(Basis{Pin: wire.MethodCallTool}), c.bindingOn(Basis{Pin: wire.Digest(wire.MustMarshal(c.Workflow.Definition))})}
	case e != nil && e.Inherited:
		return []string{c.bindingOn(c.Basis), c.bindingOn(Basis{Pin: c.Pin})}
	}
	return nil
}

// inherit returns the request that an earlier version opened for the call, if there is one, and binds it as if it were new.
func (l *lookup) inherit(ctx context.Context) (*record, error) {
	for _, former := range l.call.formerBindings() {
		entry, ok := l.index.find(former)
		if !ok {
			continue
		}
		placed, err := l.newRecord(ctx, entry.ID, entry.Created, l.settings.TTL)
		if err != nil {
			return nil, err
		}
		r, err := l.update(ctx, entry.ID, func(r *record, now time.Time) error {
			e := l.call.execution()
			if r.Binding != former || r.Request.ended(now) || e != nil && (r.Request.Run != placed.Request.Run || r.Request.Created.After(e.Started)) {
				return store.ErrUnchanged
			}
			r.Binding, r.Denial, r.Basis = placed.Binding, placed.Denial, placed.Basis
			l.call.Workflow.place(&r.Request)
			r.Request.Steps = placed.Request.Steps // masked
			return nil
		})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		if err == nil && r.Binding == l.call.binding && !r.Request.ended(l.now) {
			return r, nil
		}
	}
	return nil, nil
}

// Applies reports whether a request still decides what a repeat of its call meets.
func (s *Store) Applies(ctx context.Context, id string) (bool, error) {
	r, err := s.load(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && !r.Request.ended(s.now()), err
}

// EndWith ends the open request, if any, of an execution that has finished. If that fails, the request still cannot be spent.
func (s *Store) EndWith(ctx context.Context, e *execution.Execution) {
	r, err := s.update(ctx, e.Approval, func(r *record, now time.Time) error {
		if r.Request.Execution != e.ID || !r.snapshot(now).Open() {
			return store.ErrUnchanged
		}
		r.Request.Status, r.Request.Ended, r.Request.Expires = Expired, ExecutionOver, now
		return nil
	})
	if err == nil && r.Request.Ended == ExecutionOver {
		s.dequeue(ctx, r.Request.ID)
		_ = s.markDecided(ctx, r)
	}
}

// stepAdvice is Advice for a step. It never names the step's tool: a call of that is another call.
func (r *Request) stepAdvice(now time.Time) string {
	about := fmt.Sprintf("Approval request %s for step %s of workflow %s (execution %s)", r.ID, r.Step, r.Workflow, r.Execution)
	resume := "repeat the call to " + r.WorkflowTool + " with the same input"
	if r.ResumeTool != "" {
		resume = "call " + r.ResumeTool + " with the execution's id, or " + resume
	}
	switch status := r.statusAt(now); {
	case status == Pending:
		return r.Earlier.reminder() + fmt.Sprintf("%s is waiting for %s. Once it is approved, %s. %s", about, r.decider(), resume, r.howToWait(now))
	case status == Approved:
		return fmt.Sprintf("%s %s. Within %s, %s. It goes on at that step%s.%s%s", about, r.verdict(), remaining(r.Expires, now), resume, r.proviso(""), r.extensionNote(now), quoteReason(r.Reason))
	case status == Denied:
		return fmt.Sprintf("%s %s. Tell the user, and do not work around it. %s%s", about, r.verdict(), r.denialLasts(now), quoteReason(r.Reason))
	case status == Used:
		return about + " was already used by that step." + r.extensionNote(now)
	case r.Ended == ConfirmationVoid:
		return fmt.Sprintf("%s was confirmed by the user, which no longer counts%s. To ask an operator, %s.", about, r.becauseHeld(), resume)
	case r.Withdrawal != nil:
		return fmt.Sprintf("%s was withdrawn by an operator, and the step was not sent. Tell the user before you ask again.%s", about, quoteReason(r.Withdrawal.Reason))
	case r.Ended == ExecutionOver:
		return about + " has ended with its execution, and the step was not sent. Tell the user."
	case r.ResumeTool != "": // The execution may have finished since, under a later request, and a repeat would then start another.
		return fmt.Sprintf("%s expired unused. If the step is still wanted, call %s with the execution's id.", about, r.ResumeTool)
	}
	return fmt.Sprintf("%s expired unused. If the step is still wanted, and the workflow has not finished since, %s.", about, resume)
}

// PlaceInEarlierWorkflow marks a request that release 0bc33ae opened for a step, so that its advice does not name the
// step's tool. Only the name that the gateway gave its run tells of that.
func (r *Request) PlaceInEarlierWorkflow(view *config.View) {
	const suffix = len("-0123456789")
	if r.Workflow != "" || len(r.Run) <= suffix || r.Run[len(r.Run)-suffix] != '-' {
		return
	}
	flow := view.Workflow(r.Run[:len(r.Run)-suffix])
	if flow != nil && slices.ContainsFunc(flow.Steps, func(s config.Step) bool { return s.Tool == r.Tool }) {
		r.Tool = view.PublicName(config.Self, flow.ID)
	}
}
