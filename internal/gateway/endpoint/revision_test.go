package endpoint_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestOfficialClientOfEachRevision(t *testing.T) {
	t.Parallel()
	g, _, client := setup{}.Start(t)
	for _, instance := range []*gatetest.Gate{g, g.Instance(gatetest.Buffered)} {
		for _, client.Revision = range wire.Revisions {
			session := client.On(instance).Official(nil)
			offered := session.InitializeResult()
			if offered.ProtocolVersion != string(client.Revision) || offered.ServerInfo.Name != "mcpgate" || offered.Capabilities.Tools.ListChanged {
				t.Errorf("%s: %s", client.Revision, wire.MustMarshal(offered))
			}
			listed, err := session.ListTools(t.Context(), nil)
			assert.NoError(t, err)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: listed.Tools[0].Name, Arguments: jsontext.Value(`{"a":1}`)})
			if err != nil || result.Content[0].(*mcp.TextContent).Text != `{"a":1}` {
				t.Fatalf("%s: %+v, %v", client.Revision, result, err)
			}
			if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "notes__hidden"}); err == nil {
				t.Errorf("%s: an unknown tool was called", client.Revision)
			}
			if _, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "mcpgate://status"}); err != nil {
				t.Errorf("%s: %v", client.Revision, err)
			}
		}
	}
}

func TestHandshakeSettlesOnARevisionThatHasOne(t *testing.T) {
	t.Parallel()
	_, _, client := setup{}.Start(t)
	for asked, want := range map[string]string{"2025-03-26": "2025-03-26", "2024-11-05": "2024-11-05", "2026-07-28": "2025-11-25", "2099-01-01": "2025-11-25"} {
		for _, header := range []string{"", asked} {
			reply := client.With(wire.HeaderRevision, header).Send("initialize", fmt.Sprintf(`{"protocolVersion":%q}`, asked))
			if reply.Result.Text("protocolVersion") != want || reply.Header.Get(wire.HeaderSession) == "" {
				t.Errorf("%s: %v %s", asked, reply.Header, reply.Body)
			}
		}
	}
	unknown := client.With(wire.HeaderRevision, "1999-01-01").Send("tools/list", "").WantStatus(t, http.StatusBadRequest).Want(t, "-32022")
	assert.Contains(t, unknown.Body, `"requested":"1999-01-01"`, `"supported":["2026-07-28",`)
}

func TestEachRevisionHasOnlyItsOwnMethods(t *testing.T) {
	t.Parallel()
	_, _, older := setup{}.Start(t)
	for _, method := range []string{"initialize", "ping", "logging/setLevel", "resources/subscribe", "tasks/list"} {
		older.Modern("").Send(method, "").WantStatus(t, http.StatusNotFound).Want(t, "-32601")
	}
	for _, method := range []string{"server/discover", "subscriptions/listen", "resources/subscribe", "tasks/update"} {
		older.Send(method, "").WantStatus(t, http.StatusOK).Want(t, "-32601")
	}
	assert.Contains(t, older.Modern("").Send("server/discover", "").Body, `"resultType":"complete"`, `"cacheScope":"private"`, `"ttlMs":0`, `"2025-03-26"`)
}

func TestHeadersMustMirrorTheBody(t *testing.T) {
	t.Parallel()
	_, s, older := setup{}.Start(t)
	client := older.Modern("")
	for _, test := range [][2]string{
		{wire.HeaderRevision, ""}, {wire.HeaderRevision, "2025-11-25"},
		{wire.HeaderMethod, ""}, {wire.HeaderMethod, "tools/list"}, {wire.HeaderMethod, "TOOLS/CALL"},
		{wire.HeaderName, ""}, {wire.HeaderName, "notes__get"}, {wire.HeaderName, "=?base64?!?="},
	} {
		client.With(test[0], test[1]).Call("notes__put", "").WantStatus(t, http.StatusBadRequest).Want(t, "-32020")
	}
	twice := client.With(wire.HeaderName, "notes__put")
	twice.Header.Add(wire.HeaderName, "notes__get")
	twice.Call("notes__put", "").Want(t, "-32020")
	client.With(wire.HeaderName, "mcpgate://other").Send("resources/read", `{"uri":"mcpgate://status"}`).Want(t, "-32020")

	bare := older.With(wire.HeaderRevision, "2026-07-28").With(wire.HeaderMethod, "tools/list")
	for _, params := range []string{"", `{"_meta":{"` + wire.MetaRevision + `":"2026-07-28"}}`} {
		bare.Send("tools/list", params).WantStatus(t, http.StatusBadRequest).Want(t, "-32602")
	}
	gatetest.WantCalls(t, s, 0)
	client.With(wire.HeaderName, "=?base64?bm90ZXNfX3B1dA==?=").Call("notes__put", "").Want(t, "ok")
}

func TestASubscriptionIsAcknowledgedEmptyAndEnds(t *testing.T) {
	t.Parallel()
	g, _, client := setup{}.Start(t)
	for _, instance := range []*gatetest.Gate{g, g.Instance(gatetest.Buffered)} {
		reply := client.On(instance).Modern("").Send("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`).Want(t, "ok")
		if len(reply.Notifications) != 1 || reply.Notifications[0].Method != "notifications/subscriptions/acknowledged" {
			t.Fatal(reply.Body)
		}
		const tag = `"` + wire.MetaSubscriptionID + `":1`
		assert.Contains(t, string(reply.Notifications[0].Params.JSON()), `"notifications":{}`, tag)
		assert.Contains(t, string(reply.Result.JSON()), `"resultType":"complete"`, tag)
	}
}
