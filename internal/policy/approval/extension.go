package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/store"
)

// An Extension lets an approval cover its caller's other calls of the same tool, whatever their arguments. It is
// part of its request, so one write makes both or neither. No instance caches it, so a revocation holds at once.
type Extension struct {
	Until     time.Time `json:"until"`
	ThisRun   bool      `json:"this_run,omitzero"` // it covers only calls in the request's run
	Revoked   time.Time `json:"revoked,omitzero"`
	RevokedBy string    `json:"revoked_by,omitzero"`
	// Obstacle says why it covers nothing, although it is neither over nor revoked. It is never stored.
	Obstacle string `json:"obstacle,omitzero"`
}

// Revocable reports whether there is an extension, and it is neither over nor revoked.
func (e *Extension) Revocable(now time.Time) bool {
	return e != nil && e.Revoked.IsZero() && now.Before(e.Until)
}

func (e *Extension) inForce(now time.Time) bool { return e.Revocable(now) && e.Obstacle == "" }

// extensionIn returns a copy of the request's extension as it stands under view, or nil.
func (r *record) extensionIn(view *config.View, now time.Time) *Extension {
	if !r.Request.Extension.Revocable(now) {
		return r.Request.Extension
	}
	e := *r.Request.Extension
	if !identity.Current(view, r.Caller) {
		e.Obstacle = "its caller has been removed or suspended"
		return &e
	}
	longest := view.Tenant(r.Request.Tenant).LongestExtension()
	switch limit := r.Request.Decided.Add(longest.Std()); {
	case longest == 0 || !now.Before(limit):
		e.Obstacle = fmt.Sprintf("its tenant's max_extension is now %s", longest)
	case !r.Extender.mayApprove(&r.Request, view):
		e.Obstacle = "its approver could no longer approve the call"
	case limit.Before(e.Until):
		e.Until = limit
	}
	return &e
}

// An extender is the operator who extended an approval. Nobody has seen the calls that it will cover, so it rests on their standing.
type extender struct {
	Entry       string `json:"entry,omitzero"` // "" for the admin token
	EntrySince  int    `json:"entry_since,omitzero"`
	Issuer      string `json:"issuer,omitzero"`
	Subject     string `json:"subject,omitzero"`
	PersonSince int    `json:"person_since,omitzero"`
}

func extenderOf(o identity.Operator, view *config.View) extender {
	return extender{o.Entry, view.Since(config.KindOperator, o.Entry), o.Issuer, o.Subject, view.PersonSince(o.Issuer, o.Subject)}
}

func (e extender) mayApprove(r *Request, view *config.View) bool {
	operator, err := identity.Operator{Name: r.DecidedBy, Role: config.RoleAdmin, Entry: e.Entry, Issuer: e.Issuer, Subject: e.Subject}.Current(view)
	if err != nil || !view.Same(config.KindOperator, e.Entry, e.EntrySince) || e.PersonSince < view.PersonSince(e.Issuer, e.Subject) {
		return false
	}
	return operator.Has(config.RoleOperator) && operator.Covers(r.Tenant) && r.MayApprove(operator, view)
}

// levelOnly reports whether nothing but the tenant's level holds a call. No other is covered by an extension or a confirmation.
func levelOnly(heldBy []string) bool { return len(heldBy) == 1 && heldBy[0] == policy.RuleLevel }

// The start of a workflow is held only where a skill has tightened it.
func (c *Call) levelOnly() bool {
	return levelOnly(c.HeldBy) && (c.Workflow == nil || c.execution() != nil)
}

func (r *Request) levelOnly() bool {
	return levelOnly(r.HeldBy) && (r.Workflow == "" || r.Execution != "")
}

// scopes are the digests of the extensions that would cover one call. Those that cannot exist are "".
type scopes struct {
	Tool      string `json:"tool,omitzero"`
	ToolInRun string `json:"tool_in_run,omitzero"`
	// A step's approver saw the workflow choose the arguments, so its extension covers only that step.
	Step      string `json:"step,omitzero"`
	StepInRun string `json:"step_in_run,omitzero"`
}

// scopes returns none for a call that no extension covers.
func (c *Call) scopes() scopes {
	if !c.levelOnly() {
		return scopes{}
	}
	return c.scopesIfLevelOnly()
}

