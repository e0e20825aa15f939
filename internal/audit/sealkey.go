package audit

import (
	"context"
	"slices"

	"mcpgate/internal/store"
)

// chainEnds returns those of the head and the last seal that are stored.
func (l *Log) chainEnds(ctx context.Context) ([]store.Item, error) {
	ends, err := l.Table.Query(ctx, store.Range{Partition: chainPartition, Descending: true, Limit: 1})
	if err != nil {
		return nil, err
	}
	head, err := l.head(ctx)
	if head.Version != "" {
		ends = append(ends, head)
	}
	return ends, err
}

// HasSeals reports whether a chain was begun, which then needs its key.
func (l *Log) HasSeals(ctx context.Context) (bool, error) {
	ends, err := l.chainEnds(ctx)
	return len(ends) > 0, err
}

// SealedWithAnotherKey reports whether there is a chain that Seal cannot go on with, since the key verifies neither of its ends.
func (s *Sealer) SealedWithAnotherKey(ctx context.Context) (bool, error) {
	key, err := s.signer(ctx)
	if err != nil {
		return false, err
	}
	ends, err := s.Log.chainEnds(ctx)
	if err != nil {
		return false, err
	}
	return len(ends) > 0 && !slices.ContainsFunc(ends, func(item store.Item) bool { return key.verified(item) != nil }), nil
}
