package gateway

import (
	"context"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/mark"
)

// markScope goes by the run that the caller itself named, and not by a task's or one that a workflow was given.
func (r *Request) markScope() mark.Scope {
	run := r.Run
	if r.origin != nil {
		run = r.origin.Run
	}
	return mark.ScopeOf(r.Snapshot.View, r.Caller, run)
}

// addMark stores that the caller is about to be given untrusted text. After an error, it must not be.
func (g *Gateway) addMark(ctx context.Context, r *Request, read mark.Read) error {
	tenant := r.Snapshot.View.Tenant(r.Caller.Tenant)
	if !tenant.KeepsMarks() {
		return nil
	}
	return g.Marks.Add(ctx, r.markScope(), read, tenant.MarkTTL.Std())
}

// marks reports whether what the call's server says marks the caller.
func (c *call) marks(p plan) bool {
	return c.judge.Access.KeepsMarks() && !p.inGateway() && (p.IsUntrusted() || p.standalone && p.Server.HasUntrusted())
}

// heardOn returns the plan for one message of the server's. One on the session's own stream may be any other call's.
func (p plan) heardOn(standalone bool) plan {
	p.standalone = standalone
	return p
}

// deliveredFrom is the outcome of a question or a stored result that went through.
func (c *call) deliveredFrom(p plan) outcome {
	o := passedOn
	o.untrusted = c.marks(p)
	return o
}

// mark comes before anything that the call's server has said is delivered.
func (x exit) mark(ctx context.Context) error {
	c, p := x.call, x.plan
	if !c.marks(p) {
		return nil
	}
	read := mark.Read{Server: p.Server.ID, Kind: string(p.Kind), Name: c.publicName(p.target), Call: c.id}
	if p.task != nil {
		read.Call = p.task.ID
	}
	if p.marksRead != nil {
		_, _ = p.marksRead() // What it saw spares the write a read of its own.
	}
	return c.gateway.addMark(ctx, c.Request, read)
}

// unmarked is what the caller is told in place of text for which no mark could be stored.
func (x exit) unmarked(cause error) *refusal.Error {
	const why = "The server answered, but the gateway cannot reach its store to note that you read untrusted text, so it holds the answer back."
	if x.plan.mayWrite() && x.plan.task == nil {
		return &refusal.Error{Code: refusal.Filtered, Rule: ruleMark, Cause: cause, Message: why + " The call ran. Check its effect with a read, or ask the user, before you repeat it."}
	}
	return &refusal.Error{Code: refusal.AuditUnavailable, Rule: ruleMark, Cause: cause, Message: why + " Try again shortly."}
}

const ruleMark = "mark"

// markListing marks a caller who lists resources that an untrusted server has added since an operator last looked.
func (g *Gateway) markListing(ctx context.Context, r *Request, listing *Listing) error {
	for _, server := range listing.untrusted {
		if err := g.addMark(ctx, r, mark.Read{Server: server, Kind: string(judge.Resource)}); err != nil {
			return err
		}
	}
	return nil
}

// markKept marks the caller for the untrusted results that a resumed execution has kept for its later steps.
// The mark from reading them may have ended since, or be another run's.
func (c *call) markKept(ctx context.Context, r *Request, flow *config.Workflow, at workflow.Position) error {
	for _, earlier := range flow.Steps[:at.Next] {
		if server, name := r.Snapshot.View.FindTool(earlier.Tool); server != nil && server.IsUntrusted(name) && at.Values.HasFrom(earlier.ID) {
			if err := c.gateway.addMark(ctx, r, mark.Read{Server: server.ID, Kind: string(judge.Tool), Name: earlier.Tool, Call: c.id}); err != nil {
				return err
			}
		}
	}
	return nil
}

// A markLookup reads a caller's marks from the store, once, if a decision asks for them.
type markLookup struct {
	find  func() ([]mark.Mark, error)
	found []mark.Mark
	err   error
}

// judgeWithMark returns a judge who knows the request's mark. A decision of its counts only if the lookup then has no error.
func (g *Gateway) judgeWithMark(ctx context.Context, r *Request, j judge.Judge) (judge.Judge, *markLookup) {
	return judgeWithMarks(j, func() ([]mark.Mark, error) { return g.Marks.Find(ctx, r.markScope()) })
}

func judgeWithMarks(j judge.Judge, find func() ([]mark.Mark, error)) (judge.Judge, *markLookup) {
	if !j.Access.KeepsMarks() {
		return j, nil
	}
	l := &markLookup{find: find}
	j.Access = j.Access.WithMark(func() (marked, known bool) {
		if l.find != nil {
			l.found, l.err = l.find()
			l.find = nil
		}
		return len(l.found) > 0, l.err == nil
	})
	return j, l
}

func (l *markLookup) result() ([]mark.Mark, error) {
	if l == nil {
		return nil, nil
	}
	return l.found, l.err
}
