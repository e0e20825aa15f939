package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestErrorCodesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	// What an older client and a 2026-07-28 one get, from an older server and from a 2026-07-28 one.
	want := map[int64][2]string{
		-32601: {"-32601 -32601", "-32601 -32601"},
		-32000: {"-32000 -32000", "-32000 -32000"},
		4001:   {"4001 4001", "4001 4001"},
		-32002: {"-32002 -32603", "-32002 -32603"},
		-32020: {"-32020 -32603", "upstream_error upstream_error"},
		-32050: {"-32050 -32603", "-32603 -32603"},
		-32500: {"-32500 -32603", "-32603 -32603"},
	}
	for era, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Modern} {
		g, s := gatetest.New(t), gatetest.Notes(t, flavour)
		client := gatetest.Setup{}.Apply(g, s)
		for code, outcomes := range want {
			s.Handle(call, func(c *upstreamtest.Call) { c.Fail(code, "its words") })
			older, modern := client.Call("notes__get", ""), client.Modern("").Call("notes__get", "").WantStatus(t, http.StatusOK)
			assert.Equal(t, older.Outcome()+" "+modern.Outcome(), outcomes[era], fmt.Sprint(flavour, code))
			if assert.Contains(t, modern.Body, "its words"); modern.Outcome() == "-32603" {
				assert.Contains(t, modern.Error.Message, fmt.Sprint(code))
			}
		}
	}
}

func TestAnUnknownResultTypeIsNoSuccess(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Modern)
	client := gatetest.Setup{}.Apply(g, s)
	for _, kind := range []string{`"deferred"`, `"task"`, `"Complete"`, `1`} {
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(`{"resultType":` + kind + `,"content":[]}`) })
		client.Call("notes__get", "").Want(t, "upstream_error")
		client.Modern("").Call("notes__put", "").Want(t, "outcome_unknown")
	}
}

func TestEveryResultNamesTheGateway(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), asking(t, wire.MethodElicit, 1)
	older := gatetest.Setup{Server: asks}.Apply(g, s)
	client := older.Modern(canDoAll)
	replies := []gatetest.Reply{client.Call("notes__get", ""), client.Call("notes__get", "[]"), client.At("/mcp/broker").Send("tools/list", "")}
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Reply(`{"content":[],"_meta":{"` + wire.MetaServerInfo + `":{"name":"theirs"}}}`)
	})
	for _, method := range []string{call, "tools/list", "prompts/list", "server/discover", "subscriptions/listen"} {
		replies = append(replies, client.Send(method, `{"name":"notes__get"}`))
	}
	for _, reply := range append(replies, client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"get"}`)) {
		assert.Equal(t, reply.Result.Object("_meta").Object(wire.MetaServerInfo).Text("name"), "mcpgate", reply.Body)
	}
	assert.Equal(t, string(older.Call("notes__get", "").Result.JSON()), `{"content":[]}`)
}

func TestAnErrorWithoutAnIDHasNone(t *testing.T) {
	t.Parallel()
	_, _, client := gatetest.Setup{}.Start(t)
	for _, reply := range []gatetest.Reply{client.Do(http.MethodPost, "{"), client.With("Authorization", "").Send("ping", "")} {
		assert.Contains(t, reply.Body, `"error"`)
		assert.NotContains(t, reply.Body, `"id"`)
	}
}

func TestAFirewallForbidsOneCallAndNotTheCredential(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Server: "breaker: {threshold: 1}"}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) { c.Status(http.StatusForbidden, "<html><h1>Request blocked</h1></html>") })
	client = client.With("Mcpgate-Run", "r")
	record := g.Recorded(func() {
		told := client.Call("notes__put", "").Want(t, "upstream_error").Text()
		assert.Contains(t, told, "forbade this call", "did not run")
		assert.NotContains(t, told, "credential")
	})
	assert.Contains(t, record.Error, "403", "Request blocked")
	s.Handle(call, nil)
	client.Call("notes__put", "").Want(t, "ok")
}
