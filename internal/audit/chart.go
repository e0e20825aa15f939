package audit

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

const (
	bucketBatch  = 32 // stored buckets read at a time
	cursorFormat = "buckets %d %d %d"
)

// A Chart is the buckets from First to Last, which are their starts.
type Chart struct {
	First, Last time.Time
	Step        time.Duration
	// Servers and Tenants ask for the counts by name, which are most of the work in a large fleet.
	Servers, Tenants bool
}

// Chart returns that of the buckets which touch a period of at most 92 days. A zero until is now, and a zero since is a day before until.
func (s *Sealer) Chart(since, until time.Time) Chart {
	until = s.Log.clamp(cmp.Or(until, s.Log.Now()))
	since = later(cmp.Or(since, until.Add(-24*time.Hour)), until.Add(-maxBuckets*time.Hour))
	step := Window
	if until.Sub(since) > maxWindowedPeriod {
		step = time.Hour
	}
	return Chart{First: earlier(since, until).Truncate(step).UTC(), Last: until.Truncate(step).UTC(), Step: step}
}

// Len counts the buckets.
func (c Chart) Len() int { return int(c.Last.Sub(c.First)/c.Step) + 1 }

// Cursor names what is left of the chart from the start of one of its buckets.
func (c Chart) Cursor(from time.Time) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorFormat, from.Unix(), c.Last.Unix(), c.Step/time.Second))
}

// ParseChart is the inverse of Cursor.
func ParseChart(cursor string) (Chart, error) {
	var first, last, step int64
	text, _ := base64.RawURLEncoding.DecodeString(cursor)
	_, err := fmt.Sscanf(string(text), cursorFormat, &first, &last, &step)
	c := Chart{First: time.Unix(first, 0).UTC(), Last: time.Unix(last, 0).UTC(), Step: time.Duration(step) * time.Second}
	if err != nil || rollupPartitions[c.Step] == "" || c.Cursor(c.First) != cursor ||
		first < 0 || first > last || last > math.MaxUint32 || first%step+last%step != 0 || c.Len() > maxBuckets+1 {
		return Chart{}, ErrCursor
	}
	return c, nil
}

// Buckets gives visit each of a chart's buckets, oldest first, until it returns false. They come from what the seal job
// wrote and the records that it has yet to read, and only a few are in memory at a time. partial is as in Rollups.
func (s *Sealer) Buckets(ctx context.Context, c Chart, visit func(Bucket) bool) (partial bool, _ error) {
	head, err := s.Log.unverifiedHead(ctx)
	if err != nil {
		return false, err
	}
	head = cmp.Or(head, &seal{})
	u, next, end := newUsage(c.Step, s.Log.Now()), c.First, c.Last.Add(c.Step)
	visitBefore := func(t time.Time) bool {
		for ; !next.Add(c.Step).After(t); next = next.Add(c.Step) {
			if !visit(*u.bucket(next)) {
				return false
			}
			delete(u.buckets, next.Unix())
		}
		return true
	}
	counted := later(c.First, head.Through)
	for unread := (store.Range{Partition: rollupPartitions[c.Step], From: timeKey(c.First), To: timeKey(c.Last), Limit: bucketBatch}); ; {
		items, err := s.Log.Table.Query(ctx, unread)
		if err != nil {
			return false, err
		}
		for _, item := range items {
			b, err := c.decode(item)
			if err != nil {
				return false, err
			}
			if u.buckets[b.Bucket.Start.Unix()] = &b.Bucket; b.Generation >= head.nextGeneration() {
				counted = later(counted, b.Through)
			}
			if !visitBefore(earlier(counted, earlier(end, b.Bucket.Start.Add(c.Step)))) {
				return false, nil
			}
		}
		if len(items) < bucketBatch {
			break
		}
		unread.From = items[len(items)-1].Sort + "!"
	}
	if u.counted, err = s.Log.loadMembers(ctx, head.heldBefore(end)...); err != nil {
		return false, err
	}
	if partial, err = u.addUnsealed(ctx, s.Log, between(counted, end)); err == nil {
		visitBefore(end)
	}
	return partial, err
}

// decode passes over the counts that the chart does not ask for.
func (c Chart) decode(item store.Item) (storedBucket, error) {
	stored, err := store.Decode[struct {
		storedBucket
		Raw struct {
			Bucket
			Servers jsontext.Value `json:"servers"`
			Tenants jsontext.Value `json:"tenants"`
		} `json:"bucket"`
	}](item)
	b := stored.storedBucket
	b.Bucket = stored.Raw.Bucket
	if err == nil && c.Servers && stored.Raw.Servers != nil {
		err = wire.Unmarshal(stored.Raw.Servers, &b.Bucket.Servers)
	}
	if err == nil && c.Tenants && stored.Raw.Tenants != nil {
		err = wire.Unmarshal(stored.Raw.Tenants, &b.Bucket.Tenants)
	}
	return b, err
}
