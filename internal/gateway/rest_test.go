package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/rest/resttest"
)

// A shop is a gateway before a REST API.
type shop struct {
	*gatetest.Gate
	api *resttest.API
	bot gatetest.Client
}

// newShop allows all of resttest.Shop but invoice. keys are more of the entry's, each after a comma.
func newShop(t *testing.T, keys string) shop {
	s := shop{Gate: gatetest.New(t), api: resttest.New(t, resttest.Shop)}
	s.apply(keys)
	s.bot = s.Client("bot")
	return s
}

func (s shop) apply(keys string) {
	s.Apply(`
servers:
  - {id: shop, enabled: true, %s, allow_tools: [listOrders, createOrder, getOrder, cancelOrder], read_only_tools: [getOrder] %s}
tenants: [{id: acme, allow_servers: [shop]}]
agents: [{id: bot, tenant: acme}]`, s.api.Entry(), keys)
	s.api.Take()
}

func (s shop) definition(tool string) string {
	for _, raw := range assert.Must(wire.ParseArray(s.bot.Send("tools/list", `{}`).Result.Get("tools"))) {
		if assert.Must(wire.ParseObject(raw)).Text("name") == "shop__"+tool {
			return string(raw)
		}
	}
	return ""
}

func TestAnOfficialClientCallsARESTAPI(t *testing.T) {
	s := newShop(t, "")
	assert.Strings(t, s.bot.Tools(), "shop__listOrders", "shop__createOrder", "shop__getOrder", "shop__cancelOrder", "mcpgate__approval_status")
	s.api.Handle(resttest.Reply(http.StatusCreated, `{"id": "o-1"}`, "Content-Type", "application/json"))

	for _, client := range []gatetest.Client{s.bot, s.bot.Modern(`{}`)} {
		result := assert.OK(client.Official(nil).CallTool(t.Context(), &mcp.CallToolParams{Name: "shop__createOrder", Arguments: map[string]any{"item": "tea"}}))(t)
		assert.Equal(t, result.StructuredContent, any(map[string]any{"id": "o-1"}))
		assert.Equal(t, result.Content[0].(*mcp.TextContent).Text, `{"id":"o-1"}`)
		sent := s.api.Take()[0]
		assert.Equal(t, sent.Method+" "+sent.Target+" "+sent.Body, `POST /v1/orders {"item":"tea"}`)
		for name := range sent.Header {
			assert.NotContains(t, strings.ToLower(name), "mcp", "authorization")
		}
	}
}

func TestARESTToolIsGovernedByItsMethod(t *testing.T) {
	s := newShop(t, "")
	s.bot.Call("shop__invoice", `{"id":"1"}`).Want(t, "-32602")
	s.bot.Call("shop__createOrder", `{"count":1}`).Want(t, "invalid_arguments")
	s.bot.Call("shop__getOrder", `{"id":"1","admin":true}`).Want(t, "invalid_arguments")
	held := s.bot.Call("shop__cancelOrder", `{"id":"1"}`).Want(t, "approval_required")
	assert.Strings(t, s.api.TakeLines())

	s.Decide(held.Refusal().Text("approval"), true, "")
	s.bot.Call("shop__cancelOrder", `{"id":"1"}`).Want(t, "ok")
	assert.Strings(t, s.api.TakeLines(), "DELETE /v1/orders/1")

	assert.Contains(t, s.definition("getOrder"), `"readOnlyHint":true`)
	assert.NotContains(t, s.definition("listOrders"), "readOnlyHint", "mcpgate/")
}
