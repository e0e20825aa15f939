package admin

import (
	"context"
	"strings"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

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
			GatewayURL: a.gatewayURL(ctx, r), AdminURL: a.shownURL(ctx, r, a.Addresses.AdminURL),
		}, nil
	})
}

func (a *Admin) gatewayURL(ctx context.Context, r *request) string {
	return a.shownURL(ctx, r, a.Addresses.GatewayURL)
}

// Status is the gateway at a glance.
type Status struct {
	Version    string        `json:"version"` // mcpgate's
	GatewayURL string        `json:"gateway_url,omitzero"`
	Config     Revision      `json:"config"`
	Switch     config.Switch `json:"switch"`
	Servers    []Server      `json:"servers"`
	// PendingApprovals counts up to MaxLimit.
	PendingApprovals int `json:"pending_approvals"`
}

// ConfigVersion returns the version of the live configuration.
func (s Status) ConfigVersion() int { return s.Config.Version }

// Status reports on the gateway and each server, and contacts none of them.
func (a *Admin) Status(ctx context.Context, operator identity.Operator) (Status, error) {
	return perform(ctx, a, operator, reading("operator:status", ""), func(r *request) (Status, error) {
		servers, err := a.describeServers(ctx, r, r.servers())
		if err != nil {
			return Status{}, err
		}
		pending, err := a.Approvals.List(ctx, r.operator, approval.Filter{Status: approval.Pending, Limit: MaxLimit})
		return Status{
			Version: a.Version, GatewayURL: a.gatewayURL(ctx, r), Config: r.revision(), Switch: r.Off,
			Servers: servers, PendingApprovals: len(pending.Requests),
		}, err
	})
}

// SwitchInput is the input of SetSwitch.
type SwitchInput struct {
	// Off has no default, so that an empty request cannot turn traffic back on.
	Off    *bool  `json:"off"`
	Reason string `json:"reason,omitzero"`
}

// SetSwitch turns all MCP traffic off, or on again.
func (a *Admin) SetSwitch(ctx context.Context, operator identity.Operator, in SwitchInput) (config.Switch, error) {
	position := "on"
	if in.Off != nil && *in.Off {
		position = "off"
	}
	return perform(ctx, a, operator, operating("switch:"+position, "").unlimited(), func(r *request) (config.Switch, error) {
		if in.Off == nil {
			return config.Switch{}, Errorf(ErrInvalid, "give off as true or false")
		}
		reason := visible.Clip(redact.MaskText(strings.TrimSpace(in.Reason)), maxTarget)
		to := config.Switch{Off: *in.Off, By: r.operator.Name, Reason: reason, Time: a.Now().UTC()}
		if err := a.Config.SetSwitch(ctx, to); err != nil {
			return config.Switch{}, err
		}
		r.did("%s", strings.TrimSuffix("turned MCP traffic "+position+": "+reason, ": "))
		a.Fleet.Events.Publish(ctx, event.Event{Type: SwitchEvent, Summary: r.operator.Name + " " + r.record.Summary})
		return to, nil
	})
}
