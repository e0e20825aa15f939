package soak

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const mebibyte = 1 << 20

// within fails if act allocates more than so many MiB, or is not refused in the words given. It counts
// the whole process, and memory that was freed again too, so it bounds both the peak and the work.
func within(t *testing.T, name string, mebibytes uint64, says string, act func() string) {
	t.Run(name, func(t *testing.T) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := act()
		runtime.ReadMemStats(&after)
		if !strings.Contains(got, says) {
			t.Errorf("got %.500s, want %q in it", got, says)
		}
		allocated := after.TotalAlloc - before.TotalAlloc
		if t.Logf("%.1f MiB", float64(allocated)/mebibyte); allocated > mebibytes*mebibyte {
			t.Errorf("that is over the %d MiB allowed", mebibytes)
		}
	})
}

// limited starts a gateway with the default limits, but for a smaller bound on replies.
func limited(t *testing.T) (*gatetest.Gate, *upstreamtest.Server, gatetest.Client) {
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	g.Apply(`
servers: [{id: s, url: %q, network: private, enabled: true, timeout: 5m, max_response_bytes: 1MiB, allow_tools: [echo], read_only_tools: [echo]}]
tenants: [{id: acme, allow_servers: [s]}]
agents: [{id: bot, tenant: acme}]`, s.URL)
	bot := g.Client("bot")
	bot.Call("s__echo", "").Want(t, "ok")
	return g, s, bot
}

// endless is a body with no end.
type endless byte

func (e endless) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = byte(e)
	}
	return len(into), nil
}

func gzipped(start string, mebibytes int64) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = io.Copy(packer, io.MultiReader(strings.NewReader(start), io.LimitReader(endless(' '), mebibytes*mebibyte)))
	_ = packer.Close() // A buffer takes everything.
	return packed.Bytes()
}

func TestRequestsBeyondALimit(t *testing.T) {
	g, s, bot := limited(t)
	s.Reset()
	// The handler is called directly: over a socket, a client that is still sending may never see the answer.
	post := func(path, key string, body io.Reader, header ...string) func() string {
		return func() string {
			request, response := httptest.NewRequest(http.MethodPost, g.URL+path, body), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer "+key)
			request.Header.Set("Content-Type", "application/json")
			for pair := range slices.Chunk(header, 2) {
				request.Header.Set(pair[0], pair[1])
			}
			g.Handler().ServeHTTP(response, request)
			return response.Body.String()
		}
	}
	mcp := func(body string, header ...string) func() string {
		return post("/mcp", bot.Key, strings.NewReader(body), header...)
	}
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__echo","arguments":{"a":`
	const nearly = 4*mebibyte - 1000

	within(t, "a body over the limit", 1, "over the limit of 4194304 bytes", mcp(strings.Repeat(" ", 4*mebibyte+1)))
	within(t, "an endless body", 40, "over the limit of 4194304 bytes", post("/mcp", bot.Key, endless(' ')))
	within(t, "an endless body with no key", 1, `"error"`, post("/mcp", "", endless(' ')))
	within(t, "an endless body for the admin API", 40, "larger than 5 MiB", post("/v1/mcp/servers", gatetest.AdminToken, endless(' ')))
	within(t, "four million levels", 40, "deeper than 128", mcp(call+strings.Repeat("[", nearly)))
	within(t, "four million levels in a batch", 40, `"error"`, mcp(strings.Repeat("[", nearly)))
	within(t, "a batch of two million", 40, "from 1 to 16 members", mcp("["+strings.Repeat("0,", nearly/2)+"0]"))
	within(t, "a compression bomb", 1, "Parse error", mcp(string(gzipped(call, 16)), "Content-Encoding", "gzip"))
	if s.Count() != 0 {
		t.Error("a refused request reached the upstream")
	}
	bot.Call("s__echo", "").Want(t, "ok")
}

func TestRepliesBeyondALimit(t *testing.T) {
	_, s, bot := limited(t)
	answered := func(answer func(*upstreamtest.Call)) func() string {
		return func() string {
			s.Handle(wire.MethodCallTool, answer)
			reply := bot.Call("s__echo", "")
			return reply.Outcome() + " " + reply.Body[max(0, len(reply.Body)-400):]
		}
	}
	neverEnding := func(mediaType, start string, with byte) func() string {
		return answered(func(c *upstreamtest.Call) {
			c.Writer.Header().Set("Content-Type", mediaType)
			c.Status(http.StatusOK, "")
			_, _ = io.Copy(c.Writer, io.MultiReader(strings.NewReader(start), endless(with))) // until the gateway hangs up
		})
	}
	const text = `{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":"`
	bomb := gzipped(text, 16)

	within(t, "an endless JSON reply", 40, "truncated at 1048576 bytes", neverEnding("application/json", text, 'x'))
	within(t, "an endless SSE line", 40, "truncated at 1048576 bytes", neverEnding("text/event-stream", "data: "+text, 'x'))
	within(t, "endless levels", 40, "truncated at 1048576 bytes", neverEnding("application/json", `{"jsonrpc":"2.0","result":{"structuredContent":`, '['))
	within(t, "a compression bomb", 40, "truncated at 1048576 bytes", answered(func(c *upstreamtest.Call) {
		c.Writer.Header().Set("Content-Encoding", "gzip")
		c.Status(http.StatusOK, string(bomb))
	}))
	s.Handle(wire.MethodCallTool, nil)
	bot.Call("s__echo", "").Want(t, "ok")
}

func TestCatalogsBeyondALimit(t *testing.T) {
	g, s, _ := limited(t)
	listed := func(tools string) func() string {
		reply := `,"result":{"tools":[` + tools + `]}}`
		return func() string {
			s.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
				c.Status(http.StatusOK, `{"jsonrpc":"2.0","id":`+string(c.ID))
				_, _ = io.WriteString(c.Writer, reply)
			})
			found, err := api.RefreshServer(t.Context(), g.API(gatetest.AdminToken), admin.Ref{ID: "s"})
			return fmt.Sprint(found.Tools, err)
		}
	}
	within(t, "100,000 tools", 40, "more than 5000", listed(repeated(100_000, `{"name":"t%d"}`, ",")))
	within(t, "a schema of 900 KB", 40, "262144", listed(`{"name":"echo","inputSchema":{"type":"object","enum":[`+strings.Repeat("0,", 450_000)+`0]}}`))
	within(t, "a schema of 5,000 levels", 10, "nested deeper", listed(`{"name":"echo","inputSchema":`+strings.Repeat(`{"not":`, 5000)+"{}"+strings.Repeat("}", 5001)))
}

func TestConfigurationsBeyondALimit(t *testing.T) {
	parsed := func(text string) func() string {
		data := []byte(text)
		return func() string {
			_, err := configfile.Parse("limit.yaml", data, config.Environment{})
			return fmt.Sprint(err)
		}
	}
	bomb := "x-0: &a0 [x, x]\n"
	for i := 1; i < 64; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	within(t, "2,000 servers", 40, "limit is 500", parsed("servers:\n"+repeated(2000, "- {id: s%d, url: 'https://s.example.com'}", "\n")))
	within(t, "an alias bomb", 100, "aliases are expanded", parsed(bomb))
	within(t, "a million levels", 40, "nested more than", parsed(strings.Repeat("[", 1_000_000)))
	within(t, "a million levels of YAML", 40, "depth", parsed("servers: "+strings.Repeat("[", 1_000_000)))
	within(t, "a file of 17 MiB", 1, "larger than 16 MiB", parsed(strings.Repeat("#", 17*mebibyte)))
}

func repeated(count int, format, separator string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}
