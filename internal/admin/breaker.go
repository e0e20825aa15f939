package admin

import (
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/breaker"
)

// tenantBreakers leaves a role that is limited to a tenant only that tenant's.
func (r *request) tenantBreakers(all []breaker.TenantBreaker) []breaker.TenantBreaker {
	return slices.DeleteFunc(all, func(b breaker.TenantBreaker) bool { return !r.operator.Covers(b.Tenant) })
}

// heldBack says which breaker refuses a tenant's calls to a tool now, or "" if none does.
func heldBack(breakers breaker.Breakers, tenant string, tool judge.Target, now time.Time) string {
	if breakers.Server.Blocks(now) {
		return breakerOpen(tool.Server.ID)
	}
	for _, b := range breakers.Tenants {
		if b.Tenant == tenant && b.Tool == tool.Name && b.Blocks(now) {
			return fmt.Sprintf("the breaker of tenant %s for this tool is %s; wait for its next probe, or run `mcpgate servers reset %s`", tenant, b.Phase, tool.Server.ID)
		}
	}
	return ""
}
