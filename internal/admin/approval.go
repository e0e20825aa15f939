package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

// An Approval is a request for approval, as one operator sees it.
type Approval struct {
	approval.Request
	// Version changes with the request's status. The call itself never changes.
	Version string `json:"version"`
	// Own means that the call is the operator's own, so that another must approve it.
	Own bool `json:"own,omitzero"`
	// Obstacle says why a pending or approved call can no longer run.
	Obstacle string `json:"obstacle,omitzero"`
	// Route and Fixed are set for an open request about a REST API's tool: its method and path, and the values that the entry adds.
	Route string         `json:"route,omitzero"`
	Fixed jsontext.Value `json:"fixed,omitzero"`
	// MaxExtension is the longest time for which a pending request's approval can be extended, if it can be.
	MaxExtension config.Duration `json:"max_extension,omitzero"`
	// Confirmable means that the person whose call it is can confirm it too.
	Confirmable bool `json:"confirmable,omitzero"`
	// CoveredBy is the approval whose extension lets a pending request's call run. Only a denial then holds it.
	CoveredBy string `json:"covered_by,omitzero"`
	// OtherExtensions are set for a request that was extended. Lists leave them out.
	OtherExtensions OtherExtensions `json:"other_extensions,omitempty"`
	// Outcome is how the call that used the approval ended, as the audit log has it. Lists leave it out.
	Outcome string `json:"outcome,omitzero"`
	// Recent are the untrusted reads that came before a marked caller's request. Lists leave them out.
	Recent RecentReads `json:"recent_reads,omitzero"`
	// ReadSince has the untrusted sources that the caller of an open request has read since. Lists leave them out.
	ReadSince []mark.Read `json:"read_since,omitempty"`
}

func shownApproval(request *approval.Request) shown {
	return shown{what: "approval request " + request.ID, version: versionOf(request.ID, request.State()), now: request.Standing()}
}

func (r *request) describeApproval(request *approval.Request) Approval {
	described := Approval{Request: *request, Version: shownApproval(request).version, Own: !request.MayApprove(r.operator, r.View)}
	described.Target = redact.HideURLKeys(described.Target) // The first release stored it whole.
	described.Confirmable = request.Confirmable(r.View)
	if request.Status == approval.Pending && request.WhyNotExtendable(r.View) == "" {
		described.MaxExtension = r.View.Tenant(request.Tenant).LongestExtension()
	}
	return described
}

// describeApprovals also judges each request again, and finds what stands in the way of each call that is still open.
func (a *Admin) describeApprovals(ctx context.Context, r *request, requests ...*approval.Request) (described []Approval, err error) {
	obstacles := a.obstacles(r)
	for _, request := range requests {
		if err := obstacles.refresh(ctx, request); err != nil {
			return nil, err
		}
	}
	if err := a.Approvals.FindCover(ctx, r.View, requests...); err != nil {
		return nil, err
	}
	for _, request := range requests {
		one := r.describeApproval(request)
		if request.Open() {
			one.Route, one.Fixed = obstacles.operationOf(ctx, request)
			if one.Obstacle, err = a.obstacleTo(ctx, r, obstacles, request); err != nil {
				return nil, err
			}
		}
		if by := request.CoveredBy(); by != nil && one.Obstacle == "" {
			if cause, err := obstacles.toExtension(ctx, by); err != nil {
				return nil, err
			} else if cause == "" {
				one.CoveredBy = by.ID
			}
		}
		described = append(described, one)
	}
	return described, nil
}

// obstacleTo asks about a step's execution before it asks about the call itself.
func (a *Admin) obstacleTo(ctx context.Context, r *request, others *obstacles, call *approval.Request) (string, error) {
	if cause, err := a.executionObstacle(ctx, r.View, call); cause != "" || err != nil {
		return cause, err
	}
	return others.to(ctx, call)
}

// An ApprovalQuery selects requests for approval.
type ApprovalQuery struct {
	Status approval.Status `json:"status,omitzero"`
	Tenant string          `json:"tenant,omitzero"`
	// OldestFirst lists them as they arrived.
	OldestFirst bool `json:"oldest_first,omitzero"`
	Paging
}

// ListApprovals lists requests for approval, the latest first.
func (a *Admin) ListApprovals(ctx context.Context, operator identity.Operator, q ApprovalQuery) (Page[Approval], error) {
	return perform(ctx, a, operator, reading("approval:list", q.Tenant), func(r *request) (page Page[Approval], err error) {
		if !slices.Contains([]approval.Status{"", approval.Pending, approval.Approved, approval.Denied, approval.Used, approval.Expired}, q.Status) {
			return page, Errorf(ErrInvalid, "a status is pending, approved, denied, used or expired")
		}
		filter := approval.Filter{Status: q.Status, OldestFirst: q.OldestFirst, Cursor: q.Cursor}
		if filter.Tenant, err = r.tenantFilter(q.Tenant); err != nil {
			return page, err
		}
		if filter.Limit, err = q.size(); err != nil {
			return page, err
		}
		found, err := a.Approvals.List(ctx, r.operator, filter, r.View)
		if errors.Is(err, approval.ErrNotFound) {
			return page, foreignCursor()
		} else if err != nil {
			return page, err
		}
		page.Items, err = a.describeApprovals(ctx, r, found.Requests...)
		page.Next = found.Next
		return page, err
	})
}

// PendingApprovals counts the requests that wait for a decision.
func (a *Admin) PendingApprovals(ctx context.Context, operator identity.Operator) (int, error) {
	return perform(ctx, a, operator, reading("approval:list", ""), func(r *request) (int, error) {
		return a.Approvals.CountPending(ctx, r.operator, r.View)
	})
}

