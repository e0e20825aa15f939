package admin

import (
	"context"
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// A MemberRef describes a person of a tenant.
type MemberRef struct {
	Tenant string   `json:"-" path:"id"`
	Groups []string `json:"group,omitempty"`
	Agent  string   `json:"agent,omitzero"` // their profile
	// Endpoint is the path that their calls would use, by default /mcp.
	Endpoint string `json:"endpoint,omitzero"`
}

// A MemberAccess is what such a person sees, and what their use of each thing would meet.
type MemberAccess struct {
	Abilities []MemberAbility `json:"abilities"`
	Others    []OtherAbility  `json:"others"`
	// Leak is as an agent's.
	Leak           judge.Leak         `json:"leak"`
	AfterUntrusted config.Containment `json:"after_untrusted"`
	Warnings       []string           `json:"warnings,omitempty"`
}

// A MemberAbility is a tool, and why the person has it.
type MemberAbility struct {
	Ability
	Grant string `json:"grant"`
}

// TenantAccess says what a person in some groups can do.
func (a *Admin) TenantAccess(ctx context.Context, operator identity.Operator, ref MemberRef) (MemberAccess, error) {
	return perform(ctx, a, operator, reading("tenant:access", ref.Tenant), func(r *request) (access MemberAccess, _ error) {
		tenant, err := r.tenant(ref.Tenant)
		if err != nil {
			return access, err
		}
		x, err := a.explainerAs(ctx, r, tenant.ID, ref.Agent, ref.Groups, ref.Endpoint)
		if err != nil {
			return access, err
		}
		var detail AgentDetail
		if err = x.addAbilities(ctx, &detail); err != nil {
			return access, err
		}
		for _, ability := range detail.Abilities {
			access.Abilities = append(access.Abilities, MemberAbility{ability, x.Access.ExplainGrant(r.View.FindTool(ability.Tool))})
		}
		for _, group := range x.Access.Caller().Groups {
			if !slices.Contains(r.policy().NamedGroups(tenant.ID), group) {
				access.Warnings = append(access.Warnings, fmt.Sprintf("neither tenant %s nor a rule names the group %.256q; names are exact, in case too", tenant.ID, group))
			}
		}
		ctx, cancel := withinReview(ctx)
		defer cancel()
		access.Others, access.Leak, access.AfterUntrusted = detail.Others, x.Leak(ctx), tenant.AfterUntrusted
		return access, nil
	})
}

// anyPerson is the subject and the name of a person who stands for any.
const anyPerson = "someone"

// someone returns a person in some groups, who has every scope that their profile permits.
func (r *request) someone(tenant, profile string, groups []string) (none identity.Caller, _ error) {
	if profile != "" {
		agent, err := r.agent(profile)
		if err != nil {
			return none, err
		}
		if tenant != "" && tenant != agent.Tenant {
			return none, Errorf(ErrInvalid, "agent %s belongs to tenant %s, not to %.64q", agent.ID, agent.Tenant, tenant)
		}
		tenant = agent.Tenant
	}
	if tenant == "" {
		meant := r.tenants()
		if len(meant) > 1 {
			meant = slices.DeleteFunc(meant, func(t *config.Tenant) bool {
				return !slices.ContainsFunc(t.Groups, func(g config.Group) bool { return slices.Contains(groups, g.Name) })
			})
		}
		if len(meant) != 1 {
			return none, Errorf(ErrInvalid, "the groups do not tell which tenant is meant; name it")
		}
		tenant = meant[0].ID
	}
	if _, err := r.tenant(tenant); err != nil {
		return none, err
	}
	person := identity.Caller{Subject: anyPerson, Person: anyPerson, Scopes: r.policy().Scopes(), Groups: slices.Compact(slices.Sorted(slices.Values(groups)))}
	if len(r.View.Issuers) == 1 {
		person.Issuer = r.View.Issuers[0].URL
	}
	return person.PlacedBy(r.View, config.Mapping{Tenant: tenant, Agent: profile})
}

// withGroups adds to the access of a stored request's caller, if that is a person, the most that their groups may give.
// What it then lacks, they are sure to have lacked.
func withGroups(access policy.Access, subject string, m config.Membership) policy.Access {
	if subject != "" {
		access, _ = access.Recalling(m).AtMost()
	}
	return access
}
