package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// tickPeriod is how often EventBridge calls Tick.
const tickPeriod = time.Minute

// A cursor marks the time up to which rounds of checks have been queued.
type cursor struct {
	Until time.Time `json:"until"`
}

// Tick queues the rounds of checks that fall in the coming minute, and the scheduled
// discoveries that are due. A tick that is early, late or repeated neither skips a round nor doubles one.
func (f *Fleet) Tick(ctx context.Context) error {
	err := f.queueMinute(ctx)
	f.settle(ctx, scheduleWork, err, nil)
	return err
}

func (f *Fleet) queueMinute(ctx context.Context) error {
	view, err := f.view(ctx)
	if err != nil {
		return err
	}
	key := store.Key{Partition: "lifecycle#schedule", Sort: "cursor"}
	queued, _, err := store.Load[cursor](ctx, f.State, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("read the schedule: %w", err)
	}
	now := f.Now().UTC()
	if written := queued.Until.Add(-tickPeriod); store.InFuture(written, now) {
		f.noteFuture(ctx, written)
		queued = cursor{}
	}
	interval := max(view.Settings.HealthInterval.Std(), time.Second) // SQS delays by whole seconds.
	due := rounds(queued.Until, now, interval)
	checks, err := f.checkJobs(ctx, view, due...)
	if err != nil {
		return err
	}
	discoveries, err := f.discoveryJobs(ctx, view, now)
	if err != nil {
		return err
	}
	// The cursor moves last: if this fails, the next tick queues the same rounds again.
	if err := f.Enqueue(ctx, append(checks, discoveries...)...); err != nil || len(due) == 0 {
		return err
	}
	_, err = store.Save(ctx, f.State, key, cursor{now.Add(tickPeriod)}, time.Time{}, store.Always)
	return err
}

// rounds returns the multiples of interval that lie after queued and within a tick of now.
// Of those that have been missed it returns only the latest.
func rounds(queued, now time.Time, interval time.Duration) (due []time.Time) {
	for round := now.Truncate(interval); !round.After(now.Add(tickPeriod)); round = round.Add(interval) {
		if round.After(queued) {
			due = append(due, round)
		}
	}
	return due
}

// checkJobs returns the batches of each round: the enabled servers, and any that still has to be stopped.
func (f *Fleet) checkJobs(ctx context.Context, view *config.View, rounds ...time.Time) (jobs []Job, err error) {
	records, err := f.records(ctx, "", "")
	if err != nil {
		return nil, err
	}
	var ids []string
	for i := range view.Servers {
		if server := &view.Servers[i]; server.Enabled {
			ids = append(ids, server.ID)
		}
	}
	for id, r := range records {
		if r.needsStop() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids) // A batch is then one range of keys.
	ids = slices.Compact(ids)
	for _, round := range rounds {
		for batch := range slices.Chunk(ids, batchSize) {
			jobs = append(jobs, Job{Kind: JobCheck, Servers: batch, Due: round, Scheduled: true})
		}
	}
	return jobs, nil
}

func (f *Fleet) discoveryJobs(ctx context.Context, view *config.View, now time.Time) (jobs []Job, err error) {
	heads, err := f.Catalogs.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	for i := range view.Servers {
		if server := &view.Servers[i]; server.Enabled && discoveryDue(view, heads[server.ID], now) {
			jobs = append(jobs, Job{Kind: JobDiscover, Servers: []string{server.ID}, Scheduled: true})
		}
	}
	return jobs, nil
}
