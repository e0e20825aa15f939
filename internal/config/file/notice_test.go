package file

import (
	"fmt"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
)

func TestNoticesAndSlackAccountsAreChecked(t *testing.T) {
	const (
		tenant  = "tenants: [{id: a, notices: [{id: n, %s}]}]"
		account = "slack: {workspace: T1, user: U1}"
		entry   = "tenants: [{id: a}]\nissuers: [{url: &i '%s', tenant: a, person_claim: upn}]\noperators: [{id: o, role: admin, " + account + ", %s}]"
		issuer  = "https://login.example.com"
	)
	for text, want := range map[string]string{
		fmt.Sprintf(tenant, "type: slack, url: 'https://example.com/T0KEN'"):                       "cannot be written in the configuration",
		fmt.Sprintf(tenant, "type: teams, url: '${U}'"):                                            "must be one of slack, webhook",
		fmt.Sprintf(tenant, "type: webhook, url: '${U}'"):                                          "secret: is required",
		fmt.Sprintf(tenant, "type: slack, url: '${U}', secret: '${S}'"):                            "signing_secret",
		fmt.Sprintf(tenant, "type: slack, url: '${U}', kinds: []"):                                 "is empty",
		fmt.Sprintf(tenant, "type: slack, url: '${U}', kinds: [approvals]"):                        "must be one of approval,",
		"settings: {slack: {signing_secret: T0KEN}}":                                               "cannot be written in the configuration",
		"operators: [{id: o, role: admin, slack: {workspace: T1, user: '@olga'}}]":                 "not a name",
		"operators: [{id: o, role: admin, slack: {user: U1}}]":                                     "workspace: is required",
		fmt.Sprintf("operators: [{id: o, role: admin, %s}, {id: p, role: admin, %[1]s}]", account): "has this Slack account too",
		fmt.Sprintf(entry, issuer, "issuer: *i, claim: groups, value: oncall"):                     "can match several people",
		fmt.Sprintf(entry, issuer, "issuer: *i, claim: email, value: o@example.com"):               "person_claim",
		fmt.Sprintf(entry, issuer, "tenant: a"):                                                    "names no account there",
		fmt.Sprintf(entry, "https://login.microsoftonline.com/t/v2.0", "issuer: *i, value: x"):     "claim: oid",
	} {
		_, err := Parse("test.yaml", []byte(text), config.Environment{})
		assert.Contains(t, fmt.Sprint(err), want)
		assert.NotContains(t, fmt.Sprint(err), "T0KEN")
	}
}