// Approval returns a request, with exactly what would run, or how its call ended.
func (a *Admin) Approval(ctx context.Context, operator identity.Operator, ref Ref) (Approval, error) {
	return perform(ctx, a, operator, reading("approval:show", ref.ID), func(r *request) (Approval, error) {
		request, err := a.Approvals.Get(ctx, ref.ID, r.operator, r.View)
		if err != nil {
			return Approval{}, err
		}
		described, err := a.describeApprovals(ctx, r, request)
		if err != nil {
			return Approval{}, err
		}
		described[0].OtherExtensions = a.otherExtensions(ctx, r, request)
		if len(request.Marks) > 0 {
			described[0].Recent = a.recentReads(ctx, r, request.Created, request.Marks...)
		}
		if described[0].ReadSince, err = a.readsSince(ctx, r, request); request.Status == approval.Used {
			described[0].Outcome, err = a.outcomeOfApproved(ctx, request)
		}
		return described[0], err
	})
}

func (a *Admin) outcomeOfApproved(ctx context.Context, request *approval.Request) (string, error) {
	records, err := a.Audit.Call(ctx, request.UsedBy)
	switch {
	case err == nil:
		return records[len(records)-1].Outcome, nil
	case !errors.Is(err, store.ErrNotFound):
		return "", err
	case a.Now().Before(request.Deadline): // A read or a workflow is recorded only when it ends.
		return audit.OutcomeInFlight, nil
	}
	return string(refusal.OutcomeUnknown), nil
}

// A Decision is the input of Approve, Deny and Withdraw.
type Decision struct {
	ID     string `json:"-" path:"id"`
	Reason string `json:"reason,omitzero"` // the caller is told, word for word
	// Seen takes the request's Version.
	Seen Seen `json:"seen,omitempty"`
}

// Approve lets a pending call run once, when its caller repeats it. It refuses one that can no longer run.
func (a *Admin) Approve(ctx context.Context, operator identity.Operator, in Decision) (Approval, error) {
	return a.decide(ctx, operator, "approval:approve", in, func(r *request, asked *approval.Request) (*approval.Request, error) {
		if err := a.checkCanRun(ctx, r, asked); err != nil {
			return nil, err
		}
		return a.Approvals.Decide(ctx, in.ID, r.operator, true, in.Reason, r.View)
	})
}

func (a *Admin) checkCanRun(ctx context.Context, r *request, asked *approval.Request) error {
	if asked.Status != approval.Pending { // The decision itself says so.
		return nil
	}
	cause, err := a.obstacleTo(ctx, r, a.obstacles(r), asked)
	if err == nil && cause != "" {
		return Errorf(ErrConflict, "this call can no longer run, because %s; it was not approved, and you can still deny it", cause)
	}
	return err
}

// Deny refuses a pending call.
func (a *Admin) Deny(ctx context.Context, operator identity.Operator, in Decision) (Approval, error) {
	return a.decide(ctx, operator, "approval:deny", in, func(r *request, _ *approval.Request) (*approval.Request, error) {
		return a.Approvals.Decide(ctx, in.ID, r.operator, false, in.Reason, r.View)
	})
}

// Withdraw takes back an approval that no call has used, and its extension.
func (a *Admin) Withdraw(ctx context.Context, operator identity.Operator, in Decision) (Approval, error) {
	return a.decide(ctx, operator, withdrawing, in, func(r *request, _ *approval.Request) (*approval.Request, error) {
		return a.Approvals.Withdraw(ctx, in.ID, r.operator, in.Reason, r.View)
	})
}

const (
	withdrawing = "approval:withdraw"
	extending   = "approval:extend"
)

func (r *request) recordApproval(asked *approval.Request) {
	r.record.Tenant, r.record.Server, r.record.Run = asked.Tenant, asked.Server, asked.Run
	r.record.Approval, r.record.Execution = asked.ID, asked.Execution
}

// decide can check Seen before change, because each change's own write holds only in the one status that permits it.
func (a *Admin) decide(ctx context.Context, operator identity.Operator, name string, in Decision,
	change func(*request, *approval.Request) (*approval.Request, error),
) (Approval, error) {
	return perform(ctx, a, operator, operating(name, in.ID), func(r *request) (Approval, error) {
		request, err := a.Approvals.Get(ctx, in.ID, r.operator, r.View)
		if err != nil {
			return Approval{}, err
		}
		r.recordApproval(request)
		// Taking a call back must work on a bad day too.
		if err := a.obstacles(r).rejudge(ctx, request); err != nil && name == extending {
			return Approval{}, err
		}
		// A withdrawal that comes too late is refused as well, but must still keep the approval from being given back.
		tooLate := name == withdrawing && request.Status == approval.Used
		if err := in.Seen.check(shownApproval(request)); err != nil && !tooLate {
			return Approval{}, err
		}
		heldBy := request.HeldBy
		if request, err = change(r, request); err != nil {
			return Approval{}, err
		}
		request.HeldBy = heldBy
		did := string(request.Status)
		if request.Withdrawal != nil {
			did = "withdrew the approval of"
		} else if e := request.Extension; e != nil {
			did, r.record.Extension = "approved, and extended until "+e.Until.Format(time.RFC3339)+",", request.ID
		}
		r.summarize("%s the call to %s%s", did, r.recordable(request).Tool, strings.TrimSuffix(": "+strings.TrimSpace(in.Reason), ": "))
		described := r.describeApproval(request)
		described.OtherExtensions = a.otherExtensions(ctx, r, request)
		return described, nil
	})
}
