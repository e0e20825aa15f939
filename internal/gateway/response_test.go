package gateway

import (
	"errors"
	"strings"
	"testing"

	"mcpgate/internal/mcp/refusal"
)

func TestOnlyACallKnownToBeUnsentIsSaidToBe(t *testing.T) {
	var unstated delivery
	for d, want := range map[delivery]refusal.Code{notSent: refusal.AuditUnavailable, maybeRan: refusal.OutcomeUnknown, unstated: refusal.OutcomeUnknown} {
		told := failed(errors.New("unforeseen"), d).refusal
		if told.Code != want || strings.Contains(told.Message, "Nothing was sent") != (d == notSent) {
			t.Errorf("delivery %d: got %v, want %s", d, told, want)
		}
	}
}
