//go:build interop

package conformance_test

import (
	_ "embed"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/test/interop"
)

//go:embed testdata/gateway.yaml
var configuration string

// A subscription needs a held stream, which a function would be billed for.
var subscriptions = map[string]verdict{
	"resources-subscribe":   failed,
	"resources-unsubscribe": failed,
}

// These tools ask in the middle of a call, which their server cannot do when it is stateless, with or without a gateway.
var subscriptionsAndQuestions = map[string]verdict{
	"resources-subscribe":          failed,
	"resources-unsubscribe":        failed,
	"tools-call-sampling":          failed,
	"tools-call-elicitation":       failed,
	"elicitation-sep1034-defaults": failed,
	"elicitation-sep1330-enums":    failed,
}

func TestServerScenarios(t *testing.T) {
	for _, test := range []struct {
		name, revision string
		modernUpstream bool
		scored         int
		expected       map[string]verdict
	}{
		{"modern", "2026-07-28", true, 37, nil},
		{"legacy", "2025-11-25", false, 30, subscriptions},
		{"legacy with a modern upstream", "2025-11-25", true, 30, subscriptionsAndQuestions},
	} {
		t.Run(test.name, func(t *testing.T) {
			scenarios := requirementsOf(t, test.revision).Server
			if len(scenarios) != test.scored {
				t.Fatalf("the suite scores %d scenarios, want %d", len(scenarios), test.scored)
			}
			gateway, endpoint := serve(t, configuration, interop.GoServer(t, test.modernUpstream))
			results := runSuite(t, "server", "--url", endpoint, "--requirements", test.revision)
			wantVerdicts(t, results+"/server-", scenarios, test.expected)
			gateway.AwaitRecords(t,
				interop.Record{Tenant: "acme", Agent: "ci", Tool: "suite__test_simple_text", Outcome: "ok"},
				// A refusal would pass this scenario too.
				interop.Record{Tenant: "acme", Agent: "ci", Tool: "suite__test_error_handling", Outcome: "tool_error"})
		})
	}
}

// serve puts a gateway before an upstream, and a shim before that, since the suite cannot send a key.
func serve(t *testing.T, configuration, upstream string) (gateway *interop.Gateway, endpoint string) {
	address := interop.FreeAddress(t)
	shim := interop.Front(t, address.URL(), func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+interop.AgentKey) }, nil)
	filled := strings.NewReplacer("SHIM_URL", shim, "UPSTREAM_URL", upstream).Replace(configuration)
	return interop.Serve(t, address, filled), shim + "/mcp/servers/suite"
}
