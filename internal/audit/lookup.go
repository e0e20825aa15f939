package audit

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"mcpgate/internal/store"
)

const (
	// minIndexed is the period up to which a listing does without the index, and so has records that came after their seal.
	minIndexed = 2 * Window
	// cellCost is what a query of one cell counts as, in records scanned.
	cellCost = 16
)

// openIndex returns the index of a range. It has no segments if the key or the table fails it, since a scan does as well.
func (l *Log) openIndex(ctx context.Context, s keyRange) *index {
	from, to := keyTime(s.after), earlier(keyTime(s.before), l.Now())
	if l.SealKey != nil && to.Sub(from) > minIndexed+time.Second {
		if key, err := l.SealKey(ctx); err == nil && len(key) > 0 {
			if end, err := l.chainEnd(ctx, key); err == nil && end.newest != nil {
				if x, err := l.loadIndex(ctx, key, end.newest, from); err == nil {
					return x
				}
			}
		}
	}
	return &index{log: l}
}

// search is scan, less most of the records that have none of the keys. Placeholders say how far it has come.
func (x *index) search(ctx context.Context, s keyRange, keys []IndexKey) iter.Seq2[store.Item, error] {
	if len(keys) == 0 || len(x.segments) == 0 {
		return x.log.scan(ctx, s)
	}
	stretches := x.cover(keyTime(s.after), keyTime(s.before).Add(1), Window)
	if s.descending {
		slices.Reverse(stretches)
	}
	return func(yield func(store.Item, error) bool) {
		for batch := range slices.Chunk(stretches, maxParallel) {
			cells := make([][]cell, len(batch))
			var group sync.WaitGroup
			for i, st := range batch {
				group.Go(func() { cells[i] = x.cells(ctx, st, keys) })
			}
			group.Wait()
			for i, st := range batch {
				if within := s.within(st.from, st.to); !x.readCells(ctx, within, st.segment, cells[i], yield) || !yield(within.end(), nil) {
					return
				}
			}
		}
	}
}

// cells returns, in order, those of a stretch that can hold a record with one of the keys.
func (x *index) cells(ctx context.Context, st stretch, keys []IndexKey) (cells []cell) {
	if st.segment == nil {
		return []cell{everyCell}
	}
	postings, err := x.postings(ctx, st, keys)
	if err != nil {
		return []cell{everyCell}
	}
	for _, p := range postings {
		cells = append(cells, p.cell)
	}
	slices.Sort(cells)
	return slices.Compact(cells)
}

// readCells yields what a range has in a segment's cells. It scans where that is cheaper, and is false once the reader has stopped.
func (x *index) readCells(ctx context.Context, s keyRange, of *segment, cells []cell, yield func(store.Item, error) bool) bool {
	switch {
	case len(cells) == 0:
		return true
	case cells[0] == everyCell:
		return x.log.eachInShards(ctx, s, 0, shards, yield)
	case len(cells) > shards+of.Records/cellCost:
		return x.log.eachInShards(ctx, s.within(cells[0].start(), cells[len(cells)-1].end()), 0, shards, yield)
	case s.descending:
		slices.Reverse(cells)
	}
	m := mergedReader{table: x.log.Table, descending: s.descending}
	for i, c := range cells {
		second := s.within(c.start(), c.end())
		if second.after < second.before {
			m.readers = append(m.readers, second.reader(partition(c.start(), c.shard())))
		}
		// The cells of one second are merged together.
		if i == len(cells)-1 || len(m.readers) >= 2*maxParallel && cells[i+1].start() != c.start() {
			if !m.each(ctx, yield) || !yield(second.end(), nil) {
				return false
			}
			m.readers = nil
		}
	}
	return true
}
