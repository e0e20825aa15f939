package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

// Find returns the approved request for exactly this call, or one whose extension covers it, which must then be
// spent. Otherwise it returns a *refusal.Error, having opened a request if need
// be. settings are those of a config.View. link returns a request's page.
func (s *Store) Find(ctx context.Context, call Call, settings config.Approvals, link func(id string) string) (*Request, error) {
	if limit := max(settings.MaxArgumentBytes, store.MaxValue); call.size() > limit { // No request holds these, and binding them takes memory.
		if extended, err := s.extensionOf(ctx, call.Caller.ID(), call.scopes(), call.View); extended != nil || err != nil {
			return extended, err
		}
		return nil, refusal.New(refusal.TooLarge, "approvals.max_argument_bytes",
			"This call needs approval, and its arguments (%d bytes) are more than an operator can be shown (at most %d). Split it into smaller calls.",
			call.size(), min(settings.MaxArgumentBytes, store.MaxValue-roomForDecision))
	}
	c, err := bind(call)
	if err != nil {
		return nil, err
	}
	l := lookup{Store: s, call: c, settings: settings, link: link, now: s.now()}
	var r *record
	err = store.Retry(ctx, func() (err error) {
		r, err = l.find(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if l.extended != nil {
		return l.covered(r), nil
	}
	return l.answer(ctx, r)
}

// A lookup is the state of one call of Find.
type lookup struct {
	*Store
	call     *boundCall
	settings config.Approvals
	link     func(id string) string
	now      time.Time
	index    callerIndex
	extended *Request // the one whose extension covers the call
	voided   bool     // the call's confirmation no longer counts
}

// find returns the call's request, or store.ErrConflict if it lost a race. If there is none it opens one, unless an extension covers the call.
func (l *lookup) find(ctx context.Context) (r *record, err error) {
	var version store.Version
	if l.index, version, err = l.loadIndex(ctx, l.call.Caller.ID()); err != nil {
		return nil, err
	}
	if r, err = l.findInIndex(ctx); err != nil {
		return nil, err
	}
	if l.extended, err = l.findExtension(ctx, r); r != nil || l.extended != nil || err != nil {
		return r, err
	}
	if r, err := l.standingDenial(ctx); r != nil || err != nil {
		return r, err
	}
	if r, err := l.findByID(ctx); r != nil || err != nil {
		return r, err
	}
	return l.open(ctx, version)
}

// findInIndex returns the call's own request, if that still applies.
func (l *lookup) findInIndex(ctx context.Context) (*record, error) {
	own, ok := l.index.find(l.call.binding)
	if !ok {
		return l.inherit(ctx)
	}
	r, err := l.load(ctx, own.ID)
	switch {
	case errors.Is(err, ErrNotFound) && own.waiting(l.now):
		return l.finishOpening(ctx, own)
	case err != nil && !errors.Is(err, ErrNotFound):
		return nil, err
	case r == nil || r.Request.ended(l.now):
		l.index.remove(own.ID)
	case r.Binding == own.Binding:
		if r, err = l.reconsider(ctx, r); r != nil || err != nil {
			return r, err
		}
		l.index.remove(own.ID)
	default: // A workflow has inherited it.
		l.index.rebind(own.ID, r.Binding)
	}
	return l.inherit(ctx)
}

// findByID returns the live request whose id the caller passed, if it is for this call, and
// refuses if it is open for another. A stale or foreign id is as good as none.
func (l *lookup) findByID(ctx context.Context) (*record, error) {
	r, err := l.load(ctx, l.call.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case r.Caller != l.call.Caller.ID() || r.Request.ended(l.now):
		return nil, nil
	case r.Binding == l.call.binding:
		return l.reconsider(ctx, r)
	case r.Request.Status != Pending && r.Request.Status != Approved:
		return nil, nil
	}
	refused := refusal.New(refusal.ApprovalRequired, "approval.binding",
		"The call was not sent. %s To ask for approval of this call instead, repeat it without the approval's id.", l.explainMismatch(r))
	refused.Approval, refused.Link = r.Request.ID, r.Request.Link
	return nil, refused
}

func (l *lookup) open(ctx context.Context, version store.Version) (*record, error) {
	if err := l.index.checkPendingLimit(l.settings.MaxPending, l.now); err != nil {
		return nil, err
	}
	id, err := l.newID(ctx, l.now)
	if err != nil {
		return nil, err
	}
	r, err := l.newRecord(ctx, id, l.now, l.settings.TTL)
	if err != nil {
		return nil, err
	}
	if err := l.pruneIndex(ctx, &l.index, l.now); err != nil {
		return nil, err
	}
	l.index.Entries = append(l.index.Entries, indexEntry{ID: r.Request.ID, Binding: r.Binding, Tool: l.call.toolKey(), Created: l.now, Expires: r.Request.Expires})
	if _, err := store.Save(ctx, l.State, callerIndexKey(r.Caller), &l.index, l.index.keepUntil(), store.IfVersion(version)); err != nil {
		return nil, fmt.Errorf("open an approval request: %w", err)
	}
	return l.create(ctx, r)
}

// finishOpening writes the request of an index entry whose opener has not written it yet, or has crashed.
func (l *lookup) finishOpening(ctx context.Context, own indexEntry) (*record, error) {
	r, err := l.newRecord(ctx, own.ID, own.Created, config.Duration(own.Expires.Sub(own.Created)))
	if err != nil {
		return nil, err
	}
	return l.create(ctx, r)
}

// roomForDecision is kept free in an item for what Decide, Withdraw and Spend add.
const roomForDecision = 16 << 10

// newRecord returns the request that the call would open. An operator approves all
// of a call or none of it, so what does not fit is refused, never cut.
func (l *lookup) newRecord(ctx context.Context, id string, created time.Time, ttl config.Duration) (_ *record, err error) {
	c := l.call
	tooLarge := refusal.New(refusal.TooLarge, "approvals.max_argument_bytes",
		"This call needs approval, and its arguments (%d bytes) are more than an operator can be shown (at most %d). Split it into smaller calls.",
		c.size(), min(l.settings.MaxArgumentBytes, store.MaxValue-roomForDecision))
	if c.size() > l.settings.MaxArgumentBytes {
		return nil, tooLarge
	}
	if len(c.Tool) > maxToolName {
		return nil, refusal.New(refusal.TooLarge, c.Rule,
			"This call needs approval, and its URI (%d bytes) is more than an operator can be shown (at most %d).", len(c.Tool), maxToolName)
	}
	r := &record{Caller: c.Caller.ID(), Binding: c.binding, Tool: c.toolKey(), Basis: c.Basis, Fields: c.fields(id), TTL: ttl, Request: Request{
		ID: id, Status: Pending, Created: created, Expires: created.Add(ttl.Std()),
		Tenant: c.Caller.Tenant, Agent: c.Caller.Agent, Person: c.Caller.Person, Issuer: c.Caller.Issuer, Subject: c.Caller.Subject, Membership: c.Membership,
		Server: c.Server, Tool: c.maskText(c.PublicName, maxToolName), Target: redact.HideURLKeys(c.Target), Effect: c.Effect,
		Rule: c.Rule, HeldBy: c.HeldBy, Run: c.maskText(c.Run, maxRunName), Call: c.CallID, Marks: c.Marks,
	}}
	if c.levelOnly() {
		r.Scopes = c.scopes()
	}
	if c.Caller.Subject != "" && c.ConfirmLink != nil {
		r.ConfirmLink = c.ConfirmLink(id)
	}
	if c.denial != c.binding {
		r.Denial = c.denial
	}
	if c.Workflow != nil {
		c.Workflow.place(&r.Request)
	}
	if err := l.show(ctx, c, &r.Request); err != nil {
		return nil, err
	}
	if r.Request.Earlier, err = l.lastRejection(ctx, c.denial); err != nil {
		return nil, err
	}
	if l.link != nil {
		r.Request.Link = l.link(id)
	}
	if len(wire.MustMarshal(r)) > store.MaxValue-roomForDecision {
		tooLarge.Message = "This call needs approval, and as a whole it is more than an operator can be shown. Split it into smaller calls."
		return nil, tooLarge
	}
	return r, nil
}

func (l *lookup) create(ctx context.Context, r *record) (*record, error) {
	if _, err := store.Save(ctx, l.State, queueKey(r.Request.ID), r.queued(), r.Request.Expires, store.Always); err != nil {
		return nil, fmt.Errorf("queue an approval request: %w", err)
	}
	if _, err := store.Save(ctx, l.State, requestKey(r.Request.ID), r, r.keepUntil(), store.IfAbsent); err != nil {
		return nil, fmt.Errorf("open an approval request: %w", err)
	}
	if l.Announce != nil {
		l.Announce(ctx, l.call.announcement(r.Request))
	}
	return r, nil
}

func (l *lookup) answer(ctx context.Context, r *record) (*Request, error) {
	request := r.snapshot(l.now)
	if request.callID = l.call.CallID; request.Status == Approved {
		return request, nil
	}
	if request.Status == Denied && r.Binding != l.call.binding { // Its advice is for this call, not for the one that was denied.
		request.Workflow, request.Execution = "", ""
		if l.call.Workflow != nil {
			l.call.Workflow.place(request)
		}
	}
	request.confirmLink = r.confirmLinkIn(l.call.View)
	refused := request.refusal(l.now)
	if request.Status == Pending {
		refused.Message = l.whyOperator() + refused.Message
	}
	if request.Status == Pending && request.Answers != nil {
		refused.Message = "The answer needs approval. " + refused.Message
	} else if request.Status == Pending && request.Execution == "" {
		refused.Message = "The call needs approval and was not sent. " + request.whyHeld() + l.similarRequestHint(ctx, r) + refused.Message
	}
	return nil, refused
}

// refusal is the answer to a call that cannot spend the request.
func (r Request) refusal(now time.Time) *refusal.Error {
	r.Extension = nil // It does not cover this call, so the advice must not offer it.
	refused := &refusal.Error{Code: refusal.ApprovalRequired, Rule: r.Rule, Message: r.Advice(now), Approval: r.ID}
	switch r.statusAt(now) {
	case Pending:
		refused.Link = cmp.Or(r.confirmLink, r.Link)
	case Denied:
		refused.Code, refused.Rule = refusal.ApprovalDenied, "approval.denied"
	case Used:
		refused.Rule = "approval.used"
	case Expired:
		refused.Rule = "approval." + cmp.Or(string(r.Ended), "expired")
	}
	return refused
}

func (c *boundCall) toolKey() string { return toolKey(c.Server, c.Tool) }

func toolKey(server, tool string) string { return digest(server, tool)[:11] }
