package gateway_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/host/lambda/door/doortest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAScreenshotAtTheDefaultBoundPassesABufferedDoor(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t, gatetest.Buffered)
	const envelope = 128
	result := `{"content":[{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("A", door.URL.MaxResult()-envelope) + `"}]}`
	s.Handle(call, func(c *upstreamtest.Call) { c.Reply(result) })

	request := httptest.NewRequest(http.MethodPost, g.URL+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"notes__get"}}`))
	request.Header.Set("Authorization", "Bearer "+client.Key)
	reply := assert.OK(door.URL.Serve(g.Handler(), slog.New(slog.DiscardHandler))(t.Context(), assert.OK(doortest.Event(request))(t)))(t)
	response, err := doortest.Response(assert.OK(io.ReadAll(reply))(t), false)
	assert.NoError(t, err)
	defer response.Body.Close()
	if body := string(assert.OK(io.ReadAll(response.Body))(t)); !strings.Contains(body, result) {
		t.Errorf("got %d %.300s", response.StatusCode, body)
	}
}

func TestWhatIsOfNoUseInPartIsTooLarge(t *testing.T) {
	t.Parallel()
	long, s := strings.Repeat("x", 8192), resourceServer(t, upstreamtest.Stateless, "x")
	client := gatetest.Setup{Server: shelved + "\nmax_response_bytes: 4096\nbreaker: {threshold: 100}"}.Apply(gatetest.New(t), s)
	params := map[string]string{call: `{"name":"notes__get"}`, getPrompt: `{"name":"notes__triage"}`, read: `{"uri":"file:///docs/x"}`}
	const text = `{"type":"text","text":"first"}`
	for _, c := range []struct{ method, result, outcome, says string }{
		{call, `{"content":[` + text + `,{"data":"#","type":"audio"}]}`, "too_large", "first"},
		{call, `{"content":[` + text + `,{"type":"resource","resource":{"uri":"a://b","blob":"#"}}]}`, "too_large", "raise max_response_bytes"},
		{call, `{"_meta":{"a":"#"},"content":[]}`, "too_large", "None of it"},
		{call, `{"structuredContent":{"n":1},"content":[{"type":"text","text":"#"}]}`, "ok", `"structuredContent":{"n":1}`},
		{call, `{"isError":true,"content":[` + text + `,{"type":"image","data":"#"}]}`, "tool_error", "first"},
		{getPrompt, `{"messages":[{"role":"user","content":` + text + `},{"role":"user","content":{"type":"image","data":"#"}}]}`, "too_large", "An image"},
		{getPrompt, `{"description":"#","messages":[]}`, "too_large", "None of it"},
		{read, `{"contents":[{"uri":"file:///docs/x","text":"first"},{"uri":"file:///docs/y","blob":"#"}]}`, "too_large", "or file"},
	} {
		s.Handle(c.method, func(up *upstreamtest.Call) { up.Reply(strings.Replace(c.result, "#", long, 1)) })
		assert.Contains(t, client.Send(c.method, params[c.method]).Want(t, c.outcome).Body, c.says)
	}
}
