package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
)

// Find returns the approved request for exactly this call, which must then be
// spent. Otherwise it returns a *refusal.Error, having opened a request if need
// be. settings are those of a config.View. link returns a request's page.
func (s *Store) Find(ctx context.Context, call Call, settings config.Approvals, link func(id string) string) (*Request, error) {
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
}

// find returns the call's request, which it opens if there is none, or store.ErrConflict if it lost a race.
func (l *lookup) find(ctx context.Context) (*record, error) {
	var version store.Version
	var err error
	l.index, version, err = store.Load[callerIndex](ctx, l.State, callerIndexKey(l.call.Caller.ID()))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("read a caller's approval requests: %w", err)
	}
	if own, ok := l.index.find(l.call.binding); ok {
		r, err := l.load(ctx, own.ID)
		switch {
		case errors.Is(err, ErrNotFound) && own.waiting(l.now):
			return l.finishOpening(ctx, own)
		case err != nil && !errors.Is(err, ErrNotFound):
			return nil, err
		case r != nil && !r.Request.ended(l.now):
			return r, nil
		}
		l.index.remove(own.ID)
	}
	if r, err := l.findByID(ctx); r != nil || err != nil {
		return r, err
	}
	return l.open(ctx, version)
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
		return r, nil
	case r.Request.Status != Pending && r.Request.Status != Approved:
		return nil, nil
	}
	refused := refusal.New(refusal.ApprovalRequired, "approval.binding",
		"The call was not sent. %s To ask for approval of this call instead, repeat it without the approval's id.", l.explainMismatch(r))
	refused.Approval, refused.Link = r.Request.ID, r.Request.Link
	return nil, refused
}

func (l *lookup) open(ctx context.Context, version store.Version) (*record, error) {
	r, err := l.call.newRecord(newID(l.now.Add(l.settings.TTL.Std())), l.now, l.settings, l.link)
	if err != nil {
		return nil, err
	}
	if err := l.index.checkPendingLimit(l.settings.MaxPending, l.now); err != nil {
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
	settings := l.settings
	settings.TTL = config.Duration(own.Expires.Sub(own.Created))
	r, err := l.call.newRecord(own.ID, own.Created, settings, l.link)
	if err != nil {
		return nil, err
	}
	return l.create(ctx, r)
}

func (l *lookup) create(ctx context.Context, r *record) (*record, error) {
	if _, err := store.Save(ctx, l.State, requestKey(r.Request.ID), r, r.keepUntil(), store.IfAbsent); err != nil {
		return nil, fmt.Errorf("open an approval request: %w", err)
	}
	if l.Announce != nil {
		l.Announce(ctx, r.snapshot(l.now))
	}
	return r, nil
}

func (l *lookup) answer(ctx context.Context, r *record) (*Request, error) {
	request := r.snapshot(l.now)
	if request.Status == Approved {
		request.callID = l.call.CallID
		return request, nil
	}
	refused := request.refusal(l.now)
	if request.Status == Pending {
		refused.Message = "The call needs approval and was not sent. " + l.similarRequestHint(ctx, r) + refused.Message
	}
	return nil, refused
}

// refusal is the answer to a call that cannot spend the request.
func (r *Request) refusal(now time.Time) *refusal.Error {
	refused := &refusal.Error{Code: refusal.ApprovalRequired, Rule: r.Rule, Message: r.Advice(now), Approval: r.ID}
	switch r.statusAt(now) {
	case Pending:
		refused.Link = r.Link
	case Denied:
		refused.Code, refused.Rule = refusal.ApprovalDenied, "approval.denied"
	case Used:
		refused.Rule = "approval.used"
	case Expired:
		refused.Rule = "approval.expired"
	}
	return refused
}

func (c *boundCall) toolKey() string { return digest(c.Server, c.Tool)[:11] }

// similarRequestHint points out an earlier open request that the call seems to be a rewording of:
// one for the same tool, in which one argument differs, or at most half of them.
func (l *lookup) similarRequestHint(ctx context.Context, own *record) string {
	earlier := l.index.Entries[:max(0, slices.IndexFunc(l.index.Entries, func(other indexEntry) bool { return other.ID == own.Request.ID }))]
	tool := l.call.toolKey()
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(other indexEntry) bool { return other.Tool != tool })
	var nearest *record
	var fewest int
	for _, other := range earlier[max(0, len(earlier)-maxRelatedReads):] {
		r, err := l.load(ctx, other.ID)
		if err != nil { // The answer is right without a hint.
			continue
		}
		status := r.Request.statusAt(l.now)
		names, total := l.call.differences(r)
		if status != Pending && status != Approved || len(names) > max(1, total/2) {
			continue
		}
		if nearest == nil || len(names) < fewest || len(names) == fewest && nearest.Request.Status != Approved {
			nearest, fewest = r, len(names)
		}
	}
	if nearest == nil {
		return ""
	}
	return l.explainMismatch(nearest) + " "
}

const maxNamed = 10

// explainMismatch says why another request of the caller's does not cover the call.
func (l *lookup) explainMismatch(r *record) string {
	about := fmt.Sprintf("Your %s request %s", r.Request.Status, r.Request.ID)
	if r.Request.Server != l.call.Server || r.Request.Name != l.call.maskText(l.call.Tool, maxToolName) {
		return fmt.Sprintf("%s is for another tool, %s.", about, r.Request.Tool)
	}
	names, _ := l.call.differences(r)
	if len(names) == 0 && r.Request.Run != l.call.maskText(l.call.Run, maxRunName) {
		return about + " was made in another run, and does not apply in this one."
	}
	if len(names) == 0 {
		return about + " no longer applies, because the tool's definition or its server has changed since."
	}
	listed := make([]string, 0, maxNamed+1)
	for _, name := range names[:min(len(names), maxNamed)] {
		listed = append(listed, strconv.Quote(name))
	}
	if len(names) > maxNamed {
		listed = append(listed, fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return fmt.Sprintf("%s differs from this call in %s. If you meant that call, repeat it with exactly its arguments.", about, strings.Join(listed, ", "))
}
