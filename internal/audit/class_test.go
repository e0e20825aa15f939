package audit

import "testing"

func TestOnlyAServersOwnFailuresAreItsErrors(t *testing.T) {
	served, failed := Stats{Calls: 1, Latency: [16]int{1}}, Stats{Calls: 1, Errors: 1, Latency: [16]int{1}}
	refused, faulted := Stats{Calls: 1, Refusals: 1}, Stats{Calls: 1, Refusals: 1, Faults: 1}
	for _, test := range []struct {
		outcome, rule string
		sent          bool
		want          Stats
	}{
		{"ok", "", true, served},
		{"tool_error", "", true, failed},
		{"rpc_error", "", true, failed},
		{"server_unavailable", "", false, failed},
		{"timeout", "timeout", true, failed},
		{"outcome_unknown", "", true, failed},
		{"too_large", "", true, failed},
		{"too_large", "approvals.max_argument_bytes", false, refused},
		{"server_unavailable", "switch", false, refused},
		{"server_unavailable", "catalog.withdrawn", false, refused},
		{"timeout", "deadline", false, refused},
		{"rpc_error", "protocol", false, refused},
		{"upstream_error", "server.allow_input", true, refused},
		{"approval_required", "tenant.require_approval", true, refused}, // a workflow's second step
		{"audit_unavailable", "store", false, faulted},
		{"server_unavailable", "server.auth", false, faulted},
		{"server_unavailable", "schema", false, faulted},
		{"outcome_unknown", RuleGateway, true, faulted},
	} {
		if got := StatsOf(&Record{Outcome: test.outcome, Rule: test.rule, Sent: test.sent}); got != test.want {
			t.Errorf("%s under %q counts as %+v", test.outcome, test.rule, got)
		}
	}
}
