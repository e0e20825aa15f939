package breaker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// Breakers are those of one server, as operators see them.
type Breakers struct {
	Server State
	// Tenants are the ones that are not closed, in order of tenant and tool.
	Tenants []TenantBreaker
}

// A TenantBreaker holds back one tenant's calls to one tool of a server, or its requests of another kind.
type TenantBreaker struct {
	Subject
	State
}

// List returns the breakers of each server in view, from one query.
func (b *Store) List(ctx context.Context, view *config.View) (map[string]Breakers, error) {
	records, err := b.records(ctx)
	if err != nil {
		return nil, err
	}
	all, now := make(map[string]Breakers, len(view.Servers)), b.now()
	for i := range view.Servers {
		server := &view.Servers[i]
		r := records[server.ID].of(view.Since(config.KindServer, server.ID))
		found := Breakers{Server: cmp.Or(r.State, Initial()).Trusted(server, now)}
		for _, e := range r.Tenants {
			tenant := e.Scope.Tenant
			if e.State.Phase != Closed && now.Before(e.Expires) && view.Tenant(tenant) != nil && e.Scope.Since == view.Since(config.KindTenant, tenant) {
				found.Tenants = append(found.Tenants, TenantBreaker{e.Scope.Subject, e.State.Trusted(server, now)})
			}
		}
		slices.SortFunc(found.Tenants, func(a, b TenantBreaker) int {
			return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.What(), b.What()))
		})
		all[server.ID] = found
	}
	return all, nil
}

// State reads the server's breaker that is stored under an id. Unlike List, it takes it as it finds it.
func (b *Store) State(ctx context.Context, id string) (State, error) {
	r, err := b.load(ctx, id)
	return r.State, err
}

func (b *Store) records(ctx context.Context) (map[string]record, error) {
	items, err := b.table.Query(ctx, store.Range{Partition: partition})
	if err != nil {
		return nil, fmt.Errorf("read the breakers: %w", err)
	}
	records := make(map[string]record, len(items))
	for _, item := range items {
		if records[item.Sort], err = store.Decode[record](item); err != nil {
			return nil, err
		}
	}
	return records, nil
}
