//go:build interop

package conformance_test

import (
	_ "embed"
	"net/http/httptest"
	"strings"
	"testing"

	"mcpgate/internal/test/interop"
)

//go:embed testdata/tasks.yaml
var tasksConfiguration string

// The suite runs these with a revision's requirements, and does not score them.
func TestTaskScenarios(t *testing.T) {
	var scenarios []string
	for _, extra := range requirementsOf(t, "2026-07-28").NotScored {
		if strings.HasPrefix(extra.Scenario, "tasks-") {
			scenarios = append(scenarios, extra.Scenario)
		}
	}
	if len(scenarios) != 10 {
		t.Fatalf("the suite has %d tasks scenarios, want 10", len(scenarios))
	}
	upstream := httptest.NewServer(&taskServer{tasks: map[string]*task{}})
	t.Cleanup(upstream.Close)
	pass := func(t *testing.T, url string) {
		results := runSuite(t, "server", "--url", url, "--requirements", "2026-07-28")
		// The suite skips this one against every server.
		wantVerdicts(t, results+"/server-", scenarios, map[string]verdict{"tasks-status-notifications": unchecked})
	}
	t.Run("directly", func(t *testing.T) { pass(t, upstream.URL) })
	t.Run("through the gateway", func(t *testing.T) {
		gateway, endpoint := serve(t, tasksConfiguration, upstream.URL)
		pass(t, endpoint)
		// A record follows its task to the end.
		gateway.AwaitRecords(t,
			interop.Record{Tenant: "acme", Agent: "ci", Tool: "suite__multi_input", Outcome: "ok"},
			interop.Record{Tenant: "acme", Agent: "ci", Tool: "suite__failing_job", Outcome: "tool_error"})
	})
}
