package cli

import (
	"slices"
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

func TestManyBreakersOfATenantAreCounted(t *testing.T) {
	var server admin.Server
	for _, tenant := range append(slices.Repeat([]string{"acme"}, 16), "bolt") {
		server.TenantBreakers = append(server.TenantBreakers, breaker.TenantBreaker{Subject: breaker.Subject{Tenant: tenant, Kind: "tool"}})
	}
	lines := concerns(server)
	assert.Equal(t, len(lines), 5, "lines")
	assert.Contains(t, lines[3]+lines[4], "13 more of tenant acme", "tenant bolt for other tools")
}
