//go:build interop

package rest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
)

const (
	shopKey = "interop-shop-key-0123456789"

	shopConfiguration = `
servers:
  - id: shop
    url: %s
    openapi: %[1]s/openapi.json
    network: private
    enabled: true
    headers: {X-Api-Key: "${SHOP_KEY}"}
    allow_tools: [list_orders, create_order, get_order, replace_order, delete_order, get_label, put_categories, pay, book, review, attach]
    read_only_tools: [list_orders, get_order, get_label]
tenants: [{id: acme, allow_servers: [shop]}]
agents: [{id: bot, tenant: acme, key: "${AGENT_KEY}"}]
`
)

// An errand is a call, what FastAPI must parse of it, and a part of the result. If parsed is empty, no route may run.
type errand struct {
	tool, arguments, parsed, says string
	fails                         bool
}

const succeeds, fails = false, true

var errands = []errand{
	{"get_order", `{"id":"A 17+é%41?#","x-trace":"a b, c","region":"north"}`, `get_order('A 17+é%41?#', 'a b, c', 'north')`, `{"id":"A 17+é%41?#","note":null}`, succeeds},
	{"get_order", `{"id":"1","region":"YWJj/+8=:a@b"}`, `get_order('1', None, 'YWJj/+8=:a@b')`, `"id":"1"`, succeeds},
	{"list_orders", `{"tag":["a,b","c&page=9","d +"],"status":"paid","gift":false}`, `list_orders(['a,b', 'c&page=9', 'd +'], <Status.PAID: 'paid'>, False, 1)`, `[{"id":"1"`, succeeds},
	{"list_orders", `{"status":null}`, `list_orders(None, None, None, 1)`, `/orders?page=2>; rel="next"`, succeeds},
	{"list_orders", `{"page":2}`, `list_orders(None, None, None, 2)`, `[{"id":"2"`, succeeds},
	{"list_orders", `{"page":2.0}`, `list_orders(None, None, None, 2)`, `[{"id":"2"`, succeeds},
	{"get_order", `{"id":"1","x-trace":" padded"}`, "", "begin or end with a space", fails},
	{"list_orders", `{"status":"lost"}`, "", "status", fails},
	{"replace_order", `{"id":"p","query_id":2,"body_id":"b","note":null}`, `replace_order('p', 2, Order(id='b', note=None))`, `"id":"b"`, succeeds},

	{"put_categories", `{"name":"a","children":[{"name":"b","children":[{"name":"c"}]}]}`,
		`put_categories(Category(name='a', children=[Category(name='b', children=[Category(name='c', children=[])])]))`, `"name":"c"`, succeeds},
	{"put_categories", `{"name":"a","children":[{"name":"b","children":[{"name":3}]}]}`, "", "children", fails},
	{"pay", `{"method":{"kind":"transfer","iban":"DE02"}}`, `pay(Transfer(kind='transfer', iban='DE02'))`, "null", succeeds},
	{"pay", `{"method":{"kind":"card","iban":"DE02"}}`, "", "method", fails},
	{"book", `{"account":9007199254740993,"rate":0.1000000000000000000001,"serial":18446744073709551617,"amount":1234567890.1234567890123456789}`,
		`book(9007199254740993, Decimal('0.1000000000000000000001'), Entry(serial=18446744073709551617, amount=Decimal('1234567890.1234567890123456789')))`,
		`{"serial":18446744073709551619,"amount":1234567890.1234567890123456789}`, succeeds},

	{"review", `{"text":"5 + 5 & é\nstars=1","stars":5,"topics":["a","b,c"]}`, `review('5 + 5 & é\nstars=1', 5, ['a', 'b,c'])`, "null", succeeds},
	{"attach", `{"title":"é","file":"one\r\n--two"}`, `attach('é', ('file', 'application/octet-stream', b'one\r\n--two'))`, "null", succeeds},
	{"attach", `{"title":"t","file":{"filename":"é 1.png","media_type":"image/png","base64":"AP8="},"more":["x",{"filename":"y.txt","text":""}]}`,
		`attach('t', ('é 1.png', 'image/png', b'\x00\xff'), ('more', 'application/octet-stream', b'x'), ('y.txt', 'application/octet-stream', b''))`, "null", succeeds},

	{"get_label", `{"id":"1"}`, `get_label('1')`, "image/png \x89PNG", succeeds},
	{"get_order", `{"id":"missing"}`, `get_order('missing', None, None)`, "HTTP 404 Not Found\n\n" + `{"detail":"no such order"}`, fails},
	{"create_order", `{"id":"1","note":"NOW"}`, "", "HTTP 422", fails},
	{"create_order", `{"id":"18"}`, `create_order(Order(id='18', note=None))`, "Location: /orders/18\n[mcpgate: the redirect was not followed. The call may have run", fails},

	// Starlette decodes a path before it routes. Of the routes that these would reach, none is allowed.
	{"replace_order", `{"id":"17/refund","body_id":"b"}`, "", "another operation", fails},
	{"replace_order", `{"id":"17/refund/","body_id":"b"}`, "", "with a slash", fails},
	{"get_order", `{"id":"export"}`, "", "another operation", fails},
	{"get_order", `{"id":"export\n"}`, `get_order('export\n', None, None)`, "export", succeeds},
	{"get_order", `{"id":".."}`, "", `".."`, fails},
	{"get_order", `{"id":"../parsed"}`, "", `".."`, fails},
	{"get_order", `{"id":""}`, "", "empty", fails},
	{"get_order", `{"id":"a/b"}`, "", "HTTP 404", fails},
}

