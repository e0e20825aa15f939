package audit

import (
	"slices"
	"time"

	"mcpgate/internal/store"
)

// LatencyBounds are the upper bounds, in milliseconds, of the bins of Stats.Latency. A last bin holds the rest.
var LatencyBounds = [...]float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 30000, 60000}

// Stats counts calls. Errors and Refusals are among Calls, and Latency holds all but the refusals.
type Stats struct {
	Calls    int                         `json:"calls"`
	Errors   int                         `json:"errors,omitzero"`
	Refusals int                         `json:"refusals,omitzero"`
	Faults   int                         `json:"faults,omitzero"` // the refusals that were the gateway's own fault
	Latency  [len(LatencyBounds) + 1]int `json:"latency,omitzero"`
}

// Plus returns the sum of two counts.
func (s Stats) Plus(other Stats) Stats {
	s.Calls += other.Calls
	s.Errors += other.Errors
	s.Refusals += other.Refusals
	s.Faults += other.Faults
	for bin, count := range other.Latency {
		s.Latency[bin] += count
	}
	return s
}

// Percentile estimates the latency that p percent of calls stayed within. It is zero if there were none.
func (s Stats) Percentile(p float64) time.Duration {
	rank, lower := p/100*float64(s.Calls-s.Refusals), 0.0
	for bin, upper := range LatencyBounds {
		count := float64(s.Latency[bin])
		if rank <= count {
			lower += (upper - lower) * rank / max(count, 1)
			break
		}
		rank, lower = rank-count, upper
	}
	return time.Duration(lower * float64(time.Millisecond))
}

// StatsOf counts one call.
func StatsOf(r *Record) Stats {
	s := Stats{Calls: 1}
	switch r.Class() {
	case Served:
	case Failed:
		s.Errors = 1
	case Refused:
		return Stats{Calls: 1, Refusals: 1}
	case Faulted:
		return Stats{Calls: 1, Refusals: 1, Faults: 1}
	}
	bin, _ := slices.BinarySearch(LatencyBounds[:], r.DurationMS)
	s.Latency[bin] = 1
	return s
}

// Others stands for the servers or tenants of a bucket beyond the first maxNames.
const Others = "(others)"

// maxNames keeps a bucket within one item.
const maxNames = 600

// A Bucket counts the calls that ended in one stretch of time.
type Bucket struct {
	Start   time.Time        `json:"start"`
	Total   Stats            `json:"total"`
	Servers map[string]Stats `json:"servers,omitempty"`
	Tenants map[string]Stats `json:"tenants,omitempty"`
}

// Add adds another bucket's counts.
func (b *Bucket) Add(other *Bucket) {
	b.Total = b.Total.Plus(other.Total)
	for name, s := range other.Servers {
		addStats(&b.Servers, name, s)
	}
	for name, s := range other.Tenants {
		addStats(&b.Tenants, name, s)
	}
}

func addStats(byName *map[string]Stats, name string, s Stats) {
	if name == "" {
		return
	}
	if *byName == nil {
		*byName = map[string]Stats{}
	}
	if _, known := (*byName)[name]; !known && len(*byName) >= maxNames {
		name = Others
	}
	(*byName)[name] = (*byName)[name].Plus(s)
}

// ToolUse is a tool's last call and last error. Either can be zero.
type ToolUse struct {
	LastCall  Use `json:"last_call,omitzero"`
	LastError Use `json:"last_error,omitzero"`
}

// A Use is one call in brief.
type Use struct {
	Call    string    `json:"call"`
	Time    time.Time `json:"time"`
	Tenant  string    `json:"tenant"`
	Outcome string    `json:"outcome"`
	Error   string    `json:"error,omitzero"`
}

func (u ToolUse) newest(other ToolUse, now time.Time) ToolUse {
	return ToolUse{LastCall: u.LastCall.newest(other.LastCall, now), LastError: u.LastError.newest(other.LastError, now)}
}

// newest does not let a call that is dated in the future hide those that follow it.
func (u Use) newest(other Use, now time.Time) Use {
	if other.Call != "" && (!other.Time.Before(u.Time) || store.InFuture(u.Time, now)) {
		return other
	}
	return u
}
