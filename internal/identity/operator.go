package identity

import (
	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
)

// An Operator is an authenticated user of the admin API and the console.
type Operator struct {
	Name   string
	Role   config.Role
	Tenant string // the one tenant that the role covers; "" for all
	// Issuer and Subject are set when the operator signed in with OIDC.
	Issuer  string
	Subject string
	// Entry is the id of the configuration's operator that gives the role; "" for the admin token.
	Entry string
}

// Current returns the operator with the role that view gives it now, for a
// session that has outlived the request which opened it. The error is a *Rejection.
func (o Operator) Current(view *config.View) (Operator, error) {
	if o.Entry == "" {
		return o, nil
	}
	entry := operatorEntry(view, o.Entry)
	if entry == nil || o.Issuer != "" && (!discovery.SameURL(entry.Issuer, o.Issuer) || issuerAt(view, o.Issuer) == nil) {
		return Operator{}, reject("This operator is no longer in the configuration.")
	}
	o.Role, o.Tenant = entry.Role, entry.Tenant
	return o, nil
}

func operatorEntry(view *config.View, id string) *config.Operator {
	for i := range view.Operators {
		if view.Operators[i].ID == id {
			return &view.Operators[i]
		}
	}
	return nil
}

// Has reports whether the operator's role includes role: admin includes
// operator, which includes auditor.
func (o Operator) Has(role config.Role) bool {
	switch o.Role {
	case config.RoleAdmin:
		return true
	case config.RoleOperator:
		return role != config.RoleAdmin
	}
	return o.Role == config.RoleAuditor && role == config.RoleAuditor
}

// Covers reports whether the operator may act on what belongs to tenant.
// What belongs to no tenant is covered only by an unlimited role.
func (o Operator) Covers(tenant string) bool { return o.Tenant == "" || o.Tenant == tenant }
