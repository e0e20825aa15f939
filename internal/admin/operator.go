package admin

import (
	"context"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// Operators lists the configuration's operators, in order of id.
func (a *Admin) Operators(ctx context.Context, operator identity.Operator, paging Paging) (Page[config.Operator], error) {
	return perform(ctx, a, operator, reading("operator:list", "").allTenants(), func(r *request) (Page[config.Operator], error) {
		return paginate(r.View.Operators, paging, func(o config.Operator) string { return o.ID })
	})
}

// An Identity is who an operator is, and where the gateway is.
type Identity struct {
	Name       string      `json:"name"`
	Role       config.Role `json:"role"`
	Tenant     string      `json:"tenant,omitzero"`
	Issuer     string      `json:"issuer,omitzero"`
	GatewayURL string      `json:"gateway_url,omitzero"` // without /mcp
	AdminURL   string      `json:"admin_url,omitzero"`
	Version    string      `json:"version"` // mcpgate's
}

// WhoAmI describes the operator.
func (a *Admin) WhoAmI(ctx context.Context, operator identity.Operator) (Identity, error) {
	return perform(ctx, a, operator, reading("operator:whoami", ""), func(r *request) (Identity, error) {
		return Identity{
			Name: r.operator.Name, Role: r.operator.Role, Tenant: r.operator.Tenant, Issuer: r.operator.Issuer, Version: a.Version,
			GatewayURL: a.gatewayURL(ctx, r), AdminURL: a.urlOrEmpty(ctx, r, a.Addresses.AdminURL),
		}, nil
	})
}
