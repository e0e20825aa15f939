package audit

import (
	"context"
	"iter"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/store"
)

const (
	maxParallel = 8   // store operations at a time
	maxBatch    = 200 // items asked of one shard at a time
)

// A keyRange is the part of the log between two sort keys, neither of which it includes.
type keyRange struct {
	after, before string
	descending    bool
	batch         int // items to ask of each shard at first
	// placeholders lets a reader see how far a scan has come through expired records, and so stop among them.
	placeholders bool
}

// between returns the range of the records written from one time up to, but not at, another.
func between(from, to time.Time) keyRange {
	return keyRange{after: timeKey(from), before: timeKey(to), batch: maxBatch}
}

// within returns the part of the range from one time up to, but not at, another.
func (s keyRange) within(from, to time.Time) keyRange {
	s.after, s.before = max(s.after, timeKey(from)), min(s.before, timeKey(to))
	return s
}

// past returns what is left of the range after a sort key.
func (s keyRange) past(position string) keyRange {
	if s.descending {
		s.before = min(s.before, position)
	} else {
		s.after = max(s.after, position)
	}
	return s
}

// end returns the placeholder which says that the range has been read.
func (s keyRange) end() store.Item {
	if s.descending {
		return store.Item{Key: store.Key{Sort: s.after}, Placeholder: true}
	}
	return store.Item{Key: store.Key{Sort: s.before}, Placeholder: true}
}

func (s keyRange) reader(name string) partitionReader {
	return partitionReader{unread: store.Range{Partition: name, From: s.after, To: s.before, Descending: s.descending, Limit: s.batch, Resumable: s.placeholders}}
}

// scan yields the range's items from all shards, in order.
func (l *Log) scan(ctx context.Context, s keyRange) iter.Seq2[store.Item, error] {
	return l.scanShards(ctx, s, 0, shards)
}

// scanCall yields the range's items from the one shard that holds a call's records.
func (l *Log) scanCall(ctx context.Context, s keyRange, call string) iter.Seq2[store.Item, error] {
	return l.scanShards(ctx, s, shardOf(call), 1)
}

func (l *Log) scanShards(ctx context.Context, s keyRange, first, count int) iter.Seq2[store.Item, error] {
	return func(yield func(store.Item, error) bool) { l.eachInShards(ctx, s, first, count, yield) }
}

// eachInShards is false if it failed, or the reader stopped.
func (l *Log) eachInShards(ctx context.Context, s keyRange, first, count int, yield func(store.Item, error) bool) bool {
	oldest, newest := quarter(keyTime(s.after), 0), quarter(keyTime(s.before), 0)
	period, step := oldest, 1
	if s.descending {
		period, step = newest, -1
	}
	for ; !period.Before(oldest) && !period.After(newest); period = quarter(period, step) {
		part := s.within(period, quarter(period, 1))
		if part.after >= part.before {
			continue
		}
		m := mergedReader{table: l.Table, descending: s.descending, readers: make([]partitionReader, count)}
		for i := range m.readers {
			m.readers[i] = part.reader(partition(period, first+i))
		}
		if !m.each(ctx, yield) {
			return false
		}
	}
	return true
}

// A mergedReader reads several partitions, and yields their items in one order.
type mergedReader struct {
	table      store.Table
	descending bool
	readers    []partitionReader
}

func (m *mergedReader) each(ctx context.Context, yield func(store.Item, error) bool) bool {
	for {
		if err := m.fill(ctx); err != nil {
			yield(store.Item{}, err)
			return false
		}
		var next *partitionReader
		for i := range m.readers {
			r := &m.readers[i]
			if len(r.buffer) > 0 && (next == nil || (r.buffer[0].Sort < next.buffer[0].Sort) != m.descending) {
				next = r
			}
		}
		if next == nil {
			return true
		}
		item := next.buffer[0]
		next.buffer = next.buffer[1:]
		if !yield(item, nil) {
			return false
		}
	}
}

// fill refills any empty buffer, so that every reader has a next item to compare. Buffers that are nearly
// empty are refilled in parallel with it.
func (m *mergedReader) fill(ctx context.Context) error {
	anyEmpty := false
	for i := range m.readers {
		anyEmpty = anyEmpty || len(m.readers[i].buffer) == 0 && !m.readers[i].done
	}
	if !anyEmpty {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for i := range m.readers {
		if r := &m.readers[i]; !r.done && len(r.buffer) <= r.unread.Limit/4 {
			group.Go(func() error {
				err := r.read(ctx, m.table)
				if err != nil {
					cancel(err)
				}
				return err
			})
		}
	}
	if group.Wait() != nil {
		return context.Cause(ctx)
	}
	return nil
}

// A partitionReader pages through one partition.
type partitionReader struct {
	unread store.Range // without its bounds
	prefix string      // what its sort keys have before their time
	buffer []store.Item
	done   bool
}

func (r *partitionReader) read(ctx context.Context, table store.Table) error {
	for had := len(r.buffer); len(r.buffer) == had && !r.done; {
		items, err := table.Query(ctx, r.unread)
		if err != nil {
			return err
		}
		for _, item := range items {
			// An item whose key holds no time is no record: nothing lists, seals or counts it.
			if item.Sort != r.unread.From && item.Sort != r.unread.To && !keyTime(strings.TrimPrefix(item.Sort, r.prefix)).IsZero() {
				r.buffer = append(r.buffer, item)
			}
		}
		if r.done = len(items) == 0 || len(items) < r.unread.Limit && !items[len(items)-1].Placeholder; r.done {
			break
		}
		if last := items[len(items)-1].Sort; r.unread.Descending {
			r.unread.To = last
		} else {
			r.unread.From = last
		}
		r.unread.Limit = min(2*r.unread.Limit, maxBatch)
	}
	return nil
}
