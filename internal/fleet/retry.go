package fleet

import (
	"context"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/upstream/breaker"
)

const (
	// maxRetries is how often a discovery is tried again. The waits double from firstRetryWait.
	maxRetries     = 3
	firstRetryWait = 2 * time.Second
	// maxRetryAfter bounds the wait that a server can ask for.
	maxRetryAfter = time.Hour
	// retryLapse is how long after it was due a retry still belongs to the same fault.
	retryLapse = 5 * time.Minute
)

// A retry is a discovery that met a passing fault. It is part of the server's record, so that whatever asks for a
// discovery, on any instance, shares one count and one wait.
type retry struct {
	Failures    int       `json:"failures"`
	Due         time.Time `json:"due"`
	Fingerprint string    `json:"fingerprint"` // of the entry that failed
	// Quiet is until when scheduled checks leave out a server that has asked for fewer requests.
	Quiet time.Time `json:"quiet,omitzero"`
}

// of returns r if it is about the server's present entry, and otherwise the zero retry.
func (r retry) of(server *config.Server) retry {
	if r.Failures == 0 || r.Fingerprint != server.Fingerprint() {
		return retry{}
	}
	return r
}

// pending reports whether the discovery has retries left.
func (r retry) pending() bool { return r.Failures > 0 && r.Failures <= maxRetries }

func retryWait(failures int) time.Duration {
	return breaker.Backoff(firstRetryWait, maxRetryAfter, failures)
}

// after returns r after a passing fault in an attempt that began at began. One that came before its time, as an
// operator's may, uses up no retry.
func (r retry) after(server *config.Server, problem *Problem, began, now time.Time) retry {
	if r = r.of(server); began.Sub(r.Due) > retryLapse {
		r = retry{Fingerprint: server.Fingerprint()}
	}
	wait := min(problem.retryAfter, maxRetryAfter)
	if problem.throttled {
		r.Quiet = now.Add(min(wait, heartbeatInterval))
	}
	if !began.Before(r.Due) {
		if r.Failures++; r.pending() {
			wait = max(wait, retryWait(r.Failures))
		}
	}
	r.Due = later(r.Due, now.Add(wait))
	return r
}

// postpone records a passing fault and queues the next attempt. It reports false if the discovery has now failed.
func (f *Fleet) postpone(ctx context.Context, a *attempt, problem *Problem) (bool, error) {
	server, head := a.server, a.discovery.Head
	failedAlready := head.Failure != "" && head.Fingerprint == server.Fingerprint()
	var before retry
	r, err := f.update(ctx, server.ID, func(r *lifecycleRecord, now time.Time) bool {
		if r.Endpoint != server.Endpoint() {
			return false
		}
		if before, r.LastError = r.Retry, *problem; server.Enabled {
			r.Retry = r.Retry.after(server, problem, a.began, now)
		}
		if failedAlready { // Checks pace its discoveries from here on.
			r.Retry.Failures = maxRetries + 1
		}
		return true
	})
	switch {
	case err != nil:
		return false, err
	case !server.Enabled || r.Endpoint != server.Endpoint():
		return true, nil
	case !r.Retry.pending():
		return false, nil
	}
	problem.Retry = r.Retry.Due
	f.logger().InfoContext(ctx, "discovery postponed", "server", server.ID, "until", r.Retry.Due, "error", problem.Message)
	// A check asks for a retry that is overdue, which covers both a longer wait than a queue holds and a job that is lost.
	if r.Retry != before && r.Retry.Due.Sub(f.Now()) <= sqsMaxDelay {
		if err := f.Enqueue(ctx, Job{Kind: JobDiscover, Servers: []string{server.ID}, Due: r.Retry.Due}); err != nil {
			f.logger().WarnContext(ctx, "retry not queued", "server", server.ID, "error", err)
		}
	}
	return true, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
