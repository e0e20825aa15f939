package admin

import (
	"context"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

const (
	// maxRollupBytes leaves room for a function's 6 MB reply to escape its body.
	maxRollupBytes = 4 << 20
	// maxTrends keeps the page of a large fleet small.
	maxTrends = 24
)

// A RollupQuery selects a period: by default, the last day.
type RollupQuery struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Detail asks for each bucket's counts by server and by tenant. In a large fleet they are bulky, and come in pages.
	Detail bool `json:"detail,omitzero"`
	// Trends asks for the counts by server in at most 24 longer buckets.
	Trends bool `json:"trends,omitzero"`
	// Server or Tenant makes each bucket's total that one's alone.
	Server string `json:"server,omitzero"`
	Tenant string `json:"tenant,omitzero"`
	Cursor string `json:"cursor,omitzero"` // the last page's Next, which stands for the period
}

// Rollups counts calls, errors and latency over time, for charts. A server's
// counts mix its tenants' calls, so a limited role gets only its tenant's total.
func (a *Admin) Rollups(ctx context.Context, operator identity.Operator, q RollupQuery) (audit.Rollups, error) {
	return perform(ctx, a, operator, reading("audit:rollups", q.Tenant), func(r *request) (none audit.Rollups, err error) {
		switch q.Tenant, err = r.tenantFilter(q.Tenant); {
		case err != nil:
			return none, err
		case q.Server != "" && r.limited():
			return none, Errorf(ErrForbidden, "a server's counts include other tenants' calls, and your role is limited to tenant %s", q.Tenant)
		case q.Server != "" && q.Tenant != "":
			return none, Errorf(ErrInvalid, "calls are counted by server or by tenant, not by both")
		case q.Detail && q.Trends:
			return none, Errorf(ErrInvalid, "ask for detail or for trends, not for both")
		case q.Server != "" || q.Tenant != "":
			q.Detail, q.Trends = false, false
		}
		chart := a.Sealer.Chart(q.Since, q.Until)
		if q.Cursor != "" {
			if chart, err = audit.ParseChart(q.Cursor); err != nil {
				return none, foreignCursor()
			}
		}
		chart.Servers, chart.Tenants = q.Detail || q.Trends || q.Server != "", q.Detail || q.Tenant != ""
		return a.readRollups(ctx, r, q, chart)
	})
}

func (a *Admin) readRollups(ctx context.Context, r *request, q RollupQuery, chart audit.Chart) (audit.Rollups, error) {
	rollups, size := audit.Rollups{StepSeconds: int(chart.Step.Seconds())}, 0
	perTrend := (chart.Len() + maxTrends - 1) / maxTrends
	partial, err := a.Sealer.Buckets(ctx, chart, func(b audit.Bucket) bool {
		shown := r.shownBucket(q, b)
		if size += len(wire.MustMarshal(shown)); size > maxRollupBytes {
			rollups.Next = chart.Cursor(b.Start)
			return false
		}
		if q.Trends {
			if len(rollups.Buckets)%perTrend == 0 {
				rollups.Trends = append(rollups.Trends, audit.Bucket{Start: b.Start})
			}
			rollups.Trends[len(rollups.Trends)-1].Add(&audit.Bucket{Total: b.Total, Servers: b.Servers})
		}
		rollups.Buckets = append(rollups.Buckets, shown)
		return true
	})
	rollups.Partial = partial || rollups.Next != "" // A caller that knows of no cursor must not take a page for the whole.
	return rollups, err
}

func (r *request) shownBucket(q RollupQuery, b audit.Bucket) audit.Bucket {
	switch {
	case r.limited() && b.Start.Before(r.View.TenantAdded(q.Tenant)): // It may count an earlier tenant of that name.
		return audit.Bucket{Start: b.Start}
	case q.Tenant != "":
		return audit.Bucket{Start: b.Start, Total: b.Tenants[q.Tenant]}
	case q.Server != "":
		return audit.Bucket{Start: b.Start, Total: b.Servers[q.Server]}
	case q.Detail:
		return b
	}
	return audit.Bucket{Start: b.Start, Total: b.Total}
}
