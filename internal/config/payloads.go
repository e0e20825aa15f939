package config

import "cmp"

// OmitsPayloads reports whether only digests are kept of what a tenant's callers send and are told.
// A tenant that was removed during a call may have wished that, so it holds for one that is gone.
func (v *View) OmitsPayloads(tenant string) bool {
	t := v.Tenant(tenant)
	return t == nil || cmp.Or(t.AuditPayloads, v.Settings.AuditPayloads) == PayloadsNone
}
