package notice

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

const (
	// eventLag is the time that an event has to reach the history, from an instance whose clock may differ.
	eventLag = 10 * time.Second
	// firstLook is how far back the first tick reads, to cover the time since a destination was added.
	firstLook = 2 * time.Minute
	// quietFor is how long the same news is not told again.
	quietFor = time.Hour
	// maxTold keeps the cursor within an item.
	maxTold  = 4000
	maxItems = 20
)

var cursorKey = store.Key{Partition: "notice#events", Sort: "cursor"}

// A cursor marks how far the history of events has been turned into notices.
type cursor struct {
	From time.Time `json:"from"`
	// To and Lease are set while an instance works. One that takes over keeps To, and so makes the same notices.
	To    time.Time            `json:"to,omitzero"`
	Lease time.Time            `json:"lease,omitzero"`
	Told  map[string]time.Time `json:"told,omitempty"` // by a digest of the news
}

// gather turns the events since the last tick into at most one notice of each kind for each destination.
// Reading them from the history keeps this work out of the calls and discoveries that cause them.
func (o *Outbox) gather(ctx context.Context) error {
	view, err := o.View(ctx)
	if err != nil {
		return err
	}
	c, version, err := store.Load[cursor](ctx, o.State, cursorKey)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if !slices.ContainsFunc(view.Tenants, func(t config.Tenant) bool { return len(t.Notices) > 0 }) {
		if version == "" {
			return nil
		}
		return o.State.Delete(ctx, cursorKey, store.Always)
	}
	now := o.Now().UTC()
	if version == "" || store.InFuture(c.From, now) || store.InFuture(c.To, now) {
		c = cursor{From: now.Add(-firstLook)}
	}
	if c.To.IsZero() {
		c.To = now.Add(-eventLag)
	}
	if o.isAhead(c.Lease) || !c.To.After(c.From) {
		return nil
	}
	c.Lease = now.Add(lease)
	if version, err = store.Save(ctx, o.State, cursorKey, c, time.Time{}, store.IfVersion(version)); errors.Is(err, store.ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	items, err := o.news(ctx, &c)
	for i := 0; i < len(view.Tenants) && len(items) > 0 && err == nil; i++ {
		err = o.tell(ctx, view, &view.Tenants[i], items, c.To)
	}
	if err != nil {
		return fmt.Errorf("make notices of events: %w", err)
	}
	_, err = store.Save(ctx, o.State, cursorKey, cursor{From: c.To, Told: c.Told}, time.Time{}, store.IfVersion(version))
	return err
}

// news returns the items of the cursor's period that have not been told lately, oldest first, and notes them as told.
func (o *Outbox) news(ctx context.Context, c *cursor) (news []Item, _ error) {
	var byEvent [][]Item
	for filter := (event.Filter{Since: c.From, Limit: 500}); ; {
		events, err := o.Events.History(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if items := itemsOf(e); len(items) > 0 && !e.Time.Before(c.From) && e.Time.Before(c.To) {
				byEvent = append(byEvent, items)
			}
		}
		if len(events) < filter.Limit {
			break
		}
		filter.Before = events[len(events)-1].ID
	}
	if c.Told == nil {
		c.Told = map[string]time.Time{}
	}
	maps.DeleteFunc(c.Told, func(_ string, told time.Time) bool { return c.To.Sub(told) >= quietFor })
	for _, items := range slices.Backward(byEvent) {
		words := []string{items[0].tenant}
		for _, item := range items {
			words = append(words, item.Text)
		}
		digest := wire.Digest(wire.MustMarshal(words))
		digest = digest[len(digest)-16:]
		if _, told := c.Told[digest]; told {
			continue
		}
		if news = append(news, items...); len(c.Told) < maxTold {
			c.Told[digest] = items[0].Time
		}
	}
	return news, nil
}

// tell stores a tenant's notices of the items that are its business.
func (o *Outbox) tell(ctx context.Context, view *config.View, tenant *config.Tenant, items []Item, until time.Time) error {
	if len(tenant.Notices) == 0 {
		return nil
	}
	has, byKind := holdingsOf(view, tenant), map[config.NoticeKind][]Item{}
	for _, item := range items {
		if has.covers(item) && (item.tenant == "" || item.tenant == tenant.ID) && !item.Time.Before(view.TenantAdded(tenant.ID)) {
			byKind[item.kind] = append(byKind[item.kind], item)
		}
	}
	for kind, own := range byKind {
		for _, destination := range tenant.Notices {
			if !destination.Takes(kind) {
				continue
			}
			r := newRecord(view, tenant.ID, destination.ID, kind, until.Format(time.RFC3339Nano), until)
			r.Notice.Summary, r.Items, r.More = summaries[kind], own[:min(len(own), maxItems)], max(len(own)-maxItems, 0)
			if _, err := o.save(ctx, r, store.IfAbsent); err != nil && !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
	}
	return nil
}
