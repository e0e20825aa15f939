package admin

import (
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// peopleWarnings names the settings for people that lack another which they rest on. With a tenant, it gives only that one's own.
func peopleWarnings(view *config.View, only string) (warnings []string) {
	if only == "" && view.Settings.Slack.SigningSecret == "" && slices.ContainsFunc(view.Operators, func(o config.Operator) bool { return o.Slack != config.SlackUser{} }) {
		warnings = append(warnings, "an operator has slack, but settings.slack has no signing_secret, so notices have no buttons and no click is taken")
	}
	signsIn := identity.SignInIssuers(view) != nil
	asksUserInfo := slices.ContainsFunc(view.Issuers, func(i config.Issuer) bool { return i.Front || i.GroupsClaim != "" })
	for _, t := range view.Tenants {
		if only != "" && only != t.ID {
			continue
		}
		if t.ConfirmOwnCalls && !signsIn {
			warnings = append(warnings, "tenant "+t.ID+": it has confirm_own_calls, but no issuer has a client_id, so nobody can sign in to confirm a call")
		}
		if len(t.Groups) > 0 && !asksUserInfo {
			warnings = append(warnings, "tenant "+t.ID+": it has groups, but no issuer has groups_claim or front, so UserInfo is not asked, "+
				"and only a token with a groups claim of its own gets their grants; set the issuer's groups_claim")
		}
	}
	return warnings
}
