package gateway_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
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

func TestAValueThatCannotBeSentAsksForNoApproval(t *testing.T) {
	s := newShop(t, "")
	reply := s.bot.Call("shop__cancelOrder", `{"id":".."}`).Want(t, "invalid_arguments")
	assert.Contains(t, reply.Text(), "id goes in the path")
	s.bot.Call("shop__getOrder", `{"id":"1/invoice"}`).Want(t, "invalid_arguments")
	s.bot.Call("shop__getOrder", `{"id":"a/b c"}`).Want(t, "ok")
	assert.Strings(t, s.api.TakeLines(), "GET /v1/orders/a%2Fb%20c")
}

func TestCallsGoUnderTheURLHoweverItIsWritten(t *testing.T) {
	s := newShop(t, "")
	for base, want := range map[string]string{"": "", "/": "", "/v1/": "/v1", "/é|x": "/%C3%A9%7Cx", "/a%2Fb": "/a%2Fb"} {
		s.Apply(`
servers: [{id: shop, enabled: true, url: "%s%s?v=2", allow_query: true, openapi: "%[1]s/openapi.yaml", network: private, allow_tools: [getOrder]}]
tenants: [{id: acme, allow_servers: [shop]}]
agents: [{id: bot, tenant: acme}]`, s.api.URL, base)
		s.api.Take()
		s.bot.Call("shop__getOrder", `{"id":"a/b"}`).Want(t, "ok")
		assert.Strings(t, s.api.TakeLines(), "GET "+want+"/orders/a%2Fb?v=2")
	}
}

func TestAFixedValueIsHiddenAndHoldsAtOnce(t *testing.T) {
	s := newShop(t, "")
	assert.Contains(t, s.definition("listOrders"), `"shop"`)

	s.api.SetDocument("broken, so that no discovery can help")
	s.apply(", fixed: {shop: north}")
	assert.NotContains(t, s.definition("listOrders")+s.definition("createOrder"), `"shop"`, "north")
	s.bot.Call("shop__listOrders", `{"shop":"south"}`).Want(t, "invalid_arguments")
	s.bot.On(s.Instance()).Call("shop__listOrders", `{"tag":["a"]}`).Want(t, "ok")
	assert.Strings(t, s.api.TakeLines(), "GET /v1/orders?shop=north&tag=a")

	s.apply(", tools: {listOrders: {fixed: {shpo: north}}}")
	assert.Equal(t, s.definition("listOrders"), "")
	s.bot.Call("shop__listOrders", `{"shop":"south"}`).Want(t, "-32602")
}

func TestAnApprovalDoesNotCoverAnotherFixedValue(t *testing.T) {
	s := newShop(t, ", tools: {cancelOrder: {fixed: {id: '1'}}}")
	id := s.bot.Call("shop__cancelOrder", `{}`).Refusal().Text("approval")
	shown := func() string {
		a := assert.OK(api.Approval(t.Context(), s.API(gatetest.AdminToken), admin.Ref{ID: id}))(t)
		return a.Route + " " + string(a.Fixed) + " " + a.Obstacle
	}
	assert.Equal(t, shown(), `DELETE /orders/{id} {"id":"1"} `)
	s.Decide(id, true, "")
	s.apply(", tools: {cancelOrder: {fixed: {id: '2'}}}")
	assert.Equal(t, shown(), "  the tool's definition, or a value that is fixed for it, has changed")
	s.bot.Call("shop__cancelOrder", `{}`).Want(t, "approval_required")
	assert.Strings(t, s.api.TakeLines())
}

