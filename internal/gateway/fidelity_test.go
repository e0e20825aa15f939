package gateway_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestDataPassesUnchanged(t *testing.T) {
	t.Parallel()
	const (
		schema = `{"type":"object","properties":{"n":{"type":["integer","null"],"maximum":9007199254740993},"any":true,` +
			`"tree":{"$ref":"#/$defs/t"}},"$defs":{"t":{"type":"array","items":{"$ref":"#/$defs/t"}}},"definitions":{"x":{}}}`
		rest      = `,"title":"Get","inputSchema":` + schema + `,"outputSchema":{"type":"object"},"_meta":{"n":9007199254740993},"future":1.0}`
		arguments = `{"n":9007199254740993,"any":"\ud800 <&> \u00e9","e":1E+2}`
		result    = `{"content":[{"type":"hologram","depth":1e400},{"type":"text","text":"\udc00"}],` +
			`"structuredContent":{"n":9007199254740993},"isError":true,"_meta":{"n":-0.0},"future":[]}`
	)
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get"` + rest)
	s.Handle(call, func(c *upstreamtest.Call) { c.Reply(result) })
	client := gatetest.Setup{}.Apply(g, s)

	assert.Contains(t, client.Send("tools/list", "").Body, `{"name":"notes__get"`+rest)
	params := `"arguments":` + arguments + `,"_meta":{"k":9007199254740993},"future":{}}`
	reply := client.Do("POST", `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"notes__get",`+params+`}`)
	if want := `{"jsonrpc":"2.0","id":9007199254740993,"result":` + result + `}`; reply.Body != want {
		t.Errorf("got  %s\nwant %s", reply.Body, want)
	}
	assert.Contains(t, string(s.Requests(call)[0].Body), `{"name":"get",`+params)
}

// allowAll configures s as the server "s" with that allowlist, and returns a client that has it.
func allowAll(g *gatetest.Gate, s *upstreamtest.Server, allowed []string) gatetest.Client {
	g.Apply(`{servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: %s}],
  tenants: [{id: t, allow_servers: [s]}], agents: [{id: a, tenant: t}]}`, s.URL, wire.MustMarshal(allowed))
	return g.Client("a")
}

func TestPublicNames(t *testing.T) {
	t.Parallel()
	names := []string{"a.b", "a_b", "a__b", strings.Repeat("long", 17), strings.Repeat("long", 17) + "er", "搜索"}
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Modern)
	s.SetTools(gatetest.Tools(names...)...)
	s.Handle(call, func(c *upstreamtest.Call) { c.Text(c.Tool()) })
	client := allowAll(g, s, names).Modern("")
	public := client.Tools()
	for i, name := range names {
		if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`).MatchString(public[i]) {
			t.Errorf("%s is served as %s", name, public[i])
		}
		if got := client.Call(public[i], "").Want(t, "ok").Text(); got != name {
			t.Errorf("%s reached %s, want %s", public[i], got, name)
		}
		client.At("/mcp/servers/s").Call(name, "").Want(t, "ok")
	}
	allowAll(g, s, names[:1])
	assert.Strings(t, client.Tools(), public[0])
}

func TestTranslationBetweenRevisions(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Modern)
	s.SetTools(`{"name":"get","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`)
	s.Handle(call, func(c *upstreamtest.Call) { c.Reply(`{"resultType":"complete","content":[],"structuredContent":[1]}`) })
	older := gatetest.Setup{}.Apply(g, s)
	modern := older.Modern("")

	assert.Contains(t, modern.Send("tools/list", "").Body, `"outputSchema":{"type":"array"}`, `"resultType":"complete"`, `"cacheScope":"private"`, `"ttlMs":5000`)
	assert.NotContains(t, older.Send("tools/list", "").Body, "outputSchema", "resultType", "ttlMs")
	assert.Contains(t, modern.Call("notes__get", "").Body, `"structuredContent":[1]`)
	if got := older.Call("notes__get", "").Result.JSON(); string(got) != `{"content":[{"type":"text","text":"[1]"}]}` {
		t.Errorf("an older client got %s", got)
	}
}

func TestParamHeadersAreCheckedAndRebuilt(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Modern)
	s.SetTools(`{"name":"get","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`)
	older := gatetest.Setup{}.Apply(g, s)
	const arguments = `{"region":"eu,west"}`

	for _, wrong := range []string{"", "us"} {
		if reply := older.Modern("").With("Mcp-Param-Region", wrong).Call("notes__get", arguments).Want(t, "-32020"); reply.Status != 400 {
			t.Errorf("HTTP %d", reply.Status)
		}
	}
	older.Modern("").With("Mcp-Param-Region", "eu,west").Call("notes__get", arguments).Want(t, "ok")
	older.With("Mcp-Param-Region", "forged").Call("notes__get", arguments).Want(t, "ok")
	gatetest.WantCalls(t, s, 2)
	for _, sent := range s.Requests(call) {
		if sent.Header.Get("Mcp-Param-Region") != "eu,west" || sent.Header.Get("Mcp-Name") != "get" {
			t.Errorf("the upstream got %v", sent.Header)
		}
	}
}

