package cli

import (
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/fleet"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

func TestATenantsBreakerNeedsAttention(t *testing.T) {
	server := admin.Server{Status: fleet.Status{ID: "notes", TenantBreakers: []breaker.TenantBreaker{{
		Subject: breaker.Subject{Tenant: "acme", Kind: "tool", Tool: "get"},
		State:   breaker.State{Phase: breaker.Open, Cause: "the server did not answer in time"},
	}}}}
	assert.Strings(t, concerns(server),
		"the breaker of tenant acme for tool get is open, probe due (the server did not answer in time); close it with `mcpgate servers reset notes`")
}
