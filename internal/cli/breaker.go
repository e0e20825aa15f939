package cli

import (
	"fmt"

	"mcpgate/internal/admin"
)

// tenantBreakerConcerns has a line for each of a server's breakers that holds back one tenant, up to a few for each.
func tenantBreakerConcerns(s admin.Server) (lines []string) {
	const named = 3
	all, met := map[string]int{}, map[string]int{}
	for _, b := range s.TenantBreakers {
		all[b.Tenant]++
	}
	for _, b := range s.TenantBreakers {
		if met[b.Tenant]++; met[b.Tenant] == named+1 {
			lines = append(lines, fmt.Sprintf("and %d more of tenant %s, which --json lists", all[b.Tenant]-named, b.Tenant))
		}
		if met[b.Tenant] > named {
			continue
		}
		lines = append(lines, fmt.Sprintf("the breaker of tenant %s for %s is %v%s; close it with `mcpgate servers reset %s`",
			b.Tenant, b.What(), breakerCell(b.State).Value, when(b.Cause != "", " ("+b.Cause+")"), s.ID))
	}
	return lines
}
