//go:build interop

package conformance_test

import (
	"regexp"
	"testing"

	"mcpgate/internal/test/interop"
)

var expectedOfClient = map[string]verdict{
	// Filling in a form's defaults is for the caller's client, and conformanceclient relays no question of 2025-11-25.
	"elicitation-sep1034-client-defaults": failed,

	// It would trade the caller's own ID token, and a caller's token never leaves the gateway.
	"auth/enterprise-managed-authorization": failed,
	// Tokens bound to a key. The gateway sends bearer tokens only.
	"auth/dpop":       failed,
	"auth/dpop-nonce": failed,
	// The jwt-bearer grant, with a workload's token from another issuer, is not implemented.
	"auth/wif-jwt-bearer": failed,

	// The skills extension. The gateway never calls skills/list.
	"sep-2640-client-no-prefetch":        unchecked,
	"sep-2640-client-verify-digest":      unchecked,
	"sep-2640-client-verify-size":        unchecked,
	"sep-2640-client-verify-frontmatter": unchecked,
}

var listedScenario = regexp.MustCompile(`(?m)^  - (\S+)`)

func TestClientScenarios(t *testing.T) {
	var scenarios []string
	for _, match := range listedScenario.FindAllStringSubmatch(interop.Run(t, interop.Command(t, "conformance", "list", "--client")), -1) {
		scenarios = append(scenarios, match[1])
	}
	client := interop.Build(t, "mcpgate/internal/test/interop/conformanceclient")
	results := runSuite(t, "client", "--command", client, "--suite", "all")
	wantVerdicts(t, results+"/", scenarios, expectedOfClient)
}
