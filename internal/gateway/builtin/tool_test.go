package builtin_test

import (
	"context"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
)

// openai-agents gives up on a call after 5 s.
func TestTheDefaultWaitFitsStockClients(t *testing.T) {
	for arguments, want := range map[string]time.Duration{
		`{"id":"a"}`:                     3 * time.Second,
		`{"id":"a","wait_seconds":null}`: 3 * time.Second,
		`{"id":"a","wait_seconds":0}`:    0,
		`{"id":"a","wait_seconds":20}`:   20 * time.Second,
		`{"id":"a","wait_seconds":600}`:  20 * time.Second,
	} {
		var waited time.Duration
		set := builtin.Set{View: config.NewView(&config.Document{}), Now: time.Now}
		set.WaitForApproval = func(_ context.Context, id string, limit time.Duration) (*approval.Request, error) {
			waited = limit
			return &approval.Request{ID: id, Status: approval.Pending, Expires: time.Now().Add(time.Hour)}, nil
		}
		result := assert.OK(set.ApprovalStatus().Handler(t.Context(), jsontext.Value(arguments)))(t)
		assert.Contains(t, result.Object("structuredContent").Text("next"), "call it again")
		if waited != want {
			t.Errorf("%s waits %s, want %s", arguments, waited, want)
		}
	}
}