type shop struct {
	url     string
	session *mcp.ClientSession
}

func TestFastAPI(t *testing.T) {
	t.Parallel()
	address := interop.FreeAddress(t)
	interop.Start(t, interop.Command(t, "python", assert.Must(filepath.Abs("testdata/shop.py")), address.Port, shopKey)).AwaitPort(address)
	gateway := interop.Serve(t, interop.FreeAddress(t), fmt.Sprintf(shopConfiguration, address.URL()), func(cmd *exec.Cmd) {
		cmd.Env = append(cmd.Env, "SHOP_KEY="+shopKey)
	})
	legacy := gatetest.NewClient(t, gateway.URL, interop.AgentKey)
	for _, client := range []gatetest.Client{legacy, legacy.Modern(`{}`)} {
		s := shop{address.URL(), client.Official(nil)}
		for _, e := range errands {
			s.run(t, e)
		}

		deletion := errand{"delete_order", fmt.Sprintf(`{"id":%q}`, client.Revision), "", "approv", fails}
		refusal, _ := s.run(t, deletion).Meta["mcpgate/error"].(map[string]any)
		interop.Run(t, gateway.Command(t, "approvals", "approve", fmt.Sprint(refusal["approval"])))
		s.run(t, errand{deletion.tool, deletion.arguments, fmt.Sprintf("delete_order('%s')", client.Revision), "HTTP 204 No Content", succeeds})
	}

	// Go's client reads structured content as floats, and Python's keeps an integer.
	s := shop{url: address.URL()}
	job := fmt.Sprintf(`{"url":"%s/mcp","era":"modern","key":%q,"calls":[{"name":"shop__book","arguments":{"account":1,"rate":2,"serial":9007199254740993,"amount":0.5}}]}`,
		gateway.URL, interop.AgentKey)
	report := interop.Run(t, interop.Command(t, "python", interop.Script(t, "client.py"), job))
	assert.Contains(t, report, `"structuredContent":{"serial":9007199254740995,"amount":0.5}`, `"name":"shop__put_categories"`)
	assert.NotContains(t, report, "X-Api-Key", "refund_order")
	assert.Equal(t, s.parsed(t), `book(1, Decimal('2'), Entry(serial=9007199254740993, amount=Decimal('0.5')))`)
}

func (s shop) run(t *testing.T, e errand) *mcp.CallToolResult {
	t.Helper()
	result := assert.OK(s.session.CallTool(t.Context(), &mcp.CallToolParams{Name: "shop__" + e.tool, Arguments: json.RawMessage(e.arguments)}))(t)
	var text strings.Builder
	for _, block := range result.Content {
		switch block := block.(type) {
		case *mcp.TextContent:
			text.WriteString(block.Text)
		case *mcp.ImageContent:
			text.WriteString(block.MIMEType + " " + string(block.Data))
		}
	}
	if parsed := s.parsed(t); parsed != e.parsed || result.IsError != e.fails || !strings.Contains(text.String(), e.says) {
		t.Errorf("%s %s: FastAPI parsed %q, and the result is %q (an error: %t); want %q and %q", e.tool, e.arguments, parsed, &text, result.IsError, e.parsed, e.says)
	}
	return result
}

// parsed returns the routes that have run since it was last called, each with its values as Python writes them.
func (s shop) parsed(t *testing.T) string {
	request := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/parsed", nil))
	request.Header.Set("X-Api-Key", shopKey)
	response, err := http.DefaultClient.Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	var notes []string
	assert.NoError(t, json.NewDecoder(response.Body).Decode(&notes))
	return strings.Join(notes, "\n")
}
