// Package batch lets writers that would wait for one another share a write.
package batch

import "sync"

// A Queue gathers the jobs that arrive for a key while a batch for it is being written. The zero value is ready.
type Queue[K comparable, Job any] struct {
	mu sync.Mutex
	// next has an entry for each key that is being written, which is nil until someone waits.
	next map[K]*batch[Job]
}

type batch[Job any] struct {
	jobs []Job
	// The batch's first member waits for its turn, and the others until it has written their jobs.
	turn, done chan struct{}
}

// Do returns once job has been written, by this call of write or by another's. A job that has the key to itself is not delayed.
func (q *Queue[K, Job]) Do(key K, job Job, write func([]Job)) {
	b, first := q.join(key, job)
	if !first {
		<-b.done
		return
	}
	defer q.finish(key)
	if b == nil {
		write([]Job{job})
		return
	}
	defer close(b.done)
	<-b.turn
	write(b.jobs)
}

// join returns no batch if the key is free.
func (q *Queue[K, Job]) join(key K, job Job) (_ *batch[Job], first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, busy := q.next[key]
	if q.next == nil {
		q.next = map[K]*batch[Job]{}
	}
	if first = b == nil; busy && first {
		b = &batch[Job]{turn: make(chan struct{}), done: make(chan struct{})}
	}
	if q.next[key] = b; b != nil {
		b.jobs = append(b.jobs, job)
	}
	return b, first
}

func (q *Queue[K, Job]) finish(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b := q.next[key]; b != nil {
		q.next[key] = nil
		close(b.turn)
	} else {
		delete(q.next, key)
	}
}
