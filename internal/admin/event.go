package admin

import (
	"context"
	"slices"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
)

// An EventQuery selects history.
type EventQuery struct {
	Server string    `json:"server,omitzero"`
	Type   string    `json:"type,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	Paging
}

// Events lists what changed in the fleet, newest first.
func (a *Admin) Events(ctx context.Context, operator identity.Operator, q EventQuery) (Page[event.Event], error) {
	return perform(ctx, a, operator, reading("event:list", q.Server), func(r *request) (page Page[event.Event], err error) {
		filter := event.Filter{Server: q.Server, Type: q.Type, Since: q.Since}
		if filter.Limit, err = q.size(); err != nil {
			return page, err
		}
		if filter.Before, err = q.after(); err != nil {
			return page, err
		}
		if err := checkServerID(q.Server); err != nil {
			return page, err
		}
		// History outlives its server, so only a limited role must name one that exists.
		if q.Server != "" && r.limited() {
			if _, err := r.server(q.Server); err != nil {
				return page, err
			}
		}
		events, err := a.Fleet.Events.History(ctx, filter)
		if err != nil {
			return page, err
		}
		// A detail can take 64 KiB, and a reply has a bound.
		more, size := len(events) == filter.Limit, 0
		for i, e := range events {
			if size += len(e.Detail); size > maxPageBytes {
				events, more = events[:i], true
				break
			}
		}
		if more {
			page.Next = cursorAfter(events[len(events)-1].ID)
		}
		page.Items = slices.DeleteFunc(events, func(e event.Event) bool { return !r.seesEvent(e) })
		for i, e := range page.Items { // The first release put a server's whole URL in an approval's.
			if len(e.Detail) > 0 {
				page.Items[i].Detail = []byte(redact.HideKeysInURLs(string(e.Detail)))
			}
		}
		return page, nil
	})
}

// seesEvent gives a limited role its tenant's events, and the health of its servers.
// Events about catalogs can name tools that the tenant was not granted.
func (r *request) seesEvent(e event.Event) bool {
	switch {
	case !r.limited() || e.Tenant != "":
		return r.operator.Covers(e.Tenant) && !e.Time.Before(r.View.TenantAdded(r.operator.Tenant))
	case e.Type == event.ServerState || e.Type == event.BreakerState || e.Type == event.DiscoveryFailed:
		return r.sees(r.View.Server(e.Server))
	}
	return e.Type == SwitchEvent
}
