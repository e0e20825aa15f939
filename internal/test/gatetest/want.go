package gatetest

import (
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/upstreamtest"
)

// WantCalls ends the test unless the upstream has had that many tool calls.
func WantCalls(t testing.TB, s *upstreamtest.Server, want int) {
	t.Helper()
	if got := s.Count(wire.MethodCallTool); got != want {
		t.Fatalf("the upstream got %d calls, want %d", got, want)
	}
}

// WantStatus ends the test unless the response had that HTTP status.
func (r Reply) WantStatus(t testing.TB, status int) Reply {
	t.Helper()
	if r.Status != status {
		t.Fatalf("got HTTP %d, want %d: %.2000s %v", r.Status, status, r.Body, r.Failure)
	}
	return r
}
