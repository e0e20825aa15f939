package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
)

// A side is where in a call a filter looks, as the record and a service name it.
type side string

const (
	inResult    side = "result" // and all else that a server says
	inArguments side = "arguments"
)

// filters are those of one request's call, and what they have found. They are nil if it has none.
type filters struct {
	results, arguments filter.Set
	about              filter.Subject
	// end is when a service must have answered, for the call still to be recorded. It is zero if there is no such time.
	end time.Time
	// report tells operators of a filter that has failed.
	report func(ctx context.Context, call string, failure *filter.Error)

	mu       sync.Mutex // A server's notifications and questions come beside its reply.
	findings []audit.Finding
	waited   time.Duration // for the services of results
	failed   bool          // one of those has failed
	masked   bool          // the record's arguments are not those that were judged
}

// filtersOf returns the filters on a call of a server's.
func (c *call) filtersOf(ctx context.Context, t target) *filters {
	if t.Server == nil || t.inGateway() {
		return nil
	}
	var tool, public string
	if t.Kind == judge.Tool {
		tool, public = t.Name, t.Public
	}
	results, arguments := t.Server.FiltersOf(tool)
	if results == nil && arguments == nil {
		return nil
	}
	f := &filters{
		results: c.Snapshot.Filters.Set(results), arguments: c.Snapshot.Filters.Set(arguments),
		about:  filter.Subject{Call: c.id, Tenant: c.Caller.Tenant, Agent: c.Caller.Agent, Server: t.Server.ID, Tool: public},
		report: c.gateway.reportFilter,
	}
	if end, ok := ctx.Deadline(); ok {
		f.end = end.Add(-c.gateway.Reserve)
	}
	return f
}

func (f *filters) onResults() bool   { return f != nil && !f.results.Empty() }
func (f *filters) onArguments() bool { return f != nil && !f.arguments.Empty() }

// apply filters a message, and returns what it has found without noting it. An error is a *filter.Error.
func (f *filters) apply(ctx context.Context, set filter.Set, in side, message jsontext.Value, shape *filter.Shape) (jsontext.Value, []filter.Finding, error) {
	asks := set.Wait() > 0
	if asks && !f.end.IsZero() { // A reply is settled under a context that has lost the request's deadline.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, f.end)
		defer cancel()
	}
	about, began := f.about, time.Now()
	about.In = string(in)
	filtered, found, err := set.Apply(ctx, message, shape, about)
	failure, _ := errors.AsType[*filter.Error](err)
	failed := failure != nil && !isVerdict(err)
	if asks && in == inResult {
		f.mu.Lock()
		f.waited, f.failed = f.waited+time.Since(began), f.failed || failed
		f.mu.Unlock()
	}
	if failed && !errors.Is(ctx.Err(), context.Canceled) { // A caller who leaves is no fault of the filter's.
		f.report(ctx, about.Call, failure)
	}
	return filtered, found, err
}

// reportFilter logs a filter's failure, which holds nothing of the message, and has status show it.
func (g *Gateway) reportFilter(ctx context.Context, call string, failure *filter.Error) {
	g.Logger.Error("a filter failed", "filter", failure.Filter, "call", call, "error", failure.Err)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.Reserve/4) // The call is yet to be recorded.
	defer cancel()
	g.FilterFailed(ctx, failure.Filter, failure.Err)
}

// object is apply for a message's members, and notes what it finds. It returns them as they are if that is nothing.
func (f *filters) object(ctx context.Context, set filter.Set, in side, members wire.Object, shape *filter.Shape) (wire.Object, error) {
	filtered, found, err := f.apply(ctx, set, in, members.JSON(), shape)
	switch f.note(in, found); {
	case err != nil:
		return nil, err
	case found == nil:
		return members, nil
	}
	return wire.ParseObject(filtered)
}