func TestOnlyADeclaredReadFollowsARedirect(t *testing.T) {
	s, elsewhere := newShop(t, ""), resttest.New(t, "")
	redirect := func(status int, to string) {
		s.api.Handle(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v1/moved" {
				http.Redirect(w, r, to, status)
			}
		})
	}
	for _, status := range []int{301, 302, 303, 307, 308} {
		redirect(status, "/v1/moved")
		s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "ok")
		assert.Contains(t, s.bot.Call("shop__createOrder", `{"item":"tea"}`).Want(t, "tool_error").Text(), "Location: /v1/moved", "may have run")
		s.bot.Call("shop__listOrders", `{}`).Want(t, "tool_error")
		assert.Strings(t, s.api.TakeLines(), "GET /v1/orders/1", "GET /v1/moved", "POST /v1/orders", "GET /v1/orders")
	}
	for _, to := range []string{elsewhere.URL + "/v1/moved", "/admin", "/v10/x", "/v1/%2e%2e/admin", "/v1/..%2Fadmin"} {
		redirect(http.StatusTemporaryRedirect, to)
		assert.Contains(t, s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "tool_error").Text(), "HTTP 307", "not followed")
		assert.Strings(t, append(s.api.TakeLines(), elsewhere.TakeLines()...), "GET /v1/orders/1")
	}
	redirect(http.StatusFound, "/v1/loop")
	s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "tool_error")
}

func TestARedirectedWriteKeepsNothingOfItsApproval(t *testing.T) {
	s := newShop(t, "")
	s.api.Handle(resttest.Reply(http.StatusTemporaryRedirect, "", "Location", "/v1/orders/2"))
	s.Decide(s.bot.Call("shop__cancelOrder", `{"id":"1"}`).Refusal().Text("approval"), true, "")
	s.bot.Call("shop__cancelOrder", `{"id":"1"}`).Want(t, "tool_error")
	s.bot.Call("shop__cancelOrder", `{"id":"1"}`).Want(t, "approval_required")
	assert.Strings(t, s.api.TakeLines(), "DELETE /v1/orders/1")
}

// net/http resends a GET, and a POST with an idempotency key, if a connection that it has used before closes without an answer.
func TestAWriteIsNotResentOnAConnectionThatWasReused(t *testing.T) {
	s := newShop(t, ", headers: {Idempotency-Key: one}")
	for tool, arguments := range map[string]string{"shop__listOrders": `{}`, "shop__createOrder": `{"item":"tea"}`} {
		s.api.Handle(nil)
		s.bot.Call(tool, arguments).Want(t, "ok")
		assert.Strings(t, s.api.Take()[0].Header["Transfer-Encoding"])
		s.api.Handle(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		s.bot.Call(tool, arguments).Want(t, "outcome_unknown")
		assert.Equal(t, len(s.api.Take()), 1, tool)
	}
}

func TestOnlyA5xxCountsForTheBreaker(t *testing.T) {
	s := newShop(t, ", breaker: {threshold: 2}")
	for _, status := range []int{400, 401, 403, 404, 409, 422, 429} {
		s.api.Handle(resttest.Reply(status, `{"detail": "no"}`, "Retry-After", "7"))
		assert.Contains(t, s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "tool_error").Text(), fmt.Sprint("HTTP ", status), "Retry-After: 7", `{"detail":"no"}`)
	}
	s.api.Handle(resttest.Reply(http.StatusInternalServerError, "a stack trace"))
	assert.NotContains(t, s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "upstream_error").Body, "stack trace")
	s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "upstream_error")
	s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "circuit_open")
}

