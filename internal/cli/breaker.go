package cli

import (
	"fmt"

	"mcpgate/internal/admin"
)

// tenantBreakerConcerns has a line for each of a server's breakers that holds back one tenant.
func tenantBreakerConcerns(s admin.Server) (lines []string) {
	for _, b := range s.TenantBreakers {
		lines = append(lines, fmt.Sprintf("the breaker of tenant %s for %s is %v%s; close it with `mcpgate servers reset %s`",
			b.Tenant, b.What(), breakerCell(b.State).Value, when(b.Cause != "", " ("+b.Cause+")"), s.ID))
	}
	return lines
}
