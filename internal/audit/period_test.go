package audit

import (
	"testing"
	"time"

	"mcpgate/internal/test/assert"
)

func TestAnEndIncludesTheUnitThatItIsGivenTo(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-31":              "2026-01-31T22:59:59.999999999Z",
		"2026-01-31T16:28":        "2026-01-31T15:28:59.999999999Z",
		" 2026-01-31 16:28:05 ":   "2026-01-31T15:28:05.999999999Z",
		"2026-01-31 16:28:05 UTC": "2026-01-31T16:28:05.999999999Z",
		"2026-01-31T16:28:05.25":  "2026-01-31T15:28:05.25Z",
		"2026-01-31T16:28:00Z":    "2026-01-31T16:28:00Z",
		"2026-01-31 16:28:05 PST": "",
		"16:28":                   "",
	} {
		got, ok := ParseBound(text, time.FixedZone("CET", 3600), true)
		assert.Equal(t, timestamp(got), want, text)
		assert.Equal(t, ok, want != "", text)
	}
}
