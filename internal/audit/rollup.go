package audit

import (
	"cmp"
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// Rollups are kept by window and by hour. They are a convenience, and no seal covers them.
var rollupPartitions = map[time.Duration]string{Window: "seal#window", time.Hour: "seal#hour"}

const (
	maxWindowedPeriod = 6 * time.Hour // the longest chart that has a bucket for each window
	maxBuckets        = 92 * 24
	maxUnsealedRead   = 20_000 // unsealed records read for one chart
	maxUseText        = 200
)

func toolPartition(server string) string { return "seal#tool#" + visible.Clip(server, maxUseText) }

// Rollups are the calls of a period, ready to chart.
type Rollups struct {
	StepSeconds int      `json:"step_seconds"` // a Window for up to six hours, and otherwise an hour
	Buckets     []Bucket `json:"buckets"`      // oldest first, empty ones included
	// Partial means that there were too many unsealed records to read, so the last buckets count too few,
	// or that there are more buckets, to which Next is the cursor.
	Partial bool   `json:"partial,omitzero"`
	Next    string `json:"next,omitzero"`
	// Trends, if asked for, are fewer and longer buckets with the counts by server.
	Trends []Bucket `json:"trends,omitempty"`
}

// Sum returns all the buckets as one.
func (r Rollups) Sum() (sum Bucket) {
	for i := range r.Buckets {
		sum.Start = r.Buckets[0].Start
		sum.Add(&r.Buckets[i])
	}
	return sum
}

// A storedBucket records how far it has counted, so that no window is added twice.
type storedBucket struct {
	Bucket  Bucket    `json:"bucket"`
	Through time.Time `json:"through"`
	// Generation is the chain's. After a rewind, windows before Through are added again, less their held records.
	Generation int `json:"generation,omitzero"`
}

// Tools returns the last call and last error of a server's tools, by the upstream's names for them.
func (s *Sealer) Tools(ctx context.Context, server string) (map[string]ToolUse, error) {
	status, err := s.Status(ctx)
	if err != nil {
		return nil, err
	}
	items, err := s.Log.Table.Query(ctx, store.Range{Partition: toolPartition(server)})
	if err != nil {
		return nil, err
	}
	tools := map[string]ToolUse{}
	for _, item := range items {
		if tools[item.Sort], err = store.Decode[ToolUse](item); err != nil {
			return nil, err
		}
	}
	u, tail := newUsage(Window, s.Log.Now()), between(s.Log.clamp(cmp.Or(status.Through, quarter(s.Log.Now(), -1))), s.Log.latestRecordTime())
	tail.descending = true
	if _, err := u.addUnsealed(ctx, s.Log, tail); err != nil {
		return nil, err
	}
	for key, use := range u.tools {
		if key.Partition == toolPartition(server) {
			tools[key.Sort] = tools[key.Sort].newest(use, u.now)
		}
	}
	return tools, nil
}

// usage adds up records.
type usage struct {
	step    time.Duration
	now     time.Time
	counted members // records that the stored rollups have already
	buckets map[int64]*Bucket
	tools   map[store.Key]ToolUse
}

func newUsage(step time.Duration, now time.Time) *usage {
	return &usage{step: step, now: now, buckets: map[int64]*Bucket{}, tools: map[store.Key]ToolUse{}}
}

func (u *usage) bucket(t time.Time) *Bucket {
	start := t.Truncate(u.step).UTC()
	if u.buckets[start.Unix()] == nil {
		u.buckets[start.Unix()] = &Bucket{Start: start}
	}
	return u.buckets[start.Unix()]
}

func (u *usage) add(item store.Item, r *Record) {
	if r.Phase != PhaseOutcome || !strings.HasPrefix(r.Action, "mcp:") {
		return
	}
	b, s := u.bucket(keyTime(item.Sort)), StatsOf(r)
	b.Total = b.Total.Plus(s)
	addStats(&b.Servers, visible.Clip(r.Server, 64), s)
	addStats(&b.Tenants, visible.Clip(r.Tenant, 64), s)

	// A name that was not found could be any text of the caller's, so it gets no item.
	key := store.Key{Partition: toolPartition(r.Server), Sort: r.Name}
	if !strings.HasPrefix(r.Action, "mcp:call:") || r.Server == "" || r.Unresolved() || key.Check() != nil {
		return
	}
	use := ToolUse{LastCall: Use{Call: r.Call, Time: r.Time, Tenant: r.Tenant, Outcome: r.Outcome}}
	if s.Errors > 0 {
		use.LastError = use.LastCall
		use.LastError.Error = visible.Clip(cmp.Or(r.Error, r.Summary), maxUseText)
	}
	u.tools[key] = u.tools[key].newest(use, u.now)
}

func (u *usage) addUnsealed(ctx context.Context, log *Log, tail keyRange) (partial bool, _ error) {
	read := 0
	for item, err := range log.scan(ctx, tail) {
		if read++; err != nil || read > maxUnsealedRead {
			return true, err
		}
		if len(u.counted) == 0 || !u.counted.has(entryOf(item)) {
			u.add(item, new(decode(item)))
		}
	}
	return false, nil
}

// save adds the usage of the one window that ends at end to the stored rollups, unless they have it.
func (u *usage) save(ctx context.Context, table store.Table, generation int, end, expires time.Time) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for _, b := range u.buckets {
		for step, partition := range rollupPartitions {
			start := b.Start.Truncate(step)
			group.Go(func() error {
				_, err := store.Update(ctx, table, store.Key{Partition: partition, Sort: timeKey(start)}, func(stored *storedBucket, _ bool) (time.Time, error) {
					if cmp.Or(cmp.Compare(generation, stored.Generation), end.Compare(stored.Through)) <= 0 {
						return expires, store.ErrUnchanged
					}
					stored.Bucket.Add(b)
					stored.Bucket.Start, stored.Through, stored.Generation = start, end, generation
					return expires, nil
				})
				return err
			})
		}
	}
	for key, use := range u.tools {
		group.Go(func() error {
			_, err := store.Update(ctx, table, key, func(stored *ToolUse, _ bool) (time.Time, error) {
				*stored = stored.newest(use, u.now)
				return expires, nil
			})
			return err
		})
	}
	return group.Wait()
}
