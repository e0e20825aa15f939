package gateway_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAListChangesOnlyTheNames(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	const tools = `{"name":"%[1]sget",` + anyObject + `},{"title":"\"name\":\"put\"",` + anyObject + `,"n\u0061me":"%[1]sput"}`
	first, second, _ := strings.Cut(strings.Replace(fmt.Sprintf(tools, ""), `},{"title"`, "}\n"+`{"title"`, 1), "\n")
	s.SetTools(first, second)
	client := gatetest.Setup{Tenant: "require_approval: none"}.Apply(g, s)

	for name, c := range map[string]gatetest.Client{"as JSON": client, "in a stream": client.With("Accept", "text/event-stream"), "with more members": client.Modern("")} {
		assert.Equal(t, string(c.Send(wire.MethodListTools, "").Result.Get("tools")), "["+fmt.Sprintf(tools, "notes__")+"]", name)
	}
	assert.Equal(t, string(client.At("/mcp/servers/notes").Send(wire.MethodListTools, "").Result.Get("tools")), "["+fmt.Sprintf(tools, "")+"]")
	assert.Equal(t, client.Do(http.MethodPost, `{"jsonrpc":"2.0","id":"}}","method":"resources/templates/list"}`).Body, `{"jsonrpc":"2.0","id":"}}","result":{"resourceTemplates":[]}}`)
}

// It measures the heap, so it does not run in parallel.
func TestListsAndCallsHoldEachDefinitionOnce(t *testing.T) {
	const callers, definitions = 20, 1 << 20
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get","_meta":{"text":"` + strings.Repeat("a", definitions-1024) + `"},` + anyObject + `}`)
	var agents string
	for n := range callers {
		agents += fmt.Sprintf("  - {id: a%d, tenant: acme}\n", n)
	}
	gatetest.Setup{Rest: agents}.Apply(g, s)
	var clients []gatetest.Client
	for n := range callers {
		clients = append(clients, g.Client(fmt.Sprint("a", n)))
		clients[n].Send("ping", "").Want(t, "ok")
	}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Pools empty in two steps.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}

	before := heap()
	assert.Strings(t, clients[0].Tools(), "notes__get")
	heap()
	g.ResetCounts()
	for _, c := range clients {
		assert.Strings(t, c.Tools(), "notes__get")
	}
	assert.Equal(t, g.ConfigTable.Reads(), 0, "reads for the other callers' lists")
	clients[0].Call("notes__get", "").Want(t, "ok")
	if g.Settle(); heap()-before > definitions*3/2 {
		t.Errorf("%d callers' lists and a call hold %d bytes, for %d bytes of definitions", callers, heap()-before, definitions)
	}
}

func TestCallersWithTheSameToolsKeepTheirOwnNeedOfApproval(t *testing.T) {
	t.Parallel()
	g, _, bot := gatetest.Setup{Rest: `rules: [{id: held, action: require_approval, cedar: 'forbid (principal == Agent::"bot", action, resource);'}]`}.Start(t)
	for want, c := range map[string]gatetest.Client{"true": bot, "false": g.Client("other")} {
		assert.Contains(t, c.At("/mcp/broker").Call("mcp_tool_schema", `{"server":"notes","tool":"get"}`).Text(), `"needs_approval":`+want)
		assert.Contains(t, c.At("/mcp/broker").Call("list_mcp_tools", `{"query":"put"}`).Text(), `"tool":"put"`)
	}
}
