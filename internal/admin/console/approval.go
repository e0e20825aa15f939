package console

import (
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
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
		q.Status, q.OldestFirst = approval.Pending, true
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

type approvalPage struct {
	admin.Approval
	Typed string // the reason in a form that was refused, with its line breaks
}

func showApproval(r *request) error {
	found, err := r.admin.Approval(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	return r.show("approval", "Approval of "+found.Tool, approvalPage{found, r.typedReason()})
}

// Times are those that the page offers for an extension, the shortest first.
func (p approvalPage) Times() (times []config.Duration) {
	for _, usual := range []time.Duration{15 * time.Minute, time.Hour, 4 * time.Hour, 8 * time.Hour, 24 * time.Hour} {
		if usual < p.MaxExtension.Std() {
			times = append(times, config.Duration(usual))
		}
	}
	return append(times, p.MaxExtension)
}

func (r *request) typedReason() string {
	if r.refusal == nil {
		return ""
	}
	return r.refusal.sent.Get("reason")
}

func (r *request) decision() admin.Decision {
	// A browser sends each line break as two characters.
	return admin.Decision{ID: r.id(), Reason: strings.ReplaceAll(r.field("reason"), "\r\n", "\n"), Seen: r.seen()}
}

func approve(r *request) error {
	found, err := r.admin.Approve(r.ctx, r.operator, r.decision())
	if err != nil {
		return err
	}
	text := "Approved. The call runs once, when its caller repeats it."
	if found.Answers != nil {
		text = "Approved. The server gets the answers once, if the caller repeats the call and gives exactly these."
	}
	return r.done("approvals/"+found.ID, notice{Text: text})
}

func deny(r *request) error {
	found, err := r.admin.Deny(r.ctx, r.operator, r.decision())
	if err != nil {
		return err
	}
	return r.done("approvals/"+found.ID, notice{Text: "Denied. Until " + stamp(found.Expires) + " UTC the caller is told not to repeat the call."})
}

func withdraw(r *request) error {
	found, err := r.admin.Withdraw(r.ctx, r.operator, r.decision())
	if err != nil {
		return err
	}
	text := "Withdrawn. The call has not run, and needs a new approval."
	if len(found.OtherExtensions) > 0 {
		text = "Withdrawn. The call has not run, but another extension may cover it."
	}
	if found.Extension != nil {
		text += " Its extension has ended too, and may have covered other calls."
	}
	return r.done("approvals/"+found.ID, notice{Text: text})
}
