package console

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/policy/mark"
)

type marksPage struct {
	Items    []admin.Mark
	Filtered bool
	More     string
}

func showMarks(r *request) error {
	q := admin.MarkQuery{Tenant: r.field("tenant"), Agent: r.field("agent"), Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}}
	found, err := r.admin.ListMarks(r.ctx, r.operator, q)
	if err != nil {
		return err
	}
	return r.show("marks", "Marks", marksPage{found.Items, q.Tenant+q.Agent != "", r.more(found.Next)})
}

// markPage has the fields of an approval that the two pages' shared templates read.
type markPage struct {
	admin.MarkDetail
	Marks []mark.Mark
}

func showMark(r *request) error {
	found, err := r.admin.Mark(r.ctx, r.operator, admin.MarkRef{ID: r.id()})
	if err != nil {
		return err
	}
	return r.show("mark", "Mark of "+found.Who(), markPage{found, []mark.Mark{found.Mark.Mark}})
}

func clearMark(r *request) error {
	cleared, err := r.admin.ClearMark(r.ctx, r.operator, admin.ClearMarkInput{MarkRef: admin.MarkRef{ID: r.id()}, Seen: r.seen()})
	if err != nil {
		return err
	}
	return r.done("marks", notice{Text: "Cleared the mark of " + cleared.Who() + ".", Warnings: cleared.Warnings})
}
