package policy

import (
	"fmt"
	"slices"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/test/assert"
)

// manyGroups returns a tenant with 1,000 groups, of which the last has a server, and a person who is in those and 4,000 more.
func manyGroups() (*Policy, identity.Caller) {
	tenant, person := config.Tenant{ID: "acme"}, identity.Caller{Tenant: "acme", Subject: "pat"}
	for i := range 5000 {
		if person.Groups = append(person.Groups, fmt.Sprint("g", i)); i < 1000 {
			tenant.Groups = append(tenant.Groups, config.Group{Name: person.Groups[i]})
		}
	}
	slices.Sort(person.Groups)
	tenant.Groups[999].AllowServers = []string{"shop"}
	shop := config.Server{ID: "shop", Enabled: true, AllowTools: []string{"get"}, ReadOnlyTools: []string{"get"}, AllowPrompts: []string{"p"}, AllowResources: []string{"shop://"}}
	live := config.Live{Version: 1}
	return New(live.Next(&config.Document{Servers: []config.Server{shop}, Tenants: []config.Tenant{tenant}})), person
}

func TestAReadThroughAGroupAllocatesNothing(t *testing.T) {
	p, person := manyGroups()
	call := Call{Server: p.View().Server("shop"), Tool: "get"}
	assert.Equal(t, testing.AllocsPerRun(10, func() {
		if p.For(person, Restriction{}).Decide(call).Refusal != nil {
			t.Error("refused")
		}
	}), 0)
}

func TestPromptsAndResourcesComeWithAGroupsServer(t *testing.T) {
	p, person := manyGroups()
	for group, want := range map[string]bool{"g999": true, "g1": false} {
		person.Groups = []string{group}
		access, shop := p.For(person, Restriction{}), p.View().Server("shop")
		assert.Equal(t, []bool{access.SeesPrompt(shop, "p"), access.SeesResource(shop, "shop://a"), access.SeesServer(shop)}, []bool{want, want, want}, group)
	}
}

func TestAMembershipThatWasCutRulesNoGroupOut(t *testing.T) {
	p, person := manyGroups()
	stored := p.For(person, Restriction{}).Membership()
	assert.Equal(t, len(stored.Groups), 64)
	least := p.For(person, Restriction{}).Recalling(stored)
	most, _ := least.AtMost()
	shop := p.View().Server("shop")
	assert.Equal(t, []bool{least.Sees(shop, "get"), most.Sees(shop, "get")}, []bool{false, true})
}
