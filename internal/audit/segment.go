package audit

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// The index is made of segments, each for a stretch of the sealed log: first a window, then an hour, then a day.
// Both a segment and its parts are signed, or whoever can write to the table could hide a record from listings
// without breaking a seal. A stretch without a sound segment is scanned.
const (
	segmentPartition = "seal#index"
	// Each part has a partition of its own, since a busy day's are written at once.
	partPartition = "seal#part#"
)

const day = 24 * time.Hour

var errDamagedPart = errors.New("a part of the index is damaged")

// A segment lists all the records written from From up to Through. They lie within one Span, and the rest is empty.
type segment struct {
	Span    int       `json:"span"` // in seconds
	From    time.Time `json:"from"`
	Through time.Time `json:"through"`
	Made    time.Time `json:"made"`
	// Began and Generation are the chain's.
	Began      time.Time `json:"began"`
	Generation int       `json:"generation,omitzero"`

	Records int       `json:"records,omitzero"`
	First   cell      `json:"first,omitzero"`   // where the second of the oldest record starts
	Expires time.Time `json:"expires,omitzero"` // when the last record does
	ID      string    `json:"id,omitzero"`      // tells its parts from those of another run
	Parts   int       `json:"parts,omitzero"`
}

type signedSegment struct {
	Segment jsontext.Value `json:"segment"`
	MAC     string         `json:"mac"`
}

func (s *segment) span() time.Duration { return time.Duration(s.Span) * time.Second }

func (s *segment) key() store.Key {
	return store.Key{Partition: segmentPartition, Sort: fmt.Sprintf("%s#%d", timeKey(s.Through), s.Span)}
}

func (s *segment) partKey(n int) store.Key {
	return store.Key{Partition: fmt.Sprintf("%s%s#%d", partPartition, s.ID, n), Sort: "part"}
}

// survives is false if a rewind reopened the segment's windows, or it was made by the fast clock, to which live records may have seemed expired.
func (s *segment) survives(back rewind) bool {
	return !s.Through.After(back.From) && !s.Made.After(back.Noticed)
}

// holdsUnder reports whether the segment's windows are sealed in newest's chain, and were not reopened after it was made.
func (s *segment) holdsUnder(newest *seal) bool {
	generation := s.Generation
	for _, back := range newest.Rewinds {
		if back.Generation == generation && s.survives(back) {
			generation++
		}
	}
	return s.Began.Equal(newest.Began) && generation == newest.nextGeneration() && !s.Through.After(newest.Through)
}

// An index is the segments that hold, from some time on.
type index struct {
	log      *Log
	key      signer
	segments []*segment // the longest spans first
}

func (l *Log) loadIndex(ctx context.Context, key signer, newest *seal, from time.Time) (*index, error) {
	items, err := l.Table.Query(ctx, store.Range{Partition: segmentPartition, From: timeKey(from)})
	if err != nil {
		return nil, err
	}
	x := &index{log: l, key: key}
	back, due := l.dueRewind(newest)
	for _, item := range items {
		var signed signedSegment
		s := new(segment)
		if wire.Unmarshal(item.Value, &signed) == nil && hmac.Equal([]byte(signed.MAC), []byte(key.macFor("segment", signed.Segment))) &&
			wire.Unmarshal(signed.Segment, s) == nil && s.holdsUnder(newest) && (!due || s.survives(back)) {
			x.segments = append(x.segments, s)
		}
	}
	slices.SortStableFunc(x.segments, func(a, b *segment) int { return cmp.Compare(b.Span, a.Span) })
	return x, nil
}

// A stretch is a period that one segment covers, or none.
type stretch struct {
	from, to time.Time
	segment  *segment
}

// cover cuts a period into stretches, oldest first, using the segments of at least a span.
func (x *index) cover(from, to time.Time, span time.Duration) []stretch {
	if !from.Before(to) {
		return nil
	}
	all := []stretch{{from: from, to: to}}
	for _, s := range x.segments {
		for i := len(all) - 1; i >= 0 && s.span() >= span && all[i].to.After(s.From); i-- {
			if gap := all[i]; gap.segment == nil && gap.from.Before(s.Through) {
				covered := stretch{later(gap.from, s.From), earlier(gap.to, s.Through), s}
				parts := []stretch{{from: gap.from, to: covered.from}, covered, {from: covered.to, to: gap.to}}
				all = slices.Replace(all, i, i+1, slices.DeleteFunc(parts, func(p stretch) bool { return p.from.Equal(p.to) })...)
			}
		}
	}
	return all
}

// postings returns those of a covered stretch that have one of the keys, or all for nil.
func (x *index) postings(ctx context.Context, st stretch, keys []IndexKey) ([]posting, error) {
	s := st.segment
	if !s.Expires.After(x.log.Now()) {
		return nil, nil
	}
	found := make([][]posting, s.Parts)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for n := range found {
		if keys == nil || slices.ContainsFunc(keys, func(key IndexKey) bool { return partOf(key, s.Parts) == n }) {
			group.Go(func() (err error) {
				found[n], err = x.readPart(ctx, s, n, func(key IndexKey) bool { return keys == nil || slices.Contains(keys, key) })
				return err
			})
		}
	}
	err := group.Wait()
	return slices.DeleteFunc(slices.Concat(found...), func(p posting) bool {
		return p.cell != everyCell && (!p.cell.end().After(st.from) || !p.cell.start().Before(st.to))
	}), err
}

// partMAC comes first in the part's item.
func (x *index) partMAC(key store.Key, part []byte) []byte {
	return []byte(x.key.macFor("index "+key.Partition, part))
}

func (x *index) readPart(ctx context.Context, s *segment, n int, wanted func(IndexKey) bool) ([]posting, error) {
	item, err := x.log.Table.Get(ctx, s.partKey(n))
	if err != nil {
		return nil, err
	}
	const macSize = 2 * sha256.Size
	if len(item.Value) >= macSize && hmac.Equal(item.Value[:macSize], x.partMAC(s.partKey(n), item.Value[macSize:])) {
		if postings, ok := decodePostings(item.Value[macSize:], s.First, wanted); ok {
			return postings, nil
		}
	}
	return nil, errDamagedPart
}

// save writes the parts, and then the segment that leads to them. Both are gone by expires, and the parts with their records.
func (x *index) save(ctx context.Context, s segment, postings []posting, expires time.Time) error {
	parts := encodePostings(postings, s.First)
	s.ID, s.Parts = string(store.NewVersion()), len(parts)
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for n, part := range parts {
		group.Go(func() error {
			item := store.Item{Key: s.partKey(n), Value: append(x.partMAC(s.partKey(n), part), part...), Expires: earlier(s.Expires, expires)}
			if len(item.Value) > store.MaxValue { // Names were chosen to collide. Their lookups scan, and the others need not.
				return nil
			}
			_, err := x.log.Table.Put(writing, item, store.Always)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	body := wire.MustMarshal(s)
	_, err := store.Save(ctx, x.log.Table, s.key(), signedSegment{body, x.key.macFor("segment", body)}, expires, store.Always)
	return err
}
