package redact_test

import (
	"strings"
	"testing"

	"mcpgate/internal/redact"
	"mcpgate/internal/test/assert"
)

func TestKeysInURLs(t *testing.T) {
	// What is between < and > is a key.
	for _, marked := range []string{
		"https://example.com/api/s/<" + strings.Repeat("Zm9vYjEy", 12) + "==>/mcp",
		"https://example.com/<" + strings.Repeat("k", 98) + ">",
		"https://example.com/<fc-3f9a1c7e5b2d48f6a0c4e8b1d7f3a596>/v2/mcp?region=eu",
		"https://example.com/u/<x7Kq-9Zp_2LmW4vB8nRt>/<a1b2%2Fc3d4e5f6g7h8i9j0k>",
		"https://example.com?a=1&t=<x7Kq9Zp2LmW4vB8nRt5Y>&session=<7c9e6679-7425-40de-944b-e07fc1f90ae7>&<x7Kq9Zp2LmW4vB8nRt5Y>",
		"https://x7kq9zp2lmw4vb8nrt5yx7kq9zp2lmw4.lambda-url.eu-west-1.on.aws/mcp",
		"https://example.com/workspaces/7c9e6679-7425-40de-944b-e07fc1f90ae7/mcp",
		"https://example.com/GetOrdersByCustomerIdV2/2025-11-25/customer-support-tools-v2-production",
		"https://example.com/runtimes/arn%3Aaws%3Abedrock-agentcore%3Aus-east-1%3A123456789012%3Aruntime%2Fagent-Ab3dEf1x9Z/invocations?qualifier=DEFAULT",
		"https://example.com/mcp?project_ref=abcdefghijklmnopqrst&tools=search,fetch,docs,actors&auth=oauth-redirect",
		"https://example.com/${secretsmanager:team/x7Kq9Zp2LmW4vB8nRt5Y/key}/${secret:x7Kq9Zp2LmW4vB8nRt5Y}",
		"", "${secret:hook}", "https://example.com/{",
	} {
		address := strings.NewReplacer("<", "", ">", "").Replace(marked)
		assert.Equal(t, redact.ReplaceURLKeys(address, func(key string) string { return "<" + key + ">" }), marked)
		shown := redact.HideURLKeys(address)
		assert.Equal(t, redact.HideURLKeys(shown), shown)
	}
}

// Each call looks at its server's URL.
func TestAPlainURLCostsNoAllocation(t *testing.T) {
	assert.Equal(t, testing.AllocsPerRun(10, func() { redact.URLKeys("https://example.com/v1/customer-support/mcp") }), 0)
}
