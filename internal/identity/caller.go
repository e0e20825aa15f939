// Package identity turns credentials into callers and operators.
package identity

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/config"
)

// A Caller is an authenticated user of the MCP endpoints.
type Caller struct {
	Tenant string
	Agent  string // the agent, or the profile that a token maps to; "" if it maps to none
	// TenantSince and AgentSince tell these two from others that have had their names. See config.View.Since.
	TenantSince int `json:",omitzero"`
	AgentSince  int `json:",omitzero"`
	// Issuer and Subject identify the person or client behind a token. Both are "" for a key.
	Issuer  string
	Subject string
	// PersonSince tells a person from who they were before a suspension. See config.View.PersonSince.
	PersonSince int `json:",omitzero"`
	// Person is a readable name for records: a token's email or subject, or the owner of the agent's key.
	Person   string
	Key      string // the id of the key used
	Scopes   []string
	Skills   []string
	ReadOnly bool
	// Groups are all that the person's issuer names, sorted. There can be thousands, so they are never stored with a caller.
	Groups []string `json:"-"`
	// GroupsUnknown means that the issuer would not say, so that having none proves nothing to a rule.
	GroupsUnknown bool `json:"-"`
	// Grant and Client are the id of the grant, and its client's name, for a token that the gateway issued.
	Grant  string `json:",omitzero"`
	Client string `json:",omitzero"`
}

// AgentCaller returns who any key of an agent stands for.
func AgentCaller(view *config.View, agent *config.Agent) Caller {
	return Caller{Tenant: agent.Tenant, Agent: agent.ID, Person: agent.Owner, Scopes: agent.Scopes, Skills: agent.Skills, ReadOnly: agent.ReadOnly}.in(view)
}

// PlacedBy returns a token's caller in the tenant and the profile that a mapping names. The error is a *Rejection.
func (c Caller) PlacedBy(view *config.View, mapping config.Mapping) (Caller, error) {
	agent := view.Agent(mapping.Agent)
	if agent != nil {
		mapping.Tenant = cmp.Or(mapping.Tenant, agent.Tenant)
	}
	if view.Tenant(mapping.Tenant) == nil {
		return Caller{}, reject("The token maps to no tenant. Ask an admin to add a mapping to its issuer.")
	}
	c.Tenant, c.Agent, c.Scopes = mapping.Tenant, mapping.Agent, slices.Concat(c.Scopes, mapping.Scopes)
	if mapping.Agent != "" {
		if agent == nil || agent.Tenant != mapping.Tenant { // Going on without the profile would lift its limits.
			return Caller{}, reject("The token maps to a profile that its tenant does not have. Ask an admin to mend its issuer's mappings.")
		}
		c.Skills, c.ReadOnly = agent.Skills, agent.ReadOnly
		c.Scopes = slices.DeleteFunc(c.Scopes, func(scope string) bool { return !slices.Contains(agent.Scopes, scope) })
	}
	slices.Sort(c.Scopes)
	c.Scopes = slices.Compact(c.Scopes)
	return c.in(view), nil
}

// StepUpAt returns the caller's issuer if that has step_up, and a token with the scopes would get them past the caller's profile. Otherwise it returns nil.
func (c Caller) StepUpAt(view *config.View, scopes []string) *config.Issuer {
	at := slices.IndexFunc(view.Issuers, func(i config.Issuer) bool { return i.StepUp && i.URL == c.Issuer })
	profile := view.Agent(c.Agent)
	if at < 0 || profile != nil && slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(profile.Scopes, scope) }) {
		return nil
	}
	return &view.Issuers[at]
}

// Suspension returns that of the person behind a token, or of the owner of a key's agent, or nil.
// Those who have an agent as their profile do not depend on its owner.
func (c Caller) Suspension(view *config.View) *config.Suspension {
	if c.Subject != "" {
		return view.Suspension(c.Issuer, c.Subject)
	}
	if agent := view.Agent(c.Agent); agent != nil {
		return view.OwnerSuspension(agent.Owner)
	}
	return nil
}

// ID is the stable identity that owns sessions, runs, approvals and upstream tokens.
// It survives the rotation of a key, and is never that of a later tenant or agent of the same name.
func (c Caller) ID() string {
	if c.Subject == "" {
		return c.TenantID() + "/" + c.AgentID()
	}
	if c.PersonSince != 0 {
		return c.TenantID() + "/" + c.AgentID() + "/" + withSince("", c.PersonSince) + "/" + c.Issuer + "#" + c.Subject
	}
	return c.TenantID() + "/" + c.AgentID() + "/" + c.Issuer + "#" + c.Subject
}

// TenantID is the part of ID that stands for the tenant.
func (c Caller) TenantID() string { return withSince(c.Tenant, c.TenantSince) }

// AgentID is the part of ID that stands for the agent.
func (c Caller) AgentID() string { return withSince(c.Agent, c.AgentSince) }

// withSince relies on names having no "~".
func withSince(name string, since int) string {
	if since == 0 {
		return name
	}
	return name + "~" + strconv.Itoa(since)
}

// CallerWithID returns as much of a caller as its ID holds.
func CallerWithID(id string) (c Caller) {
	cutName := func() (name string, since int) {
		name, id, _ = strings.Cut(id, "/")
		name, digits, _ := strings.Cut(name, "~")
		since, _ = strconv.Atoi(digits)
		return name, since
	}
	c.Tenant, c.TenantSince = cutName()
	c.Agent, c.AgentSince = cutName()
	if strings.HasPrefix(id, "~") {
		_, c.PersonSince = cutName()
	}
	c.Issuer, c.Subject, _ = strings.Cut(id, "#")
	return c
}

// Current reports whether the tenant, the agent and the person in a Caller's ID are still those that view has under their names.
func Current(view *config.View, callerID string) bool {
	c := CallerWithID(callerID)
	if c.PersonSince < view.PersonSince(c.Issuer, c.Subject) {
		return false
	}
	if c.Agent == "" {
		return CurrentTenant(view, callerID)
	}
	agent := view.Agent(c.Agent)
	return agent != nil && agent.Tenant == c.Tenant && c.AgentSince == view.Since(config.KindAgent, c.Agent) && CurrentTenant(view, callerID)
}

// CurrentTenant is Current for the tenant alone. What a removed agent left is still its tenant's to read.
func CurrentTenant(view *config.View, callerID string) bool {
	c := CallerWithID(callerID)
	return view.Tenant(c.Tenant) != nil && c.TenantSince == view.Since(config.KindTenant, c.Tenant)
}

// in returns c as the holder that view has under its names.
func (c Caller) in(view *config.View) Caller {
	c.TenantSince, c.AgentSince = view.Since(config.KindTenant, c.Tenant), view.Since(config.KindAgent, c.Agent)
	c.PersonSince = view.PersonSince(c.Issuer, c.Subject)
	return c
}
