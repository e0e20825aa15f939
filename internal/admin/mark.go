package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/store"
)

// A Mark says that a caller has read untrusted text, and what follows from that now.
type Mark struct {
	mark.Mark
	// AfterUntrusted is its tenant's, unless Inactive says why the mark has no effect.
	AfterUntrusted config.Containment `json:"after_untrusted,omitzero"`
	Inactive       string             `json:"inactive,omitzero"`
}

func (r *request) describeMark(m mark.Mark) Mark {
	if why := m.WhyInactive(r.View); why != "" {
		return Mark{Mark: m, Inactive: why}
	}
	return Mark{Mark: m, AfterUntrusted: r.View.Tenant(m.Tenant).AfterUntrusted}
}

// seesMark keeps the marks of an earlier tenant of its name from a limited role.
func (r *request) seesMark(m mark.Mark) bool {
	return !r.limited() || identity.CurrentTenant(r.View, m.Holder)
}

// A MarkQuery selects marks.
type MarkQuery struct {
	Tenant string `json:"tenant,omitzero"`
	Agent  string `json:"agent,omitzero"` // also those of the people whose profile it is
	Paging
}

// maxMarksExamined bounds the work of a page whose filter matches few.
const maxMarksExamined = 5000

// ListMarks lists the marks, by tenant and id.
func (a *Admin) ListMarks(ctx context.Context, operator identity.Operator, q MarkQuery) (Page[Mark], error) {
	return perform(ctx, a, operator, reading("mark:list", q.Tenant), func(r *request) (Page[Mark], error) {
		size, badSize := q.size()
		last, badCursor := q.after()
		if err := errors.Join(badSize, badCursor); err != nil {
			return Page[Mark]{}, err
		}
		first, _, _ := strings.Cut(last, " ")
		find := func() ([]string, error) { return a.markedTenants(ctx, r, q.Tenant, first) }
		return acrossPages(a, r, q.Paging, q.Tenant, find, func(tenants []string) (Page[Mark], error) { return a.pageOfMarks(ctx, r, tenants, q.Agent, last, size) })
	})
}

// pageOfMarks returns the marks of some tenants that follow the key last.
func (a *Admin) pageOfMarks(ctx context.Context, r *request, tenants []string, agent, last string, size int) (Page[Mark], error) {
	page := Page[Mark]{Items: []Mark{}}
	firstTenant, lastID, _ := strings.Cut(last, " ")
	start, _ := slices.BinarySearch(tenants, firstTenant)
	examined, bytes := 0, 0
	for _, tenant := range tenants[start:] {
		if tenant != firstTenant {
			lastID = ""
		}
		for m, err := range a.Marks.All(ctx, tenant, lastID, DefaultLimit) {
			if err != nil {
				return page, err
			}
			if len(page.Items) == size || examined == maxMarksExamined || bytes > maxPageBytes {
				page.Next = cursorAfter(last)
				return page, nil
			}
			if examined, last = examined+1, tenant+" "+m.ID; r.seesMark(m) && (agent == "" || strings.EqualFold(agent, m.Agent)) {
				page.Items, bytes = append(page.Items, r.describeMark(m)), bytes+len(wire.MustMarshal(m))
			}
		}
	}
	return page, nil
}

// markedTenants returns, in order and from first on, the tenants that have any mark. Most have none, so it asks them all at once.
func (a *Admin) markedTenants(ctx context.Context, r *request, only, first string) ([]string, error) {
	tenants, err := acrossTenants(r, only, func(tenant string) ([]string, error) {
		if tenant >= first {
			for _, err := range a.Marks.All(ctx, tenant, "", 1) {
				return []string{tenant}, err
			}
		}
		return nil, nil
	})
	slices.Sort(tenants)
	return tenants, err
}

// A MarkRef names a mark.
type MarkRef struct {
	// ID is the mark's, or that of an agent whose keys have only one.
	ID string `json:"-" path:"id"`
}

func (a *Admin) findMark(ctx context.Context, r *request, ref MarkRef) (none mark.Mark, _ error) {
	id := strings.TrimSpace(ref.ID)
	marks, err := acrossTenants(r, "", func(tenant string) ([]mark.Mark, error) { return a.Marks.WithID(ctx, tenant, id) })
	marks = slices.DeleteFunc(marks, func(m mark.Mark) bool { return !r.seesMark(m) })
	agent, notAgent := r.agent(id)
	if len(marks) == 0 && err == nil && notAgent == nil {
		marks, err = a.Marks.Find(ctx, mark.Scope{Caller: identity.AgentCaller(r.View, agent)})
	}
	switch {
	case err != nil:
		return none, err
	case len(marks) > 1:
		return none, Errorf(ErrConflict, "agent %s has several marks, so give the id of one; see `mcpgate marks list --agent %[1]s`", id)
	case len(marks) == 1:
		return marks[0], nil
	case notAgent != nil:
		return none, noMark(id)
	case len(issuersNaming(r.View, func(_, profile string) bool { return profile == id })) > 0:
		return none, Errorf(ErrNotFound, "the keys of agent %s are not marked, and each person who signs in with it has their own mark; see `mcpgate marks list --agent %[1]s`", id)
	}
	return none, Errorf(ErrNotFound, "agent %s is not marked", id)
}

