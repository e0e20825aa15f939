package policy

import "mcpgate/internal/config"

// Words returns the lower-case words of a tool's or an argument's name.
func Words(name string) []string { return splitWords(name) }

// Enforcing returns the access as it would be if the tenant's after_untrusted were require_approval in place of observe,
// under which a decision also says when a hold cannot be told. ok is false for any other tenant.
func (a Access) Enforcing() (_ Access, ok bool) {
	if a.grant == nil || a.grant.AfterUntrusted != config.ContainObserve {
		return a, false
	}
	grant, tenant := *a.grant, *a.grant.Tenant
	tenant.AfterUntrusted = config.ContainRequireApproval
	grant.Tenant, a.grant = &tenant, &grant
	return a, true
}
