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

func showApprovals(v *visit) error {
	page := approvalsPage{All: v.checked("all")}
	q := admin.ApprovalQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: v.field("cursor")}}
	if !page.All {
		q.Status = approval.Pending
	}
	found, err := v.admin.ListApprovals(v.ctx, v.operator, q)
	if err != nil {
		return err
	}
	page.Items, page.More = found.Items, v.more(found.Next)
	return v.show("approvals", "Approvals", page)
}

// more returns the address of a listing's next page, or "" after its last.
func (v *visit) more(cursor string) string {
	if cursor == "" {
		return ""
	}
	return v.hereWith("cursor", cursor)
}

func showApproval(v *visit) error {
	request, err := v.admin.Approval(v.ctx, v.operator, v.ref())
	if err != nil {
		return err
	}
	return v.show("approval", "Approval of "+request.Tool, request)
}

func approve(v *visit) error {
	request, err := v.admin.Approve(v.ctx, v.operator, admin.Decision{ID: v.id(), Reason: v.field("reason")})
	if err != nil {
		return err
	}
	return v.done("approvals/"+request.ID, notice{Text: "Approved. The call runs once, when its caller repeats it."})
}

func deny(v *visit) error {
	request, err := v.admin.Deny(v.ctx, v.operator, admin.Decision{ID: v.id(), Reason: v.field("reason")})
	if err != nil {
		return err
	}
	return v.done("approvals/"+request.ID, notice{Text: "Denied. The caller is told not to repeat the call."})
}
