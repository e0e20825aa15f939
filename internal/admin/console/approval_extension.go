package console

import "mcpgate/internal/admin"

func extend(r *request) error {
	duration, err := r.duration("for")
	if err != nil {
		return err
	}
	found, err := r.admin.Extend(r.ctx, r.operator, admin.ExtendInput{Decision: r.decision(), For: duration, ThisRun: r.checked("this_run")})
	if err != nil {
		return err
	}
	return r.done("approvals/"+found.ID, notice{Text: "Approved, and extended until " + stamp(found.Extension.Until) + " UTC."})
}

type extensionsPage struct {
	Items []admin.Extension
	More  string
}

func showExtensions(r *request) error {
	found, err := r.admin.ListExtensions(r.ctx, r.operator, admin.ExtensionQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}})
	if err != nil {
		return err
	}
	return r.show("extensions", "Extensions", extensionsPage{found.Items, r.more(found.Next)})
}

func revokeExtension(r *request) error {
	revoked, err := r.admin.RevokeExtension(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	text := "Revoked. The extension covers no more calls."
	if len(revoked.OtherExtensions) > 0 {
		text = "Revoked, but this caller's calls of the tool can still run under another extension."
	}
	if revoked.Unused {
		text += " The call that was approved can still run once, unless you withdraw its approval."
	}
	return r.done("approvals/"+revoked.ID, notice{Text: text})
}
