package console

import (
	"slices"

	"mcpgate/internal/admin"
	outbox "mcpgate/internal/notice"
)

const noticesAddress = "access/notices"

type noticesPage struct {
	Items   []outbox.Notice
	Tenants []admin.Tenant // those that have destinations
	More    string
}

func showNotices(r *request) error {
	found, err := r.admin.ListNotices(r.ctx, r.operator, admin.NoticeQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}})
	if err != nil {
		return err
	}
	tenants, err := admin.All(func(p admin.Paging) (admin.Page[admin.Tenant], error) { return r.admin.Tenants(r.ctx, r.operator, p) })
	if err != nil {
		return err
	}
	tenants = slices.DeleteFunc(tenants, func(t admin.Tenant) bool { return len(t.Notices) == 0 })
	return r.show("notices", "Notices", noticesPage{found.Items, tenants, r.more(found.Next)})
}

func testNotice(r *request) error {
	test, err := r.admin.TestNotices(r.ctx, r.operator, admin.TestNoticesInput{Tenant: r.field("tenant"), Destination: r.field("destination")})
	if err != nil {
		return err
	}
	for _, d := range test.Destinations {
		if d.Error != "" {
			return admin.Errorf(admin.ErrUpstream, "%s did not take the test: %s", d.ID, d.Error)
		}
	}
	return r.done(noticesAddress, notice{Text: "The test was delivered."})
}

func retryNotice(r *request) error {
	n, err := r.admin.RetryNotice(r.ctx, r.operator, admin.Ref{ID: r.field("notice")})
	if err != nil {
		return err
	}
	return r.done(noticesAddress, notice{Text: "Delivered the notice to " + n.Destination + "."})
}

func dismissNotice(r *request) error {
	if _, err := r.admin.DismissNotice(r.ctx, r.operator, admin.Ref{ID: r.field("notice")}); err != nil {
		return err
	}
	return r.done(noticesAddress, notice{Text: "Dismissed the notice."})
}