func TestLargeRepliesAreCutAndStayValid(t *testing.T) {
	t.Parallel()
	const limit = 4096
	long := strings.Repeat(`é\"\n😀`, limit)
	for name, test := range map[string]struct {
		tool, result, outcome string
		keeps                 []string
	}{
		"text":          {"get", `{"content":[{"type":"text","text":"first"},{"text":"` + long + `","type":"text"}]}`, "ok", []string{"first", "é\"\n😀é"}},
		"image":         {"get", `{"content":[{"type":"text","text":"first"},{"type":"image","data":"` + strings.Repeat("A", 2*limit) + `"}]}`, "too_large", []string{"first", "An image"}},
		"structured":    {"get", `{"content":[{"type":"text","text":"first"}],"structuredContent":{"a":{"b":["` + long + `"]}}}`, "too_large", []string{"first", "structured content"}},
		"output schema": {"put", `{"content":[{"type":"text","text":"` + long + `"}],"structuredContent":{}}`, "too_large", []string{"😀"}},
		"tool error":    {"put", `{"isError":true,"content":[{"type":"text","text":"` + long + `"}]}`, "tool_error", []string{"😀"}},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
			s.SetTools(gatetest.Tools("get")[0], `{"name":"put","inputSchema":{"type":"object"},"outputSchema":{"type":"object"}}`)
			s.Handle(call, func(c *upstreamtest.Call) { c.Reply(test.result) })
			client := gatetest.Setup{Server: fmt.Sprint("max_response_bytes: ", limit)}.Apply(g, s)
			record := g.Recorded(func() {
				reply := client.Call("notes__"+test.tool, "").Want(t, test.outcome)
				assert.Contains(t, reply.Text(), append(test.keeps, "truncated at 4096 bytes")...)
				assert.NotContains(t, reply.Body, "\uFFFD", "AAAA", "structuredContent")
				var official mcp.CallToolResult
				if err := official.UnmarshalJSON(reply.Result.JSON()); err != nil || len(reply.Body) > limit {
					t.Errorf("%d bytes, %v", len(reply.Body), err)
				}
			})
			if !record.Truncated || record.Outcome != test.outcome {
				t.Errorf("recorded as %+v", record)
			}
		})
	}
}