func noMark(id string) error {
	return Errorf(ErrNotFound, "there is no mark with the id %.64q, and one is gone once it is cleared or expires; see `mcpgate marks list`", id)
}

// A MarkDetail is a mark, and the records of what its caller read.
type MarkDetail struct {
	Mark
	// Version changes with the mark, and with the latest of Recent.
	Version string `json:"version"`
	// Own means that the caller is the operator's own, so that another must clear the mark.
	Own    bool        `json:"own,omitzero"`
	Recent RecentReads `json:"recent_reads"`
}

func (a *Admin) detailMark(ctx context.Context, r *request, m mark.Mark) MarkDetail {
	d := MarkDetail{Mark: r.describeMark(m), Own: r.ownsMark(m), Recent: a.recentReads(ctx, r, a.Now(), m)}
	var latest string // Most reads leave the stored mark as it is.
	if len(d.Recent.Records) > 0 {
		latest = d.Recent.Records[0].Call
	}
	d.Version = versionOf(m, latest)
	return d
}

// ownsMark goes by who may approve the caller's calls, since clearing its mark lets them run unapproved.
func (r *request) ownsMark(m mark.Mark) bool {
	call := approval.Request{Tenant: m.Tenant, Agent: m.Agent, Person: m.Person}
	if m.IsOf(r.operator.Issuer, r.operator.Subject) {
		call.Issuer, call.Subject = r.operator.Issuer, r.operator.Subject
	}
	return !call.MayApprove(r.operator, r.View)
}

// Mark returns a mark, with what was read, from where and when.
func (a *Admin) Mark(ctx context.Context, operator identity.Operator, ref MarkRef) (MarkDetail, error) {
	return perform(ctx, a, operator, reading("mark:show", ref.ID), func(r *request) (MarkDetail, error) {
		m, err := a.findMark(ctx, r, ref)
		if err != nil {
			return MarkDetail{}, err
		}
		return a.detailMark(ctx, r, m), nil
	})
}

// ClearMarkInput is the input of ClearMark.
type ClearMarkInput struct {
	MarkRef
	// Seen takes the Version that Mark gave, so that no read is cleared that the operator did not see.
	Seen Seen `json:"seen,omitempty"`
}

// A ClearedMark is a mark as it was when ClearMark deleted it.
type ClearedMark struct {
	Mark
	// Remaining are the ids of the first few other marks of its caller.
	Remaining []string `json:"remaining,omitempty"`
	// Warnings say what those still hold.
	Warnings []string `json:"warnings,omitempty"`
}

// ClearMark deletes a mark. Its caller is marked again by its next untrusted read.
func (a *Admin) ClearMark(ctx context.Context, operator identity.Operator, in ClearMarkInput) (ClearedMark, error) {
	return perform(ctx, a, operator, operating("mark:clear", in.ID), func(r *request) (ClearedMark, error) {
		m, err := a.findMark(ctx, r, in.MarkRef)
		if err != nil {
			return ClearedMark{}, err
		}
		id := m.ID
		r.record.Target = id                          // It may have been asked for by its caller's name.
		if identity.CurrentTenant(r.View, m.Holder) { // A later tenant of its name must not read of it.
			r.record.Tenant = m.Tenant
		}
		if r.ownsMark(m) {
			return ClearedMark{}, Errorf(ErrForbidden, "this caller is your own, and clearing its mark would let its calls run unapproved, so another operator must do it")
		}
		m, err = a.Marks.Clear(ctx, m.Tenant, id, func(now mark.Mark) error {
			if len(in.Seen) == 0 {
				return nil
			}
			return in.Seen.check(shown{what: "mark " + id, version: a.detailMark(ctx, r, now).Version})
		})
		if errors.Is(err, store.ErrNotFound) {
			return ClearedMark{}, noMark(id)
		} else if err != nil {
			return ClearedMark{}, err
		}
		r.summarize("cleared mark %s of %s, marked since %s, last by %s", id, m.Who(), m.Since.Format(time.RFC3339), m.Latest().Server)
		return a.describeCleared(ctx, r, m), nil
	})
}

func (a *Admin) describeCleared(ctx context.Context, r *request, m mark.Mark) ClearedMark {
	cleared := ClearedMark{Mark: r.describeMark(m)}
	others, err := a.Marks.OfSameCaller(ctx, m)
	for _, other := range others {
		cleared.Remaining = append(cleared.Remaining, other.ID)
	}
	const look = "; see `mcpgate marks list`"
	switch agent := r.View.Agent(m.Agent); {
	case cleared.Inactive != "":
	case err != nil:
		cleared.Warnings = []string{"the caller's other marks could not be read, so it may still be marked" + look}
	case len(others) == 0:
	case others[0].Run == "" || others[0].ID == m.ID || agent == nil || agent.MarkScope != config.MarkRun:
		cleared.Warnings = []string{"the caller is still marked, by " + strings.Join(cleared.Remaining, ", ") + look}
	default:
		cleared.Warnings = []string{"other runs of the caller are still marked, and so are its calls that name no run, by " + strings.Join(cleared.Remaining, ", ") + look}
	}
	return cleared
}