func (c *Call) scopesIfLevelOnly() (s scopes) {
	s.Tool = digest(c.Caller.ID(), c.Server, fmt.Sprint(c.ServerSince), c.Endpoint, c.Tool, c.Pin, c.Root, string(c.Effect))
	e := c.execution()
	if e != nil {
		s.Step = digest(s.Tool, c.Workflow.Definition.ID, c.Flow, e.At().ID)
	}
	if c.Run != "" && (e == nil || e.Named) {
		if s.ToolInRun = digest(s.Tool, c.Run); e != nil {
			s.StepInRun = digest(s.Step, c.Run)
		}
	}
	return s
}

func (s scopes) has(scope string) bool {
	return scope != "" && slices.Contains([]string{s.Tool, s.ToolInRun, s.Step, s.StepInRun}, scope)
}

// own returns the scope of an extension of the call's own approval.
func (s scopes) own(thisRun bool) string {
	switch {
	case s.Step != "" && thisRun:
		return s.StepInRun
	case s.Step != "":
		return s.Step
	case thisRun:
		return s.ToolInRun
	}
	return s.Tool
}

// An extensionEntry says where an extension may be. It is written first, so only the request says whether there is one.
type extensionEntry struct {
	ID    string    `json:"id"`
	Scope string    `json:"scope"`
	Until time.Time `json:"until"`
}

func (s *Store) extensionOf(ctx context.Context, caller string, wanted scopes, view *config.View) (*Request, error) {
	index, _, err := s.loadIndex(ctx, caller)
	if err != nil {
		return nil, err
	}
	return s.extensionAmong(ctx, index.Extensions, wanted, view)
}

// extensionAmong returns the latest request whose extension is in force with one of the scopes, or nil.
func (s *Store) extensionAmong(ctx context.Context, entries []extensionEntry, wanted scopes, view *config.View) (*Request, error) {
	now := s.now()
	for _, entry := range slices.Backward(entries) {
		if !wanted.has(entry.Scope) || !now.Before(entry.Until) {
			continue
		}
		r, err := s.load(ctx, entry.ID)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if request := r.snapshotIn(view, now); request.Extension.inForce(now) && wanted.has(r.Scopes.own(request.Extension.ThisRun)) {
			request.byExtension = true
			return request, nil
		}
	}
	return nil, nil
}

// findExtension returns the request whose extension covers the call, unless the very call stands denied. own may be nil.
func (l *lookup) findExtension(ctx context.Context, own *record) (*Request, error) {
	if len(l.index.Extensions) == 0 || own != nil && own.Request.Status == Denied {
		return nil, nil
	}
	extended, err := l.extensionAmong(ctx, l.index.Extensions, l.call.scopes(), l.call.View)
	if extended == nil {
		return nil, err
	}
	if denial, err := l.denialOf(ctx, l.call.denial, l.now); denial != nil || err != nil {
		return nil, err
	}
	return extended, nil
}

// covered is Find's answer to a call that an extension covers. An approval of its own is spent first, or it would be left for one more.
func (l *lookup) covered(own *record) *Request {
	if own == nil {
		return l.extended
	}
	request := own.snapshot(l.now)
	switch request.Status {
	case Approved:
		request.callID, request.coveredBy = l.call.CallID, l.extended
		return request
	case Pending:
		l.extended.replaces = request.ID
	}
	return l.extended
}

// endCovered ends the request, if any, whose call an extension is about to let through. A denial that gets there first wins.
func (s *Store) endCovered(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	r, err := s.update(ctx, id, func(r *record, now time.Time) error {
		switch request := r.snapshot(now); {
		case request.Status == Denied:
			return request.refusal(now)
		case !request.Open():
			return store.ErrUnchanged
		}
		r.Request.Status, r.Request.Ended, r.Request.Expires = Expired, Extended, now
		return nil
	})
	if err == nil {
		s.dequeue(ctx, id)
		_ = s.markDecided(ctx, r)
	}
	return err
}

// ByExtension reports whether a request that Find returned covers the call by its extension. Spend can make it so.
func (r *Request) ByExtension() bool { return r.byExtension }

// ExtendedBy returns the request whose extension covers the call of one that Wait returned, which may be that one itself, or nil.
func (r *Request) ExtendedBy(now time.Time) *Request {
	if r.Extension.inForce(now) {
		return r
	}
	return r.coveredBy
}

// extensionNote tells the caller of the request's own extension.
func (r *Request) extensionNote(now time.Time) string {
	if !r.Extension.inForce(now) {
		return ""
	}
	what := "your calls to " + r.Tool
	if r.Execution != "" {
		what = "that step in your executions of this workflow"
	}
	if r.Extension.ThisRun {
		what += " in the same run"
	}
	return fmt.Sprintf(" For the next %s the approval also covers %s, unless something other than the tenant's approval level holds one.", remaining(r.Extension.Until, now), what)
}
