package approval

import (
	"context"
	"slices"

	"mcpgate/internal/background"
	"mcpgate/internal/store"
)

// Prefetch starts the reads that Find is likely to make for a caller's call of a tool, and returns a Store for that one Find.
// id is the one that the caller passed, if any. Without it, the index as this instance last saw it says which request to read.
func (s *Store) Prefetch(ctx context.Context, caller, server, tool, id string) *Store {
	keys := []store.Key{callerIndexKey(caller)}
	if item, ok := store.LastSeen(s.State, keys[0]); ok && !IsID(id) {
		index, _ := store.Decode[callerIndex](item)
		for _, entry := range slices.Backward(index.Entries) {
			if entry.Tool == toolKey(server, tool) && s.now().Before(entry.latestEnd()) {
				id = entry.ID
				break
			}
		}
	}
	if IsID(id) {
		keys = append(keys, requestKey(id))
	}
	table := &prefetched{s.State, map[store.Key]func() (store.Item, error){}}
	for _, key := range keys {
		table.reads[key] = background.Start(ctx, func(ctx context.Context) (store.Item, error) { return s.State.Get(ctx, key) })
	}
	forCall := *s
	forCall.State = table
	return &forCall
}

// prefetched is a table whose Get of some keys has begun already. Those reads stand until it is written to.
type prefetched struct {
	store.Table
	reads map[store.Key]func() (store.Item, error)
}

func (p *prefetched) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if wait := p.reads[key]; wait != nil {
		return wait()
	}
	return p.Table.Get(ctx, key)
}

func (p *prefetched) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	clear(p.reads)
	return p.Table.Put(ctx, item, cond)
}
