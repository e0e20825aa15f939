package api

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
)

// paged is a pointer to a query that is, or embeds, an admin.Paging.
type paged[Query any] interface {
	*Query
	SetPaging(admin.Paging)
}

// All gathers every page of a list. It ignores the query's own Paging.
func All[Query, Item any, P paged[Query]](ctx context.Context, c *Client, list Operation[Query, admin.Page[Item]], query Query) ([]Item, error) {
	return admin.All(func(paging admin.Paging) (admin.Page[Item], error) {
		P(&query).SetPaging(paging)
		return list(ctx, c, query)
	})
}

// AllRecords yields the records of every page of a query. It does not follow.
func (c *Client) AllRecords(ctx context.Context, q admin.RecordQuery) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for q := q; ; {
			page, err := Records(ctx, c, q)
			if err != nil {
				yield(audit.Record{}, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
			}
			if q.Cursor = page.Next; !page.More {
				return
			}
		}
	}
}

// Await waits for the discoveries of servers that were queued at a time, as an
// admin.Edit names them, and tells ended of each as it ends. A server that is
// disabled or removed meanwhile is passed over. Bound the wait with ctx.
func (c *Client) Await(ctx context.Context, servers []string, since time.Time, ended func(admin.Discovery)) error {
	for pause := 50 * time.Millisecond; len(servers) > 0; pause = min(2*pause, time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("wait for the discovery of %s: %w", strings.Join(servers, ", "), ctx.Err())
		}
		all, err := All(ctx, c, Discoveries, admin.DiscoveryQuery{Since: since})
		if err != nil {
			return err
		}
		var pending []string
		for _, d := range all {
			switch {
			case !slices.Contains(servers, d.Server):
			case d.State == admin.DiscoveryPending:
				pending = append(pending, d.Server)
			default:
				ended(d)
			}
		}
		servers = pending
	}
	return nil
}
