package console

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/policy/approval"
)

const rowsPerPage = 50

type approvalsPage struct {
	Items []admin.Approval
	All   bool
	More  string
}

func showApprovals(r *request) error {
	page := approvalsPage{All: r.checked("all")}
	q := admin.ApprovalQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}}
	if !page.All {
		q.Status = approval.Pending
	}
	found, err := r.admin.ListApprovals(r.ctx, r.operator, q)
	if err != nil {
		return err
	}
	page.Items, page.More = found.Items, r.more(found.Next)
	return r.show("approvals", "Approvals", page)
}

// more returns the address of a listing's next page, or "" after its last.
func (r *request) more(cursor string) string {
	if cursor == "" {
		return ""
	}
	return r.hereWith("cursor", cursor)
}

func showApproval(r *request) error {
	found, err := r.admin.Approval(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	return r.show("approval", "Approval of "+found.Tool, found)
}

func approve(r *request) error {
	found, err := r.admin.Approve(r.ctx, r.operator, admin.Decision{ID: r.id(), Reason: r.field("reason")})
	if err != nil {
		return err
	}
	return r.done("approvals/"+found.ID, notice{Text: "Approved. The call runs once, when its caller repeats it."})
}

func deny(r *request) error {
	found, err := r.admin.Deny(r.ctx, r.operator, admin.Decision{ID: r.id(), Reason: r.field("reason")})
	if err != nil {
		return err
	}
	return r.done("approvals/"+found.ID, notice{Text: "Denied. The caller is told not to repeat the call."})
}
