package policy_test

import (
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/test/assert"
)

func TestACallerIsLookedForOnlyAtItsTenantsServers(t *testing.T) {
	doc := &config.Document{Tenants: []config.Tenant{
		{ID: "acme", AllowWorkflows: []string{"flow"}, AllowServers: []string{"d", "gone"}, AllowTools: []string{"b__get", "d__get", "e__unknown"}, Groups: []config.Group{{Name: "leads", AllowServers: []string{"a"}}}},
		{ID: "rival", AllowServers: []string{"c", "b"}},
	}}
	for _, id := range []string{"d", "c", "b", "a", "e"} {
		doc.Servers = append(doc.Servers, config.Server{ID: id, Enabled: true, AllowTools: []string{"get"}})
	}
	doc.Workflows = []config.Workflow{{ID: "flow", Steps: []config.Step{{ID: "get", Tool: "c__get"}}}}
	rules := policy.New(config.NewView(doc))
	possible := func(a policy.Access) (ids []string) {
		for _, server := range a.PossibleServers() {
			ids = append(ids, server.ID)
		}
		return ids
	}
	access := rules.For(identity.Caller{Tenant: "acme"}, policy.Restriction{})
	assert.Strings(t, possible(access), "d", "b", "a")
	assert.Strings(t, possible(access.InWorkflow(rules.View().Workflow("flow"))), "d", "c", "b", "a", "e")
	assert.Strings(t, possible(rules.For(identity.Caller{Tenant: "gone"}, policy.Restriction{})))
	assert.Equal(t, []int{len(rules.Grantees("a")), len(rules.Grantees("b")), len(rules.Grantees("e"))}, []int{1, 2, 0})
}
