package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream/catalog"
)

// A JobKind says what a Job does, and so which queue carries it.
type JobKind string

// The kinds of job.
const (
	JobCheck    JobKind = "check"
	JobDiscover JobKind = "discover"
)

// A Job is a unit of queued work. Running one twice does no harm.
type Job struct {
	Kind    JobKind  `json:"kind"`
	Servers []string `json:"servers"`
	// Due is when the job should run. For a check it identifies the round. A discovery is skipped if another
	// has begun since. A job without it always runs, at once.
	Due time.Time `json:"due,omitzero"`
	// Scheduled marks a discovery that is wanted only while the last one is old.
	Scheduled bool `json:"scheduled,omitzero"`
}

// Enqueue hands jobs over, each to be run when it is due.
type Enqueue func(ctx context.Context, jobs ...Job) error

// Run does a job. A server's failure is recorded, and is not an error: an error means that the job is worth retrying.
func (f *Fleet) Run(ctx context.Context, job Job) error {
	switch job.Kind {
	case JobCheck:
		return f.checkRound(ctx, job.Servers, job.Due)
	case JobDiscover:
		errs := make([]error, len(job.Servers))
		for i, id := range job.Servers {
			if err := f.runDiscovery(ctx, job, id); !isFinal(err) {
				errs[i] = fmt.Errorf("discover %s: %w", id, err)
			}
		}
		return errors.Join(errs...)
	}
	return fmt.Errorf("a job's kind must be %q or %q, not %q", JobCheck, JobDiscover, job.Kind)
}

func (f *Fleet) runDiscovery(ctx context.Context, job Job, id string) error {
	view, server, err := f.server(ctx, id)
	if err != nil {
		return err
	}
	head, err := f.Catalogs.Head(ctx, id)
	if err != nil {
		return err
	}
	superseded := !job.Due.IsZero() && head.Began.After(job.Due) && head.Fingerprint == server.Fingerprint()
	if superseded || job.Scheduled && !discoveryDue(view, head, f.Now()) {
		return nil
	}
	_, err = f.Discover(ctx, id)
	return err
}

// isFinal reports whether a discovery ended in a way that a retry of its job would not improve.
func isFinal(err error) bool {
	_, failed := errors.AsType[*Problem](err)
	_, refused := errors.AsType[*refusal.Error](err)
	return err == nil || failed || refused || errors.Is(err, ErrUnknownServer) || errors.Is(err, ErrDisabled)
}

// discoveryDue leaves first discoveries, and the retries of failed ones, to the health checks.
func discoveryDue(view *config.View, head catalog.Head, now time.Time) bool {
	return head.Stored() && head.Failure == "" && now.Sub(head.Began) >= view.Settings.DiscoveryInterval.Std()
}
