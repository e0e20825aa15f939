package identity

import "mcpgate/internal/config"

// SlackOperator returns the operator whose entry has a Slack account. The error is a *Rejection.
// It carries all that the entry says of who they are, so that their own calls are recognized.
func SlackOperator(view *config.View, account config.SlackUser) (Operator, error) {
	for i := range view.Operators {
		entry := &view.Operators[i]
		if entry.Slack != account || account.Workspace == "" || account.User == "" {
			continue
		}
		name, alias := entry.ID, entry.Value
		if entry.Claim == "email" {
			name, alias = alias, name
		}
		return Operator{Name: operatorName(name), Issuer: entry.Issuer, Subject: entry.Subject(), Entry: entry.ID, alias: alias, slack: account}.Current(view)
	}
	return Operator{}, reject("No operator's entry has your Slack account. An admin can add it: slack: {workspace: %.32s, user: %.32s}", account.Workspace, account.User)
}

// HasAddress reports whether an email address is among the operator's names.
func (o Operator) HasAddress() bool { return config.IsAddress(o.Name) || config.IsAddress(o.alias) }