func TestSecretsStayPut(t *testing.T) {
	t.Parallel()
	const (
		credential = "upstream/credential+4f9a1c7e"
		password   = "planted-password-77c1"
		token      = "ghp_plantedPlantedPlantedPlanted0123456789"
	)
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		g.Env["NOTES_TOKEN"] = credential
		client := gatetest.Setup{Server: "headers: {Authorization: 'Bearer ${NOTES_TOKEN}'}\nmax_response_bytes: 4096\nbreaker: {threshold: 100}"}.Apply(g, s)
		arguments := fmt.Sprintf(`{"password":%q,"note":"use %s"}`, password, token)
		escaped := strings.ReplaceAll(credential, "/", `\/`)

		var told strings.Builder
		for _, upstream := range []func(*upstreamtest.Call){
			func(c *upstreamtest.Call) { c.Text("you sent " + c.Header.Get("Authorization")) },
			func(c *upstreamtest.Call) {
				c.Reply(`{"content":[],"isError":true,"` + escaped + `":"` + escaped + `"}`)
			},
			func(c *upstreamtest.Call) { c.Fail(-32603, "bad token "+credential) },
			func(c *upstreamtest.Call) { c.Status(500, credential) },
			func(c *upstreamtest.Call) { c.Send(credential) },
			func(c *upstreamtest.Call) { c.Text(strings.Repeat(credential, 1000)) },
			func(c *upstreamtest.Call) {
				c.Writer.Header().Set("WWW-Authenticate", `Bearer realm="upstream-realm"`)
				c.Status(401, credential)
			},
			func(c *upstreamtest.Call) {
				c.Notify("notifications/progress", `{"progressToken":1,"progress":1,"message":"`+credential+`"}`)
				c.Notify("notifications/message", `{"level":"error","data":"`+credential+` `+token+`"}`)
				c.Text("done")
			},
		} {
			s.Handle(call, upstream)
			for _, tool := range []string{"get", "put", "delete", "nothing"} {
				reply := client.Send(call, fmt.Sprintf(`{"name":"notes__%s","arguments":%s,"_meta":{"progressToken":1}}`, tool, arguments))
				fmt.Fprint(&told, reply.Header, reply.Body)
			}
		}
		if sent := s.Requests(call)[0]; sent.Header.Get("Authorization") != "Bearer "+credential || !strings.Contains(string(sent.Body), password) {
			t.Fatalf("the upstream got %v %s", sent.Header, sent.Body)
		}
		assert.Contains(t, told.String(), "you sent ", "notifications/progress", "notifications/message")
		planted := []string{"upstream/cred", `upstream\/cred`, "4f9a1c7e", password, token, client.Key, "upstream-realm"}
		assert.NotContains(t, told.String(), planted...)
		assert.NotContains(t, string(wire.MustMarshal(g.Records())), planted...)
		assert.NotContains(t, g.Logs(), planted...)
		for _, sent := range s.Requests() {
			assert.NotContains(t, fmt.Sprint(sent.Header, string(sent.Body)), client.Key)
		}
	})
}

func TestEachCallerKeepsItsOwnSessionAcrossInstances(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	s.Handle(call, func(c *upstreamtest.Call) { c.Text(c.Session) })
	bot := gatetest.Setup{}.Apply(g, s)
	other, second := g.Client("other"), g.Instance()
	session := func(c gatetest.Client) string { return c.Call("notes__put", "").Want(t, "ok").Text() }

	first := session(bot)
	if session(bot.On(second)) != first || session(other.On(second)) == first {
		t.Error("sessions do not follow their callers")
	}
	s.Restart()
	if renewed := session(bot.On(second)); renewed == first || session(bot) != renewed {
		t.Error("the instances did not settle on one new session")
	}
}

func TestLongListsArePaged(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	var names, definitions []string
	for i := range 22 {
		names = append(names, fmt.Sprint("t", i))
		definitions = append(definitions, fmt.Sprintf(`{"name":"t%d","inputSchema":{"type":"object"},"description":%q}`, i, strings.Repeat("x", 200<<10)))
	}
	s.SetTools(definitions...)
	s.SetPageSize(5)
	client := allowAll(g, s, names).At("/mcp/servers/s")
	assert.Strings(t, client.Tools(), names...)
	client.Send("tools/list", `{"cursor":"9"}`).Want(t, "-32602")

	second := func(cursor string) gatetest.Reply {
		return client.Send("tools/list", fmt.Sprintf(`{"cursor":%q}`, cursor))
	}
	cursor := client.Send("tools/list", "").Result.Text("nextCursor")
	want := string(second(cursor).Result.Get("tools"))
	assert.Equal(t, strings.Count(want, `"name"`), 2, "tools on the second page")
	assert.Equal(t, string(second("1").Result.Get("tools")) == want, true, "a page's number")
	allowAll(g, s, names[3:])
	assert.Equal(t, string(second(cursor).Result.Get("tools")) == want, true, "after earlier tools were revoked")
	allowAll(g, s, names[:19])
	second(cursor).Want(t, "-32602")
}

func TestWhatWasNoSuccessIsNotCutIntoOne(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 8192)
	_, s, client := gatetest.Setup{Server: "max_response_bytes: 4096"}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) { c.Fail(-32603, "disk full "+long) })
	assert.Contains(t, client.Call("notes__put", "").Want(t, "upstream_error").Text(), "disk full")
	s.Handle(call, func(c *upstreamtest.Call) { c.Reply(`{"resultType":"input_required","requestState":"` + long + `"}`) })
	client.Call("notes__put", "").Want(t, "upstream_error")
}
