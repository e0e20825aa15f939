package admin

import (
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
)

// heldWarnings say which of some tools a tenant's require_approval holds, and how to change that.
func heldWarnings(view *config.View, tools []Tool) (warnings []string) {
	// Every level but none holds these, the default too, so they need not be granted yet.
	holds := func(t config.Tenant) bool { return t.RequireApproval != config.ApproveNone }
	var except string
	if slices.ContainsFunc(view.Tenants, func(t config.Tenant) bool { return !holds(t) }) {
		except = ", except in a tenant with require_approval: none"
	}
	var destructive []Tool
	for _, tool := range tools {
		if tool.Effect == config.EffectDestructive && (except == "" || slices.ContainsFunc(view.Tenants, holds)) {
			destructive = append(destructive, tool)
		}
	}
	if len(destructive) > 0 {
		warnings = append(warnings, fmt.Sprintf("each call of %s will be held for approval, as destructive%s; "+
			"where that is too strict, set the tool's effect to write, or declare it read-only; run `mcpgate tools set TOOL --effect write`", enumerate(destructive), except))
	}
	for _, tenant := range view.Tenants {
		all := tenant.RequireApproval == config.ApproveAll
		if !all && tenant.RequireApproval != config.ApproveWrite {
			continue
		}
		held := slices.DeleteFunc(slices.Clone(tools), func(t Tool) bool {
			return !slices.Contains(t.Tenants, tenant.ID) || t.Effect == config.EffectDestructive || !all && t.EffectSource == policy.SourceReadOnlyTools
		})
		if len(held) == 0 {
			continue
		}
		remedy := "declare those that change nothing read-only, or lower that level"
		if all {
			remedy = "to change that, lower that level"
		}
		warnings = append(warnings, fmt.Sprintf("each call of %s by tenant %s will be held for approval, since it has require_approval: %s; %s; see `mcpgate tenants update --help`",
			enumerate(held), tenant.ID, tenant.RequireApproval, remedy))
	}
	return warnings
}

// enumerate names the first few tools, and counts the rest.
func enumerate(tools []Tool) string {
	const named = 8
	text := tools[0].Name
	for _, tool := range tools[1:min(len(tools), named)] {
		text += ", " + tool.Name
	}
	if len(tools) > named {
		text += fmt.Sprintf(" and %d more", len(tools)-named)
	}
	return text
}
