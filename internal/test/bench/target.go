package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"time"

	"mcpgate/internal/mcp/wire"
)

// A target is one column: an MCP endpoint that leads to the upstream.
type target struct {
	name, url, key string

	header http.Header
	listed []byte // its tools/list, since each gateway has its own names
}

var transport = &http.Transport{MaxIdleConnsPerHost: callers, DisableCompression: true}

// connect waits until the target lists the upstream's tools. A peer can be started meanwhile.
func (t *target) connect(ctx context.Context) error {
	for began, told := time.Now(), false; ; time.Sleep(200 * time.Millisecond) {
		err := t.handshake(ctx)
		if err == nil || ctx.Err() != nil || time.Since(began) > 2*time.Minute {
			return err
		}
		if !told && time.Since(began) > 2*time.Second {
			told = true
			fmt.Fprintf(os.Stderr, "waiting for %s: %v\n", t.name, err)
		}
	}
}

func (t *target) handshake(ctx context.Context) error {
	if err := t.initialize(ctx); err != nil {
		return err
	}
	var reply bytes.Buffer
	_, err := t.post(ctx, t.request(benchCase{want: fillerName(toolCount - 1)}), 1, &reply)
	t.listed = reply.Bytes()
	return err
}

func (t *target) initialize(ctx context.Context) error {
	const revision = string(wire.Revision20251125)
	t.header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, wire.HeaderRevision: {revision}}
	if t.key != "" {
		t.header.Set("Authorization", "Bearer "+t.key)
	}
	var reply bytes.Buffer
	hello := `{"protocolVersion":"` + revision + `","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`
	header, err := t.post(ctx, request{method: "initialize", params: hello, want: "protocolVersion"}, 0, &reply)
	if err != nil {
		return err
	}
	if session := header.Get("Mcp-Session-Id"); session != "" {
		t.header.Set("Mcp-Session-Id", session)
	}
	_, err = t.post(ctx, request{method: "notifications/initialized", params: "{}"}, notification, &reply)
	return err
}

type request struct{ method, params, want string }

func (t *target) request(c benchCase) request {
	if c.tool == "" {
		return request{wire.MethodListTools, "{}", c.want}
	}
	name := regexp.MustCompile(`"[^"]*` + c.tool + `"`).Find(t.listed)
	return request{wire.MethodCallTool, fmt.Sprintf(`{"name":%s,"arguments":%s}`, name, arguments), c.want}
}

// notification stands for the id of a message that has none.
const notification = -1

// post sends one message and reads the whole reply.
func (t *target) post(ctx context.Context, r request, id int64, reply *bytes.Buffer) (http.Header, error) {
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":%s`, r.method, r.params)
	if id != notification {
		body = fmt.Appendf(body, `,"id":%d`, id)
	}
	sent, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(append(body, '}')))
	if err != nil {
		return nil, err
	}
	sent.Header = t.header
	response, err := transport.RoundTrip(sent)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply.Reset()
	if _, err := reply.ReadFrom(response.Body); err != nil {
		return nil, err
	}
	// A refusal is quick, and must not be timed as an answer.
	if response.StatusCode >= http.StatusMultipleChoices || !bytes.Contains(reply.Bytes(), []byte(r.want)) {
		return nil, fmt.Errorf("%s answered %s with HTTP %d: %.300q", t.name, r.method, response.StatusCode, reply)
	}
	return response.Header, nil
}
