package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
)

// RecentReads are the records of a marked caller's latest untrusted reads. A mark has only one
// read of each source, which need not be the one that held a planted instruction.
type RecentReads struct {
	Records []audit.Record `json:"records"` // the latest first
	// Partial means that there may be more: they did not fit, or were not all searched for.
	Partial bool `json:"partial,omitzero"`
}

const (
	maxRecentReads = 10
	// readsPatience is how long a busy log is searched, and readsTimeout how long a slow one is waited for.
	readsPatience = 2 * time.Second
	readsTimeout  = 5 * time.Second
)

// recentReads leaves out those that began after until. A log that cannot be read must not hold a decision up, so it does not fail.
func (a *Admin) recentReads(ctx context.Context, r *request, until time.Time, marks ...mark.Mark) RecentReads {
	ctx, cancel := context.WithTimeout(ctx, readsTimeout)
	defer cancel()
	var calls []string
	for _, m := range marks {
		for _, read := range m.Reads {
			calls = withNames(calls, read.Call)
		}
	}
	calls = withoutNames(calls, "")
	listed, unlisted := make([][]audit.Record, min(len(calls), maxRecentReads)), make([]audit.Page, len(marks))
	err := errors.Join(
		parallel(calls[:len(listed)], func(i int, id string) error {
			call, err := a.findCall(ctx, r, id)
			if err == nil && slices.ContainsFunc(marks, func(m mark.Mark) bool { return m.SameCaller(new(call.Known())) }) {
				listed[i] = []audit.Record{call.Known()}
			} else if errors.Is(err, ErrNotFound) { // It is under way, or its record has expired.
				return nil
			}
			return err
		}),
		parallel(marks, func(i int, m mark.Mark) (err error) {
			unlisted[i], err = a.unlistedReads(ctx, r, m, until)
			return err
		}),
	)
	if err != nil {
		a.logger().WarnContext(ctx, "untrusted reads not found", "error", err.Error())
	}
	records, partial := slices.Concat(listed...), err != nil || len(calls) > len(listed)
	for _, page := range unlisted {
		records, partial = append(records, page.Records...), partial || page.More
	}
	slices.SortFunc(records, func(a, b audit.Record) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Call, a.Call)) })
	records = slices.CompactFunc(records, func(a, b audit.Record) bool { return a.Call == b.Call })
	partial = partial || len(records) > maxRecentReads
	for i := len(records) - 1; i > 0 && len(records) > maxRecentReads; i-- {
		if !slices.Contains(calls, records[i].Call) { // One busy source must not crowd out the others.
			records = slices.Delete(records, i, i+1)
		}
	}
	return RecentReads{records[:min(len(records), maxRecentReads)], partial}
}

// markScopeOf takes an open request, whose tenant and agent are the present ones. It misses the mark of a run whose name is masked.
func markScopeOf(view *config.View, call *approval.Request) mark.Scope {
	return mark.ScopeOf(view, identity.Caller{
		Tenant: call.Tenant, TenantSince: view.Since(config.KindTenant, call.Tenant),
		Agent: call.Agent, AgentSince: view.Since(config.KindAgent, call.Agent), Issuer: call.Issuer, Subject: call.Subject,
	}, call.Run)
}

// readsSince returns the latest read of each untrusted source that came after an open request.
func (a *Admin) readsSince(ctx context.Context, r *request, call *approval.Request) (reads []mark.Read, _ error) {
	if !call.Open() || !r.View.Tenant(call.Tenant).KeepsMarks() {
		return nil, nil
	}
	marks, err := a.Marks.Find(ctx, markScopeOf(r.View, call))
	for _, record := range a.recentReads(ctx, r, a.Now(), marks...).Records { // A mark skips most reads of a source that it has.
		if strings.HasPrefix(record.Action, "mcp:call:") && record.Began().After(call.Created) {
			reads = append(reads, mark.Read{Server: record.Server, Kind: "tool", Name: record.Tool, Call: record.Call, Time: record.Time})
		}
	}
	for _, m := range marks {
		reads = append(reads, slices.DeleteFunc(m.Reads, func(read mark.Read) bool { return !read.Time.After(call.Created) })...)
	}
	slices.SortStableFunc(reads, func(a, b mark.Read) int { return strings.Compare(a.Source(), b.Source()) })
	return slices.CompactFunc(reads, func(a, b mark.Read) bool { return a.Source() == b.Source() }), err
}

// unlistedReads searches the log for the reads that a mark may lack.
func (a *Admin) unlistedReads(ctx context.Context, r *request, m mark.Mark, until time.Time) (audit.Page, error) {
	if !identity.Current(r.View, m.Holder) { // Those of a later agent of its name would pass for its own.
		return audit.Page{More: true}, nil
	}
	from, to := m.Unlisted(r.View.Tenant(m.Tenant).MarkTTL.Std())
	if until.Before(to) {
		to = until
	}
	inRun := run.Named(m.Run)
	page, err := a.Audit.List(ctx, audit.Filter{
		// A read is recorded just after it is delivered, so its record can follow the caller's next call.
		Since: from, Until: to.Add(store.Timeout), Untrusted: true, Limit: maxRecentReads + 1, Patience: readsPatience, Conceal: r.conceal,
		Readable: func(record *audit.Record) bool {
			began := record.Time.Add(-time.Duration(record.DurationMS * float64(time.Millisecond)))
			return record.Untrusted && !began.After(until) && r.reads(record) && m.SameCaller(record) && (m.Run == "" || inRun(record))
		},
	})
	page.More = page.More || from.After(m.Since)
	return page, err
}
