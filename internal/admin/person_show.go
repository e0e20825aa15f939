package admin

import (
	"context"
	"slices"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/upstream/credential"
)

// A PersonDetail is a person, and what their issuer's last word on them gives them under the present configuration.
// A limited role gets only what is its tenant's.
type PersonDetail struct {
	Person
	// Version changes with their suspension, and with all that one would cover.
	Version   string    `json:"version"`
	Placement Placement `json:"placement"`
	// Abilities and Others are as for an agent, on /mcp.
	Abilities []Ability      `json:"abilities"`
	Others    []OtherAbility `json:"others"`
	Roles     []PersonRole   `json:"roles"`
	Agents    []string       `json:"agents"` // that they own
	// Grants are their clients' sign-ins, the latest first.
	Grants []identity.Grant `json:"grants"`
	// Accounts are those that they, or their agents, have connected at servers.
	Accounts []credential.Token `json:"accounts"`
	// Calls are their latest, if MoreCalls is false all of them.
	Calls     []audit.Record `json:"calls"`
	MoreCalls bool           `json:"more_calls,omitzero"`
}

// A Placement is where a person's next call would be placed.
type Placement struct {
	Tenant  string   `json:"tenant,omitzero"` // "" if it would be refused, or that is not known
	Profile string   `json:"profile,omitzero"`
	Scopes  []string `json:"scopes,omitempty"`
	// Groups are the first of those that the issuer names, with those that the tenant grants to ahead of the rest.
	Groups     []string `json:"groups,omitempty"`
	MoreGroups int      `json:"more_groups,omitzero"`
	Because    string   `json:"because"`
}

// A PersonRole is an operator's entry that a person has.
type PersonRole struct {
	Entry  string      `json:"entry,omitzero"` // not shown to a limited role, unless it is of the same tenant
	Role   config.Role `json:"role"`
	Tenant string      `json:"tenant,omitzero"`
	// Own means that the entry stands for them alone, so that a suspension stops its keys too.
	Own bool `json:"own,omitzero"`
}

const (
	maxGroupsShown = 100
	maxRecentCalls = 10
)

// Person says what a person can do and why, and what they have.
func (a *Admin) Person(ctx context.Context, operator identity.Operator, ref PersonRef) (PersonDetail, error) {
	return perform(ctx, a, operator, reading("person:show", ref.Person), func(r *request) (d PersonDetail, _ error) {
		p, err := a.findPerson(ctx, r, ref)
		if err != nil {
			return d, err
		}
		cover, err := a.coverOf(ctx, r, p)
		if err != nil {
			return d, err
		}
		d = PersonDetail{Person: r.describePerson(p.Entry), Version: personVersion(r.View, p, cover), Roles: r.rolesOf(p, cover), Agents: r.agentIDs(cover)}
		var caller identity.Caller
		if d.Placement, caller = r.place(p); d.Placement.Tenant != "" {
			var can AgentDetail
			x, err := a.explainerOfCaller(ctx, r, caller, "")
			if err == nil {
				err = x.addAbilities(ctx, &can)
			}
			if err != nil {
				return d, err
			}
			d.Abilities, d.Others = can.Abilities, can.Others
		}
		if d.Grants, err = a.grantsOf(ctx, r, p); err != nil {
			return d, err
		}
		tokens, err := a.tokens(ctx, r, "")
		theirs := callersOf(r.View, cover)
		d.Accounts = slices.DeleteFunc(tokens, func(t credential.Token) bool { return !theirs(t.Caller) })
		d.Calls, d.MoreCalls = a.recentCalls(ctx, r, d.Person)
		return d, err
	})
}

// personVersion leaves out what the person can change at will, such as their clients, or they could hold a suspension off.
func personVersion(view *config.View, p people.Person, cover *config.Suspension) string {
	parts := []any{p.Account(), view.PersonSince(p.Issuer, p.Subject), view.Suspension(p.Issuer, p.Subject) != nil}
	for _, agent := range agentsOf(view, cover) {
		parts = append(parts, agent.ID)
	}
	for _, o := range operatorsOf(view, p, cover) {
		parts = append(parts, PersonRole{Entry: o.ID, Role: o.Role, Tenant: o.Tenant})
	}
	return versionOf(parts...)
}

