package catalog

import (
	"context"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
)

// Prefetch starts the reads that GetFor would have to make, and reports whether it would. It returns the catalog as it was
// last read, which may say what else to fetch. That is nil if it never was, or is kept in parts.
func (c *Cache) Prefetch(ctx context.Context, id, tool string) (last *Catalog, due bool) {
	v, due := c.catalogs.Last(id)
	if due {
		background.Go(ctx, func(ctx context.Context) { _, _, _ = c.GetFor(ctx, &config.Server{ID: id}, tool) })
	}
	if v == nil {
		return nil, due
	}
	return v.whole, due
}

// PrefetchHeads starts the read that Heads would have to make.
func (c *Cache) PrefetchHeads(ctx context.Context) { c.heads.Prefetch(ctx, struct{}{}) }
