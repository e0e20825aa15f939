package gatetest

import (
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/upstreamtest"
)

// WantIn fails the test for each part that text lacks.
func WantIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.2000s", part, text)
		}
	}
}

// WantNotIn fails the test for each part that text has.
func WantNotIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %.2000s", part, text)
		}
	}
}

// WantNames ends the test unless got is want, in order.
func WantNames(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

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
