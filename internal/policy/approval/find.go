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
func (b *Book) Find(ctx context.Context, call Call, settings config.Approvals, link func(id string) string) (*Request, error) {
	c, err := bind(call)
	if err != nil {
		return nil, err
	}
	s := search{Book: b, call: c, settings: settings, link: link, now: b.now()}
	var r *record
	err = store.Retry(ctx, func() (err error) {
		r, err = s.find(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.answer(ctx, r)
}

// A search is one Find.
type search struct {
	*Book
	call     *boundCall
	settings config.Approvals
	link     func(id string) string
	now      time.Time
	desk     desk
}

// find returns the request that answers for the call, or store.ErrConflict if it lost a race.
func (s *search) find(ctx context.Context) (*record, error) {
	var version store.Version
	var err error
	s.desk, version, err = store.Load[desk](ctx, s.State, deskKey(s.call.Caller.ID()))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("read a caller's approval requests: %w", err)
	}
	if own, ok := s.desk.find(s.call.binding); ok {
		r, err := s.load(ctx, own.ID)
		switch {
		case errors.Is(err, ErrNotFound) && own.waiting(s.now):
			return s.resume(ctx, own)
		case err != nil && !errors.Is(err, ErrNotFound):
			return nil, err
		case r != nil && !r.Request.over(s.now):
			return r, nil
		}
		s.desk.remove(own.ID)
	}
	if r, err := s.named(ctx); r != nil || err != nil {
		return r, err
	}
	return s.open(ctx, version)
}

// named returns the live request whose id the caller passed, if it is for this call, and
// refuses if it is open for another. A stale or foreign id is as good as none.
func (s *search) named(ctx context.Context) (*record, error) {
	r, err := s.load(ctx, s.call.ID)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case r.Caller != s.call.Caller.ID() || r.Request.over(s.now):
		return nil, nil
	case r.Binding == s.call.binding:
		return r, nil
	case r.Request.Status != Pending && r.Request.Status != Approved:
		return nil, nil
	}
	refused := refusal.New(refusal.ApprovalRequired, "approval.binding",
		"The call was not sent. %s To ask for approval of this call instead, repeat it without the approval's id.", s.contrast(r))
	refused.Approval, refused.Link = r.Request.ID, r.Request.Link
	return nil, refused
}

func (s *search) open(ctx context.Context, version store.Version) (*record, error) {
	r, err := s.call.draft(newID(s.now.Add(s.settings.TTL.Std())), s.now, s.settings, s.link)
	if err != nil {
		return nil, err
	}
	if err := s.desk.admit(s.settings.MaxPending, s.now); err != nil {
		return nil, err
	}
	if err := s.sweep(ctx, &s.desk, s.now); err != nil {
		return nil, err
	}
	s.desk.Slots = append(s.desk.Slots, slot{ID: r.Request.ID, Binding: r.Binding, Tool: s.call.toolKey(), Created: s.now, Expires: r.Request.Expires})
	if _, err := store.Save(ctx, s.State, deskKey(r.Caller), &s.desk, s.desk.keepUntil(), store.IfVersion(version)); err != nil {
		return nil, fmt.Errorf("open an approval request: %w", err)
	}
	return s.create(ctx, r)
}

// resume writes the request of a slot whose opener is still at work, or has crashed.
func (s *search) resume(ctx context.Context, own slot) (*record, error) {
	settings := s.settings
	settings.TTL = config.Duration(own.Expires.Sub(own.Created))
	r, err := s.call.draft(own.ID, own.Created, settings, s.link)
	if err != nil {
		return nil, err
	}
	return s.create(ctx, r)
}

func (s *search) create(ctx context.Context, r *record) (*record, error) {
	if _, err := store.Save(ctx, s.State, requestKey(r.Request.ID), r, r.keepUntil(), store.IfAbsent); err != nil {
		return nil, fmt.Errorf("open an approval request: %w", err)
	}
	if s.Announce != nil {
		s.Announce(ctx, r.shown(s.now))
	}
	return r, nil
}

func (s *search) answer(ctx context.Context, r *record) (*Request, error) {
	request := r.shown(s.now)
	if request.Status == Approved {
		request.finder = s.call.CallID
		return request, nil
	}
	refused := request.refusal(s.now)
	if request.Status == Pending {
		refused.Message = "The call needs approval and was not sent. " + s.hint(ctx, r) + refused.Message
	}
	return nil, refused
}

// refusal is the answer to a call that cannot spend the request.
func (r *Request) refusal(now time.Time) *refusal.Error {
	refused := &refusal.Error{Code: refusal.ApprovalRequired, Rule: r.Rule, Message: r.Advice(now), Approval: r.ID}
	switch r.at(now) {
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

// hint points out an earlier open request that the call seems to be a rewording of:
// one for the same tool, in which one argument differs, or at most half of them.
func (s *search) hint(ctx context.Context, own *record) string {
	earlier := s.desk.Slots[:max(0, slices.IndexFunc(s.desk.Slots, func(other slot) bool { return other.ID == own.Request.ID }))]
	tool := s.call.toolKey()
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(other slot) bool { return other.Tool != tool })
	var nearest *record
	var fewest int
	for _, other := range earlier[max(0, len(earlier)-maxNeighbours):] {
		r, err := s.load(ctx, other.ID)
		if err != nil { // The answer is right without a hint.
			continue
		}
		status := r.Request.at(s.now)
		names, of := s.call.differences(r)
		if status != Pending && status != Approved || len(names) > max(1, of/2) {
			continue
		}
		if nearest == nil || len(names) < fewest || len(names) == fewest && nearest.Request.Status != Approved {
			nearest, fewest = r, len(names)
		}
	}
	if nearest == nil {
		return ""
	}
	return s.contrast(nearest) + " "
}

const maxNamed = 10

// contrast says why another request of the caller's does not cover the call.
func (s *search) contrast(r *record) string {
	about := fmt.Sprintf("Your %s request %s", r.Request.Status, r.Request.ID)
	if r.Request.Server != s.call.Server || r.Request.Name != s.call.maskText(s.call.Tool, maxToolName) {
		return fmt.Sprintf("%s is for another tool, %s.", about, r.Request.Tool)
	}
	names, _ := s.call.differences(r)
	if len(names) == 0 && r.Request.Run != s.call.maskText(s.call.Run, maxRunName) {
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
