// Package batch lets writers that would wait for one another share a write.
package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Queue gathers the jobs that arrive for a key while others are being written. The zero value is ready.
type Queue[K comparable, Job any] struct {
	mu    sync.Mutex
	lines map[K]*line[Job]
	// crowded counts down the turns since one was last shared or waited for.
	crowded atomic.Int32
}

const crowdedTurns = 16

type line[Job any] struct {
	turn    chan struct{} // held while writing, and given in order of arrival
	waiting []*waiter[Job]
	members int
}

type waiter[Job any] struct {
	job     Job
	written chan struct{}
}

// Do returns once job has been written, by this call of write or by another's. A job that has the key to itself is not delayed.
// An error means that ctx ended, or patience did, before the job's turn came.
func (q *Queue[K, Job]) Do(ctx context.Context, key K, job Job, patience time.Duration, write func([]Job)) error {
	w := &waiter[Job]{job, make(chan struct{})}
	l := q.join(key, w)
	defer q.leave(key, l)
	select {
	case l.turn <- struct{}{}:
		q.takeTurn(l, write)
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		q.takeTurn(l, write)
	case <-w.written:
	case <-ctx.Done():
		if q.withdraw(l, w) {
			return ctx.Err()
		}
		<-w.written
	}
	return nil
}

func (q *Queue[K, Job]) takeTurn(l *line[Job], write func([]Job)) {
	if q.crowded.Load() > 0 {
		runtime.Gosched() // Others are likely to bring jobs too. On an idle processor this only costs time.
	}
	q.mu.Lock()
	taken := l.waiting
	l.waiting = nil
	if q.crowded.Store(max(0, q.crowded.Load()-1)); l.members > 1 {
		q.crowded.Store(crowdedTurns)
	}
	q.mu.Unlock()
	defer func() {
		for _, w := range taken {
			close(w.written)
		}
		<-l.turn
	}()
	jobs := make([]Job, len(taken))
	for i, w := range taken {
		jobs[i] = w.job
	}
	if len(jobs) > 0 {
		write(jobs)
	}
}

func (q *Queue[K, Job]) join(key K, w *waiter[Job]) *line[Job] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines == nil {
		q.lines = map[K]*line[Job]{}
	}
	l := q.lines[key]
	if l == nil {
		l = &line[Job]{turn: make(chan struct{}, 1)}
		q.lines[key] = l
	}
	l.waiting, l.members = append(l.waiting, w), l.members+1
	return l
}

// withdraw reports false if the job is being written already.
func (q *Queue[K, Job]) withdraw(l *line[Job], w *waiter[Job]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(l.waiting, w)
	if at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	}
	return at >= 0
}

func (q *Queue[K, Job]) leave(key K, l *line[Job]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l.members--; l.members == 0 {
		delete(q.lines, key)
	}
}
