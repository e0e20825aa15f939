package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const getNote = `{"server":"notes","tool":"get"}`

func TestResultsAreWholeOrMarkedExcerpts(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	through := func(result string) (reply gatetest.Reply, truncated bool) {
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(result) })
		record := g.Recorded(func() { reply = client.At(path).Call("call_mcp_tool", getNote) })
		return reply, record.Truncated
	}
	for _, result := range []string{
		`{"content":[{"type":"image","data":"AAAA","mimeType":"image/png"}],"structuredContent":{"n":9007199254740993}}`,
		`{"content":[{"type":"text","text":"` + strings.Repeat(`\u706b`, 5900) + `"}]}`,
	} {
		if reply, truncated := through(result); string(reply.Result.JSON()) != result || truncated {
			t.Errorf("got %.300s", reply.Body)
		}
	}
	long := strings.Repeat("火", 6000)
	for result, keeps := range map[string]string{
		`{"content":[{"type":"text","text":"` + long + `"}],"isError":true}`: `"isError":true`,
		`{"content":[],"structuredContent":{"a":"` + long + `"}}`:            "火火",
		`{"content":[{"type":"image","data":"` + long + `"}]}`:               "holds no text",
	} {
		reply, truncated := through(result)
		assert.Contains(t, reply.Body, keeps, "mcpgate: truncated", `"max_result_chars":6000`)
		assert.NotContains(t, reply.Body, "structuredContent")
		if size := utf8.RuneCountInString(reply.Text()); size > 6000 || !truncated {
			t.Errorf("%d characters, recorded as truncated: %v", size, truncated)
		}
	}
}

func TestACutRefusalDoesNotSayThatTheCallRan(t *testing.T) {
	t.Parallel()
	_, _, client := gatetest.Setup{Rest: "settings: {broker: {max_result_chars: 300}}"}.Start(t)
	text := client.At(path).Call("call_mcp_tool", `{"server":"notes","tool":"delete"}`).Want(t, "approval_required").Text()
	assert.Contains(t, text, "was not sent", "mcpgate: truncated")
	assert.NotContains(t, text, "The call ran")
}

func TestACopyIsCountedOnce(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{}.Start(t)
	a, b := strings.Repeat("a", 2500), strings.Repeat("b", 2500)
	for name, test := range map[string]struct {
		structured string
		texts      []string
		whole      bool
	}{
		"the same":         {`{"a":"` + a + b + `"}`, []string{`{"a":"` + a + b + `"}`}, true},
		"spelt otherwise":  {`{"n":1,"a":"` + a + b + `"}`, []string{"Found it.", `{ "a": "` + a + b + `", "n": 1.0 }`}, true},
		"a wrapped text":   {`{"result":"` + a + b + `"}`, []string{a + b}, true},
		"a wrapped list":   {`{"result":[{"a":"` + a + `"},"` + b + `"]}`, []string{`{"a": "` + a + `"}`, b}, true},
		"no copy":          {`{"result":"` + a + b + `"}`, []string{b + a}, false},
		"a copy and more":  {`{"result":"` + a + b + `"}`, []string{a + b, a}, false},
		"copied too often": {`{"result":"` + a + `"}`, []string{a, a, a}, false},
		"a padded copy":    {`{"n":1}`, []string{`{"n":` + strings.Repeat(" ", 6000) + `1}`}, false},
	} {
		var blocks []string
		for _, text := range test.texts {
			blocks = append(blocks, fmt.Sprintf(`{"type":"text","text":%q}`, text))
		}
		result := `{"content":[` + strings.Join(blocks, ",") + `],"structuredContent":` + test.structured + `}`
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(result) })
		reply := client.At(path).Call("call_mcp_tool", getNote)
		if (string(reply.Result.JSON()) == result) != test.whole || strings.Contains(reply.Body, "mcpgate: truncated") == test.whole {
			t.Errorf("%s: got %.200s", name, reply.Body)
		}
	}
}

func TestAnExcerptKeepsItsLinks(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{Server: "max_response_bytes: 40000"}.Start(t)
	client = client.At(path)
	answer := func(blocks string) {
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(`{"content":[` + blocks + `]}`) })
	}
	long := strings.Repeat("x", 7000)
	const link = `{"type":"resource_link","uri":"https://example.com/all","name":"all","description":"Every row."}`
	embedded := func(text string) string {
		return `{"type":"resource","resource":{"uri":"https://example.com/file","text":"Start ` + text + `"}}`
	}

	answer(embedded(long) + "," + link)
	result, err := client.Official(nil).CallTool(t.Context(), &mcp.CallToolParams{Name: "call_mcp_tool", Arguments: jsontext.Value(getNote)})
	if err != nil || len(result.Content) != 3 {
		t.Fatalf("%+v, %v", result, err)
	}
	assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, "Start xxx", "mcpgate: truncated")
	assert.Contains(t, result.Content[1].(*mcp.ResourceLink).URI, "example.com/file")
	assert.Equal(t, result.Content[2].(*mcp.ResourceLink).Description, "Every row.")

	answer(strings.Repeat(link+",", 100) + `{"type":"text","text":"` + long + `"}`)
	reply := client.Call("call_mcp_tool", getNote)
	kept := strings.Count(reply.Body, "resource_link")
	assert.Contains(t, reply.Text(), long[:2500], fmt.Sprintf("Links left out: %d.", 100-kept))
	if size := len(reply.Result.Get("content")); kept < 20 || size > 6100 {
		t.Errorf("%d links in %d characters", kept, size)
	}

	answer(embedded(strings.Repeat(long, 6)))
	assert.Contains(t, client.Call("call_mcp_tool", getNote).Body, "example.com/file", "Start xxx", `{"max_response_bytes":40000,"max_result_chars":6000}`)
	client.Revision = wire.Revision20250326
	reply = client.Call("call_mcp_tool", getNote)
	assert.Contains(t, reply.Text(), "example.com/file")
	assert.NotContains(t, reply.Body, "resource_link")
}
