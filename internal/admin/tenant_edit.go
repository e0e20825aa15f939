package admin

import (
	"cmp"
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// UpdateTenantInput is the input of UpdateTenant. What is left out stays as it is.
type UpdateTenantInput struct {
	ID              string                `json:"-" path:"id"`
	Description     *string               `json:"description,omitzero"`
	RequireApproval *config.ApprovalLevel `json:"require_approval,omitzero"`
	AllowWorkflows  *[]string             `json:"allow_workflows,omitzero"`

	ConfirmOwnCalls *bool            `json:"confirm_own_calls,omitzero"`
	MaxExtension    *config.Duration `json:"max_extension,omitzero"` // 0 to allow none

	AfterUntrusted      *config.Containment `json:"after_untrusted,omitzero"`
	TrustedDestinations *[]string           `json:"trusted_destinations,omitzero"`
	MarkTTL             *config.Duration    `json:"mark_ttl,omitzero"`       // 0 for the default
	AuditPayloads       *config.Payloads    `json:"audit_payloads,omitzero"` // "" for the one in the settings

	// RevokeTools are public names that were granted one by one, to it or to any of its groups.
	RevokeTools []string `json:"revoke_tools,omitempty"`
	EditOptions
}

// UpdateTenant corrects a tenant's entry.
func (a *Admin) UpdateTenant(ctx context.Context, operator identity.Operator, in UpdateTenantInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:update", in.ID).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if _, err := r.tenant(in.ID); err != nil {
			return err
		}
		tenant := d.tenant(in.ID)
		for _, name := range in.RevokeTools {
			if !slices.Contains(tenant.AllowTools, name) && !slices.ContainsFunc(tenant.Groups, func(g config.Group) bool { return slices.Contains(g.AllowTools, name) }) {
				return Errorf(ErrNotFound, "tenant %s was not granted %.128q by name; if it has the tool's whole server, take that away instead", in.ID, name)
			}
		}
		for given := range tenant.Grants() {
			*given.Tools = withoutNames(*given.Tools, in.RevokeTools...)
		}
		warnOfWholeServers(r.View, d, tenant, in.RevokeTools)
		setIfGiven(&tenant.Description, in.Description)
		setIfGiven(&tenant.AllowWorkflows, in.AllowWorkflows)
		setIfGiven(&tenant.RequireApproval, in.RequireApproval)
		setIfGiven(&tenant.ConfirmOwnCalls, in.ConfirmOwnCalls)
		tenant.MaxExtension = cmp.Or(in.MaxExtension, tenant.MaxExtension)
		setIfGiven(&tenant.AfterUntrusted, in.AfterUntrusted)
		setNamesIfGiven(&tenant.TrustedDestinations, in.TrustedDestinations)
		setIfGiven(&tenant.MarkTTL, in.MarkTTL)
		setIfGiven(&tenant.AuditPayloads, in.AuditPayloads)
		r.summarize("updated tenant %s", in.ID)
		return nil
	})
}

// warnOfWholeServers names the groups that keep some revoked tools.
func warnOfWholeServers(view *config.View, d *draft, tenant *config.Tenant, revoked []string) {
	for _, public := range revoked {
		server, _ := view.FindTool(public)
		for _, group := range tenant.Groups {
			if server != nil && slices.Contains(group.AllowServers, server.ID) {
				d.warn("group %s still has %s, with the whole of server %s", group.Name, public, server.ID)
			}
		}
	}
}

// RemoveTenant removes a tenant that nothing names any more.
func (a *Admin) RemoveTenant(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:remove", ref.ID).allTenants(), ref.EditOptions, func(r *request, d *draft) error {
		if _, err := r.tenant(ref.ID); err != nil {
			return err
		}
		users := issuersNaming(r.View, func(tenant, _ string) bool { return tenant == ref.ID })
		remedy := "remove those first, or move them to another tenant"
		for _, skill := range r.View.Skills {
			if slices.Contains(skill.Tenants, ref.ID) {
				users = append(users, "skill "+skill.ID)
			}
		}
		for _, workflow := range r.View.Workflows {
			if slices.Contains(workflow.Tenants, ref.ID) {
				users = append(users, "workflow "+workflow.ID)
			}
		}
		if len(users) > 0 {
			remedy += "; issuers, skills and workflows are changed in the configuration file"
		}
		for _, h := range holdersOf(r.Document) {
			if h.Tenant == ref.ID {
				users = append(users, h.String())
			}
		}
		if err := stillUsed(ErrConflict, "tenant "+ref.ID, users, remedy); err != nil {
			return err
		}
		d.Tenants = slices.DeleteFunc(d.Tenants, func(t config.Tenant) bool { return t.ID == ref.ID })
		r.summarize("removed tenant %s", ref.ID)
		return nil
	})
}
