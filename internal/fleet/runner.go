package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// pollPeriod is how soon a Runner notices that an interval has been changed.
	pollPeriod = 5 * time.Second
	// parallelDiscoveries is wide enough that servers which hang leave room for the rest.
	parallelDiscoveries = 64
)

// A Runner stands in for EventBridge and SQS in one process: it runs the same jobs on timers.
type Runner struct {
	// Sleep reports whether d passed, by the fleet's clock, before ctx ended. NewRunner sets it for the real one.
	Sleep func(ctx context.Context, d time.Duration) bool

	fleet     *Fleet
	wake      chan struct{}
	semaphore chan struct{} // for discoveries

	mu      sync.Mutex
	queue   []Job
	waiting map[string]bool // by key, the jobs that are queued and have not begun
	locks   map[string]*sync.Mutex
}

// NewRunner returns a Runner, and makes it the fleet's Enqueue.
func NewRunner(f *Fleet) *Runner {
	r := &Runner{
		Sleep: sleep, fleet: f, wake: make(chan struct{}, 1), semaphore: make(chan struct{}, parallelDiscoveries),
		waiting: map[string]bool{}, locks: map[string]*sync.Mutex{},
	}
	f.Enqueue = r.Enqueue
	return r
}

// Enqueue takes jobs for Run, and does not wait for them.
func (r *Runner) Enqueue(_ context.Context, jobs ...Job) error {
	r.mu.Lock()
	r.queue = append(r.queue, jobs...)
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return nil
}

// Run checks every server at once and then on schedule, and runs what is enqueued.
// When ctx ends it cancels the jobs in progress, and returns once they have stopped.
func (r *Runner) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.schedule(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		r.mu.Lock()
		jobs := r.queue
		r.queue = nil
		r.mu.Unlock()
		for _, job := range jobs {
			running.Go(func() { r.runQueued(ctx, job) })
		}
	}
}

func (r *Runner) schedule(ctx context.Context) {
	var last time.Time
	for {
		wait, err := r.tick(ctx, &last)
		r.fleet.settle(ctx, scheduleWork, err, nil)
		r.logFailure(ctx, "schedule", err)
		if !r.Sleep(ctx, wait) {
			return
		}
	}
}

// tick queues what is due, and returns when to look again. It waits for no job, so a slow server holds up no other.
func (r *Runner) tick(ctx context.Context, last *time.Time) (time.Duration, error) {
	f := r.fleet
	view, err := f.view(ctx)
	if err != nil {
		return pollPeriod, err
	}
	now, interval := f.Now().UTC(), view.Settings.HealthInterval.Std()
	jobs, err := f.discoveryJobs(ctx, view, now)
	if err != nil {
		return pollPeriod, err
	}
	if now.Before(*last) || now.Sub(*last) >= interval { // The first is a clock that was set back.
		checks, err := f.checkJobs(ctx, view, now)
		if err != nil {
			return pollPeriod, err
		}
		jobs, *last = append(jobs, checks...), now
	}
	return min(last.Add(interval).Sub(f.Now()), view.Settings.DiscoveryInterval.Std(), pollPeriod), r.Enqueue(ctx, jobs...)
}

// runQueued runs a check or a notice as soon as it is due. It runs equal discoveries one at a time, and drops one if an equal one is still waiting to begin.
func (r *Runner) runQueued(ctx context.Context, job Job) {
	if wait := job.Due.Sub(r.fleet.Now()); wait > 0 && !r.Sleep(ctx, wait) {
		return
	}
	if job.Kind.Queue() == JobCheck {
		r.logFailure(ctx, string(job.Kind), r.fleet.Run(ctx, job))
		return
	}
	key := fmt.Sprint(job.Kind, job.Servers, job.Scheduled, job.Due.IsZero())
	lock, first := r.markWaiting(key)
	if !first {
		return
	}
	lock.Lock()
	defer lock.Unlock()
	r.semaphore <- struct{}{}
	defer func() { <-r.semaphore }()
	r.mu.Lock()
	delete(r.waiting, key)
	r.mu.Unlock()
	if !job.Due.IsZero() {
		job.Due = later(job.Due, r.fleet.Now()) // It also covers the equal jobs that were dropped.
	}
	if ctx.Err() == nil {
		r.logFailure(ctx, string(job.Kind), r.fleet.Run(ctx, job))
	}
}

func (r *Runner) markWaiting(key string) (lock *sync.Mutex, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.locks[key] == nil {
		r.locks[key] = new(sync.Mutex)
	}
	first = !r.waiting[key]
	r.waiting[key] = true
	return r.locks[key], first
}

func (r *Runner) logFailure(ctx context.Context, work string, err error) {
	if err != nil && ctx.Err() == nil {
		r.fleet.logger().ErrorContext(ctx, "fleet job failed", "job", work, "error", err)
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
