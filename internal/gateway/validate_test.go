package gateway_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func startWithSchema(t *testing.T, schema string) (*gatetest.Gate, *upstreamtest.Server, gatetest.Client) {
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"find","inputSchema":{"type":"object","additionalProperties":` + schema + `}}`)
	s.Handle("tools/call", func(c *upstreamtest.Call) { c.Text("done") })
	g.Apply(`
servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: [find], read_only_tools: [find]}]
tenants: [{id: acme, allow_servers: [s]}]
agents: [{id: bot, tenant: acme}]`, s.URL)
	return g, s, g.Client("bot")
}

func TestValidArgumentsPassWhateverTheirWork(t *testing.T) {
	t.Parallel()
	forms := `{"items":{"type":"integer"},"type":["array","integer"]}`
	for _, operator := range []string{"and", "or", "nor", "xor", "not"} {
		forms = `{"type":"object","properties":{"of":{"$ref":"#/additionalProperties"},"op":{"const":"` + operator + `"}}},` + forms
	}
	_, _, bot := startWithSchema(t, `{"anyOf":[`+forms+`]}`)
	bot.Call("s__find", `{"a":`+strings.Repeat(`{"of":`, 12)+"1"+strings.Repeat(`,"op":"and"}`, 12)+"}").Want(t, "ok")
	bot.Call("s__find", `{"a":[`+strings.Repeat("1,", 1_500_000)+"1]}").Want(t, "ok")
}

func TestACheckThatGivesUpIsNotCalledInvalid(t *testing.T) {
	t.Parallel()
	g, s, bot := startWithSchema(t, `{"items":{"allOf":[`+strings.Repeat(`{"minimum":0},`, 999)+`{}]}}`)
	arguments := `{"a":[` + strings.Repeat("1,", 5000) + "1]}"
	assert.Contains(t, bot.Call("s__find", arguments).Want(t, "too_large").Text(), "Nothing was sent", "could not be checked", "steps")
	bot.Call("s__find", `{"a":[-1]}`).Want(t, "invalid_arguments")

	// All the time that this request has is held back for its record.
	hurried := g.Instance()
	hurried.Gateway.Reserve = time.Hour
	bot.Base = hurried.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
	assert.Contains(t, bot.Call("s__find", arguments).Want(t, "timeout").Text(), "while its arguments were checked")
	gatetest.WantCalls(t, s, 0)
}

func TestLargeArgumentsAreSentWholeAndRecordedMasked(t *testing.T) {
	t.Parallel()
	g, s, bot := startWithSchema(t, "true")
	arguments := `{"value":"hunter2-hunter2","text":"` + strings.Repeat("a ", 1<<19) + `","name":"password"}`
	record := g.Recorded(func() { bot.Call("s__find", arguments).Want(t, "ok") })
	if text := string(record.Arguments); !record.ArgumentsCut || strings.Contains(text, "hunter2") || !strings.Contains(text, "a a a") {
		t.Errorf("the record has %.100s", text)
	}
	if string(s.Requests("tools/call")[0].Params.Get("arguments")) != arguments {
		t.Error("the upstream got other arguments")
	}
}