func (r *request) place(p people.Person) (Placement, identity.Caller) {
	if p.AsCaller == nil {
		return Placement{Because: "No token of theirs has been noted at an MCP endpoint, so their claims are not known."}, identity.Caller{}
	}
	var caller identity.Caller
	person, err := p.AsCaller.Recall(r.View)
	if err == nil {
		caller, err = person.Caller(r.View)
	}
	switch {
	case err != nil:
		return Placement{Because: err.Error()}, caller
	case !r.operator.Covers(caller.Tenant):
		return Placement{Because: "They are now placed in another tenant."}, caller
	}
	var granted, others []string
	for _, name := range caller.Groups {
		if slices.ContainsFunc(r.View.Tenant(caller.Tenant).Groups, func(g config.Group) bool { return g.Name == name }) {
			granted = append(granted, name)
		} else {
			others = append(others, name)
		}
	}
	shown := min(len(caller.Groups), maxGroupsShown)
	return Placement{
		Tenant: caller.Tenant, Profile: caller.Agent, Scopes: caller.Scopes, Because: person.WhyPlaced(r.View),
		Groups: slices.Concat(granted, others)[:shown], MoreGroups: len(caller.Groups) - shown,
	}, caller
}

func (r *request) rolesOf(p people.Person, cover *config.Suspension) (roles []PersonRole) {
	own := cover.Operators(r.View)
	for _, o := range operatorsOf(r.View, p, cover) {
		if r.operator.Covers(o.Tenant) {
			roles = append(roles, PersonRole{o.ID, o.Role, o.Tenant, slices.Contains(own, o.ID)})
		} else if o.Tenant == "" {
			roles = append(roles, PersonRole{Role: o.Role})
		}
	}
	return roles
}

func (r *request) agentIDs(cover *config.Suspension) (ids []string) {
	for _, agent := range agentsOf(r.View, cover) {
		if r.operator.Covers(agent.Tenant) {
			ids = append(ids, agent.ID)
		}
	}
	return ids
}

// callersOf returns a test for the ids that a person, and the keys of their agents, call under.
func callersOf(view *config.View, cover *config.Suspension) func(id string) bool {
	keys := map[string]bool{}
	for _, agent := range agentsOf(view, cover) {
		keys[identity.AgentCaller(view, &agent).ID()] = true
	}
	return func(id string) bool {
		c := identity.CallerWithID(id)
		return keys[id] || config.PersonID(c.Issuer, c.Subject) == config.PersonID(cover.Issuer, cover.Subject)
	}
}

func (a *Admin) grantsOf(ctx context.Context, r *request, p people.Person) ([]identity.Grant, error) {
	grants, err := a.Authenticator.Grants.List(ctx, r.View, p.Issuer, p.Subject)
	return slices.DeleteFunc(grants, func(g identity.Grant) bool {
		return !r.operator.Covers(g.Tenant) || r.limited() && g.Refreshed.Before(r.View.TenantAdded(g.Tenant))
	}), err
}

// recentCalls does not fail: the rest is worth having without a log that cannot be read.
func (a *Admin) recentCalls(ctx context.Context, r *request, p Person) (_ []audit.Record, more bool) {
	ctx, cancel := context.WithTimeout(ctx, readsTimeout)
	defer cancel()
	filter := audit.Filter{Action: "mcp:", Limit: maxRecentCalls, Patience: readsPatience, Conceal: r.conceal, Readable: func(record *audit.Record) bool {
		return r.reads(record) && record.Subject == p.Subject && config.PersonID(record.Issuer, record.Subject) == p.ID
	}, ReadableKeys: audit.PersonKeys(p.ID)}
	// The search starts where their calls can be. A suspended person's attempts do not count as being seen.
	if end := p.LastSeen.Add(2 * people.Interval); !p.LastSeen.IsZero() && r.View.PersonSince(p.Issuer, p.Subject) == 0 && end.Before(a.Now()) {
		filter.Until = end
	}
	page, err := a.Audit.List(ctx, filter)
	if err != nil {
		a.logger().WarnContext(ctx, "a person's calls not found", "error", err.Error())
	}
	return page.Records, page.More || err != nil
}
