package credential

import (
	"context"

	"mcpgate/internal/store"
)

// HasTokens reports whether any token is stored, which then needs its encryption key.
func HasTokens(ctx context.Context, state store.Table) (bool, error) {
	items, err := state.Query(ctx, store.Range{Partition: tokenPartition, Limit: 1})
	return len(items) > 0, err
}