// note adds to what the record will say.
func (f *filters) note(in side, found []filter.Finding) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, next := range found {
		at := slices.IndexFunc(f.findings, func(e audit.Finding) bool {
			return e.In == string(in) && e.Filter == next.Filter && e.Kind == next.Kind
		})
		if at >= 0 {
			f.findings[at].Count += next.Count
		} else if len(f.findings) < maxFindings {
			f.findings = append(f.findings, audit.Finding{Filter: next.Filter, Kind: next.Kind, Count: next.Count, In: string(in)})
		}
	}
}

const maxFindings = 64

// record puts what has been found so far in a record.
func (f *filters) record(r *audit.Record) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	r.Filtered, r.ArgumentsMasked = slices.Clone(f.findings), r.ArgumentsMasked || f.masked
}

// redactedBy returns the filters that have found something in what is to be sent.
func (f *filters) redactedBy() (ids []string) {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, found := range f.findings {
		if found.In == string(inArguments) && !slices.Contains(ids, found.Filter) {
			ids = append(ids, found.Filter)
		}
	}
	return ids
}

// resume goes on from what an earlier request of the call has found.
func (f *filters) resume(earlier *audit.Record) {
	if f != nil {
		f.findings = slices.Clone(earlier.Filtered)
	}
}

// timeForServer returns how much of the time that a request has left its server may take, up to limit.
// The rest is for the services that filter its reply. Neither side gets less than half for the other's sake.
func (g *Gateway) timeForServer(ctx context.Context, p plan, limit time.Duration) time.Duration {
	if !p.filters.onResults() {
		return g.timeLeft(ctx, limit)
	}
	wait := p.filters.results.Wait()
	left := g.timeLeft(ctx, limit+wait)
	return min(limit, left-min(wait, left/2))
}

// serviceWait returns the longest that services can add to a plain call of a tool.
func (s *Snapshot) serviceWait(server *config.Server, tool string) time.Duration {
	if server == nil {
		return 0
	}
	return s.Filters.Set(slices.Concat(server.FiltersOf(tool))).Wait()
}

// serviceTime returns how long the reply has had to wait for services, and whether one has failed.
func (f *filters) serviceTime() (waited time.Duration, failed bool) {
	if f == nil {
		return 0, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.waited, f.failed
}

// errUnfit is the verdict on a message that a redaction has made invalid.
var errUnfit = errors.New("what is left does not fit the tool's schema")

// isVerdict tells a filter that has stopped a message, and would again, from one that has failed.
func isVerdict(err error) bool {
	return slices.ContainsFunc([]error{filter.ErrBlocked, filter.ErrSameNames, filter.ErrChoice, filter.ErrTooMany, errUnfit}, func(verdict error) bool { return errors.Is(err, verdict) })
}

// explainFilter returns the rule that an error of apply is recorded under, and a sentence for the caller about what it stopped.
func explainFilter(err error, what string) (rule, sentence string) {
	stopped, _ := errors.AsType[*filter.Error](err)
	switch {
	case stopped == nil:
		return audit.RuleFilterFailed, fmt.Sprintf("The gateway could not filter %s.", what)
	case errors.Is(err, filter.ErrBlocked):
		sentence = fmt.Sprintf("The filter %s blocks something in %s.", stopped.Filter, what)
	case isVerdict(err):
		sentence = fmt.Sprintf("The filter %s cannot redact %s: %v.", stopped.Filter, what, stopped.Err)
	default: // The cause may name hosts, and so stays in the record.
		return audit.RuleFilterFailed + stopped.Filter, fmt.Sprintf("The filter %s could not check %s.", stopped.Filter, what)
	}
	return audit.RuleFilter + stopped.Filter, sentence
}

// redactedNote tells a reader what is missing.
func redactedNote(found []filter.Finding) string {
	counts := make([]string, len(found))
	for i, f := range found {
		counts[i] = fmt.Sprintf("%s (%d)", f.Filter, f.Count)
	}
	return "Filters redacted values: " + strings.Join(counts, ", ") + "."
}
