package breaker

import (
	"context"
	"log/slog"
	"time"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

const (
	maxCause = 200
	// maxUnsaved bounds an instance's memory. A success that is forgotten leaves a count a little high.
	maxUnsaved = 4096
)

// A Verdict is what a call showed about its server, and about its tenant's calls in its scope.
// The zero Verdict, that of a call which was never sent, shows nothing.
type Verdict struct {
	Server, Tenant Result
	// Cause is what went wrong, with the server's credential removed. It is kept with a Failure.
	Cause string
}

// A finding is a request's result for one breaker.
type finding struct {
	scope  Scope
	permit Permit
	result Result
}

type breakerKey struct {
	server string
	scope  Scope
}

type success struct {
	permit Permit
	time   time.Time
}

// ReportCall takes the verdict on an admitted call, even if ctx has ended.
// If the store fails it logs the loss: the next result, or the lease's end, makes up for it.
func (b *Store) ReportCall(ctx context.Context, server *config.Server, pass Pass, v Verdict) {
	since, whole, own := pass.server.Since, finding{wholeServer, pass.server, v.Server}, finding{pass.scope, pass.tenant, v.Tenant}
	if last, due := b.copies.Last(server.ID); due && !last.of(since).changedBy(whole, b.now()) && !last.of(since).changedBy(own, b.now()) {
		b.reportLater(ctx, server, since, v.Cause, whole, own)
	} else {
		b.report(ctx, server, since, v.Cause, whole, own)
	}
}

// reportLater is for a copy that lapsed during a slow call, whose caller need not wait to learn that nothing has changed.
func (b *Store) reportLater(ctx context.Context, server *config.Server, since int, cause string, findings ...finding) {
	background.Go(ctx, func(ctx context.Context) { b.report(ctx, server, since, cause, findings...) })
}

func (r record) changedBy(f finding, now time.Time) bool {
	return f.permit.Probe || f.result == Failure || f.result == Success && r.clearedBy(f, now)
}

// clearedBy reports whether a success changes the record.
func (r record) clearedBy(f finding, now time.Time) bool {
	s := r.state(f.scope, now)
	return s.Generation == f.permit.Generation && s.succeed(f.permit) != s
}

// ReportCause is ReportCall for a request that only the server's breaker admitted.
func (b *Store) ReportCause(ctx context.Context, server *config.Server, permit Permit, result Result, cause string) {
	b.report(ctx, server, permit.Since, cause, finding{wholeServer, permit, result})
}

// Report is ReportCause with no cause.
func (b *Store) Report(ctx context.Context, server *config.Server, permit Permit, result Result) {
	b.ReportCause(ctx, server, permit, result, "")
}

// Return gives back the permit of a request that was never sent.
func (b *Store) Return(ctx context.Context, server *config.Server, permit Permit) {
	b.Report(ctx, server, permit, Neutral)
}

// report stores all the findings that change something in one write.
func (b *Store) report(ctx context.Context, server *config.Server, since int, cause string, findings ...finding) {
	var news []finding
	var earlier []success
	for _, f := range findings {
		if f.permit.Probe || f.result == Failure || f.result == Success && (f.permit.Test || b.successClearsCounts(ctx, server.ID, since, f)) {
			news, earlier = append(news, f), append(earlier, b.takeUnsaved(breakerKey{server.ID, f.scope}))
		}
	}
	if len(news) == 0 {
		return
	}
	cause = visible.Clip(visible.Line(redact.MaskText(cause)), maxCause)
	err := b.update(ctx, server.ID, &since, func(r record, now time.Time) record {
		for i, f := range news {
			s := r.state(f.scope, now)
			// A success that this instance did not write, because its copy had yet
			// to show another's failures, still ended that run of failures.
			if earlier[i].time.After(s.LastFailure) {
				s = s.Report(server.Breaker, earlier[i].permit, Success, "", now)
			}
			r = r.with(f.scope, s.Report(server.Breaker, f.permit, f.result, cause, now), now)
		}
		return r
	})
	if err != nil {
		slog.WarnContext(ctx, "breaker result lost", "server", server.ID, "error", err)
	}
}

// successClearsCounts reports whether a success needs a write, and otherwise notes it in unsaved. It
// reads the cache again, because other requests may have failed while this one was in flight.
func (b *Store) successClearsCounts(ctx context.Context, id string, since int, f finding) bool {
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	r, stale, err := b.cached(ctx, id, since)
	now := b.now()
	if err == nil && !stale && r.clearedBy(f, now) {
		return true
	}
	if !f.permit.Check {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.unsaved) >= maxUnsaved {
			clear(b.unsaved)
		}
		b.unsaved[breakerKey{id, f.scope}] = success{f.permit, now}
	}
	return false
}

func (b *Store) takeUnsaved(key breakerKey) success {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.unsaved[key]
	delete(b.unsaved, key)
	return s
}
