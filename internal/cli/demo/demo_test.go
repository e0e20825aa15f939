package demo_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/demo"
	"mcpgate/internal/host/local"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestTheFleetIsLivelyFromTheStart(t *testing.T) {
	ctx := t.Context()
	gateway, err := local.Start(ctx, local.Options{Listen: "127.0.0.1:0", Data: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	assert.NoError(t, err)
	t.Cleanup(func() { _ = gateway.Wait() })
	d, err := demo.Start(ctx, gateway)
	assert.NoError(t, err)

	you := gatetest.NewClient(t, gateway.URL, d.Key)
	you.Call("weather__get_forecast", `{"city":"Oslo"}`).Want(t, "circuit_open")
	you.Call("wiki__publish_page", `{"title":"a"}`).Want(t, "definition_changed")
	you.Call("wiki__search_pages", `{"query":"a"}`).Want(t, "ok")
	you.Call("billing__refund_payment", `{"invoice":1,"amount":500}`).Want(t, "ok")
	you.Call("billing__export_customers", `{"url":"https://example.com"}`).Want(t, "-32602")
	if text := you.Call("notes__list_notes", "").Want(t, "ok").Text(); !strings.Contains(text, "q3-plan") {
		t.Errorf("the note that waits for approval is gone: %s", text)
	}

	var outcomes []string
	for _, step := range d.Hijack {
		outcomes = append(outcomes, step.Outcome)
	}
	assert.Strings(t, outcomes, "ok", "ok", "approval_required")
	you.Call("mail__send_email", `{"to":"new@partner.example","text":"a"}`).Want(t, "ok") // Only the reader is marked.

	assert.Equal(t, you.Call("shop__listOrders", "").Want(t, "ok").Text(), `[{"id":1,"store":"north","item":"lamp","count":2},{"id":3,"store":"north","item":"chair","count":4}]`)
	you.Call("shop__listOrders", `{"store":"south"}`).Want(t, "invalid_arguments")

	pending, err := api.ListApprovals(ctx, gateway.API(), admin.ApprovalQuery{Status: approval.Pending})
	var tools []string
	for _, request := range pending.Items {
		if tools = append(tools, request.Tool); request.ID == d.Held {
			assert.Strings(t, append(request.Hold.Destinations, request.Marks[0].Reads[0].Name), "eve@evil.example", "mail__read_inbox")
		}
	}
	if slices.Sort(tools); err != nil || !slices.Equal(tools, []string{"billing__refund_payment", "mail__send_email", "notes__delete_note", "shop__cancelOrder"}) {
		t.Errorf("waiting for approval: %v, %v", tools, err)
	}
}