func TestACallLoadsOnlyItsPartOfALargeCatalog(t *testing.T) {
	document, allowed := "openapi: 3.0.0\npaths:\n", []string{}
	for i := range 300 {
		document += fmt.Sprintf("  /r%d: {get: {operationId: r/%[1]d, description: %s}}\n", i, strings.Repeat("words ", 100))
		allowed = append(allowed, fmt.Sprint("r/", i))
	}
	g, big := gatetest.New(t), resttest.New(t, document)
	apply := func(allowed []string) {
		g.Apply(`
servers: [{id: big, enabled: true, %s, allow_tools: [%s]}]
tenants: [{id: acme, allow_servers: [big]}]
agents: [{id: bot, tenant: acme}]`, big.Entry(), strings.Join(allowed, ", "))
	}
	apply(allowed[:200])
	before := assert.OK(g.Catalogs.Head(t.Context(), "big"))(t)
	bot, parts := g.Client("bot").At("/mcp/servers/big"), assert.OK(g.Catalogs.Table.Query(t.Context(), store.Range{Partition: before.Blob.Beside("").Partition, From: "part"}))(t)
	assert.Equal(t, len(parts), before.Parts)

	// With its whole catalog out of reach, a new instance can call every pinned tool, and lists none.
	whole := assert.OK(g.Catalogs.Table.Get(t.Context(), before.Blob.Beside("0000")))(t)
	assert.NoError(t, g.Catalogs.Table.Delete(t.Context(), whole.Key, store.Always))
	cold := bot.On(g.Instance())
	for _, name := range allowed[:200] {
		cold.Call(name, `{}`).Want(t, "ok")
	}
	cold.Send("tools/list", `{}`).Want(t, "-32603")
	assert.OK(g.Catalogs.Table.Put(t.Context(), whole, store.Always))(t)

	// An instance whose head is stale finds the parts gone, and takes the whole.
	stale := bot.On(g.Instance())
	stale.Call("r/0", `{}`).Want(t, "ok")
	assert.NoError(t, g.Catalogs.Pin(t.Context(), "big", allowed, nil))
	assert.Equal(t, len(assert.OK(g.Catalogs.Table.Query(t.Context(), store.Range{Partition: whole.Partition, From: "part"}))(t)), 0)
	for _, name := range allowed[:20] {
		stale.Call(name, `{}`).Want(t, "ok")
	}
}

func TestAnMCPServerCannotBringABinding(t *testing.T) {
	g, s, client := gatetest.Setup{}.Start(t)
	s.SetTools(`{"name":"get","inputSchema":{"type":"object"},"mcpgate/request":{"method":"GET","path":"/{a}","parameters":[{"name":"a","in":"path"}]}}`)
	gatetest.Setup{Server: "accept_changes: true"}.Apply(g, s)
	client.Call("notes__get", `{}`).Want(t, "ok")
	gatetest.WantCalls(t, s, 1)
}

func TestACookieParameterCannotJoinTheCredentialsOwn(t *testing.T) {
	s := newShop(t, "")
	s.api.SetDocument(strings.Replace(resttest.Shop, "{name: shop, in: query,", "{name: session, in: cookie,", 1))
	assert.NoError(t, s.Secrets.Vault.Set(t.Context(), "cookie", `session={"user":"gateway"}`))
	s.apply(`, accept_changes: true, headers: {Cookie: "${secret:cookie}"}`)
	s.bot.Call("shop__listOrders", `{"session":"mine"}`).Want(t, "ok")
	assert.Equal(t, s.api.Take()[0].Header.Get("Cookie"), `session={"user":"gateway"}`)
}

func TestARESTToolKeepsNoEarlierConfigurationInMemory(t *testing.T) {
	s := newShop(t, "")
	entry := func() weak.Pointer[config.Server] {
		snapshot, _, err := s.Gateway.Snapshot(t.Context())
		assert.NoError(t, err)
		return weak.Make(snapshot.View.Server("shop"))
	}
	s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "ok")
	earlier := entry()
	assert.NoError(t, editConfig(s.Gate, func(d *config.Document) { d.Agents[0].Description = "changed" }))
	s.Clock.Advance(shortPause)
	s.bot.Call("shop__listOrders", "").Want(t, "ok")
	s.Settle()
	gatetest.CloseIdleConnections()
	s.Guard.Client(true).CloseIdleConnections()
	runtime.GC()
	runtime.GC()
	assert.Equal(t, []bool{earlier.Value() != nil, entry().Value() != nil}, []bool{false, true}, "kept")
}
