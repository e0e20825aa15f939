package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
)

// An Approval is a request for approval, as one operator sees it.
type Approval struct {
	approval.Request
	// Own means that the call is the operator's own, so that another must approve it.
	Own bool `json:"own,omitzero"`
}

func (r *request) describeApproval(request *approval.Request) Approval {
	return Approval{*request, !request.MayApprove(r.operator, r.View)}
}

// An ApprovalQuery selects requests for approval.
type ApprovalQuery struct {
	Status approval.Status `json:"status,omitzero"`
	Tenant string          `json:"tenant,omitzero"`
	Paging
}

// ListApprovals lists requests for approval, the latest first.
func (a *Admin) ListApprovals(ctx context.Context, operator identity.Operator, q ApprovalQuery) (Page[Approval], error) {
	return perform(ctx, a, operator, reading("approval:list", q.Tenant), func(r *request) (page Page[Approval], err error) {
		if !slices.Contains([]approval.Status{"", approval.Pending, approval.Approved, approval.Denied, approval.Used, approval.Expired}, q.Status) {
			return page, Errorf(ErrInvalid, "a status is pending, approved, denied, used or expired")
		}
		filter := approval.Filter{Status: q.Status, Cursor: q.Cursor}
		if filter.Tenant, err = r.tenantFilter(q.Tenant); err != nil {
			return page, err
		}
		if filter.Limit, err = q.size(); err != nil {
			return page, err
		}
		found, err := a.Approvals.List(ctx, r.operator, filter)
		if errors.Is(err, approval.ErrNotFound) {
			return page, foreignCursor()
		}
		for _, request := range found.Requests {
			page.Items = append(page.Items, r.describeApproval(request))
		}
		page.Next = found.Next
		return page, err
	})
}

// Approval returns a request, with exactly what would run.
func (a *Admin) Approval(ctx context.Context, operator identity.Operator, ref Ref) (Approval, error) {
	return perform(ctx, a, operator, reading("approval:show", ref.ID), func(r *request) (Approval, error) {
		request, err := a.Approvals.Get(ctx, ref.ID, r.operator)
		if err != nil {
			return Approval{}, err
		}
		return r.describeApproval(request), nil
	})
}

// A Decision is the input of Approve and Deny.
type Decision struct {
	ID     string `json:"-" path:"id"`
	Reason string `json:"reason,omitzero"` // the caller is told
}

// Approve lets a pending call run once, when its caller repeats it.
func (a *Admin) Approve(ctx context.Context, operator identity.Operator, in Decision) (Approval, error) {
	return a.decide(ctx, operator, "approval:approve", true, in)
}

// Deny refuses a pending call.
func (a *Admin) Deny(ctx context.Context, operator identity.Operator, in Decision) (Approval, error) {
	return a.decide(ctx, operator, "approval:deny", false, in)
}

func (a *Admin) decide(ctx context.Context, operator identity.Operator, name string, approve bool, in Decision) (Approval, error) {
	return perform(ctx, a, operator, operating(name, in.ID), func(r *request) (Approval, error) {
		request, err := a.Approvals.Get(ctx, in.ID, r.operator)
		if err != nil {
			return Approval{}, err
		}
		r.record.Tenant, r.record.Server, r.record.Run, r.record.Approval = request.Tenant, request.Server, request.Run, request.ID
		if request, err = a.Approvals.Decide(ctx, in.ID, r.operator, approve, in.Reason, r.View); err != nil {
			return Approval{}, err
		}
		r.summarize("%s the call to %s%s", request.Status, request.Tool, strings.TrimSuffix(": "+request.Reason, ": "))
		return r.describeApproval(request), nil
	})
}
