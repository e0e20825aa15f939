package judge

import (
	"fmt"
	"testing"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/test/assert"
)

func TestAForgottenMarkIsUnknownAndNotAbsent(t *testing.T) {
	var h markHistory
	start, caller := time.Unix(1e9, 0), identity.Caller{Tenant: "acme", Agent: "bot"}
	scope := func(run int) mark.Scope { return mark.Scope{Caller: caller, Run: fmt.Sprint(run)} }
	second := func(n int) time.Time { return start.Add(time.Duration(n) * time.Second) }
	for i := range maxMarkKeys + 1 {
		h.add(replayedRead{scope: scope(i), at: second(i)}, time.Minute)
	}
	at := func(run, when int) string { return fmt.Sprint(h.at(scope(run), second(when), "")()) }
	assert.Equal(t, len(h.periods) < maxMarkKeys, true)
	assert.Strings(t, []string{at(0, 1), at(0, maxMarkKeys), at(maxMarkKeys-1, maxMarkKeys)}, "false false", "false true", "true true")
}
