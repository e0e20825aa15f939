package fuzz

import (
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
)

// The command reduces an export and sends that, and the gateway reduces it again with its own records.
func FuzzARepairsLogSurvivesItsTrip(f *testing.F) {
	f.Add(`{"call":"a","phase":"intent","time":"2026-01-15T10:00:00Z","action":"mcp:call:s:t","run_id":"r"}
{"call":"b","phase":"outcome","time":"2026-01-15T10:00:01Z","action":"admin:config:apply","outcome":"ok","arguments":"{\"version\":3,\"revoked_keys\":[\"k\"]}"}
{"call":"c","phase":"outcome","time":"2026-01-15T10:00:02Z","action":"mcp:call:s:t","untrusted":true,"execution":"e","summary":"é"}`)
	f.Fuzz(func(t *testing.T, export string) {
		var first, second admin.RestoreLogBuilder
		var calls []string
		for line := range strings.Lines(export) {
			var r audit.Record
			if wire.Unmarshal([]byte(line), &r) == nil && !slices.Contains(calls, r.Call) {
				calls = append(calls, r.Call)
				first.Add(r)
			}
		}
		var received admin.RestoreLog
		sent, err := wire.Marshal(first.Log())
		if err != nil || wire.Unmarshal(sent, &received) != nil {
			t.Fatalf("%q cannot be sent: %v", export, err)
		}
		for _, r := range received.Records {
			second.Add(r)
		}
		if kept, again := wire.MustMarshal(received.Records), wire.MustMarshal(second.Log().Records); string(kept) != string(again) {
			t.Fatalf("%s became %s", kept, again)
		}
	})
}
