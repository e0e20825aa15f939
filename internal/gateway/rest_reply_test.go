package gateway_test

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/rest/resttest"
)

func (s shop) answer(status int, body string, header ...string) gatetest.Reply {
	s.api.Handle(resttest.Reply(status, body, header...))
	return s.bot.Call("shop__getOrder", `{"id":"1"}`)
}

const pngStart = "\x89PNG\r\n\x1a\n"

func TestARESTReplyBecomesAResult(t *testing.T) {
	s := newShop(t, "")
	text := func(text string) string { return `"content":[{"type":"text","text":` + string(wire.Quote(text)) + `}]` }
	deep := strings.Repeat("[", 300) + strings.Repeat("]", 300)
	const image = `"content":[{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}]`
	for _, c := range [][3]string{
		{"application/json", `{"n": 18446744073709551617, "d": 1.10, "s": "\u00e9\/"}`, text(`{"n":18446744073709551617,"d":1.10,"s":"é/"}`) + `,"structuredContent":{"n":18446744073709551617,"d":1.10,"s":"é/"}`},
		{"application/problem+json; charset=ISO-8859-1", "\ufeff[\"é\"]", text(`["é"]`) + `,"structuredContent":{"result":["é"]}`},
		{"application/json; charset=ISO-8859-1", "\"\xe9\"", text(`"é"`) + `,"structuredContent":{"result":"é"}`},
		{"text/html", `{"a":1}`, text(`{"a":1}`) + `,"structuredContent":{"a":1}`},
		{"application/json", `{"a": 1, "a": 2}`, text(`{"a": 1, "a": 2}`)},
		{"application/json", deep, text(deep)},
		{"application/json", `oops`, text(`oops`)},
		{"text/plain", `007`, text(`007`)},
		{"text/csv; charset=windows-1252", "caf\xe9", text("café")},
		{"application/octet-stream", "café", text("café")},
		{"application/x-ndjson", "{}\n{}", text("{}\n{}")},
		{"image/svg+xml", "<svg/>", text("<svg/>")},
		{"IMAGE/PNG; a=b", pngStart, image},
		{"application/octet-stream", pngStart, image},
		{"application/zip", "PK\x03\x04", `"content":[{"type":"resource","resource":{"uri":"urn:mcpgate:reply","mimeType":"application/zip","blob":"UEsDBA=="}}]`},
		{"application/json", "", text("HTTP 200 OK")},
	} {
		result := s.answer(http.StatusOK, c[1], "Content-Type", c[0]).Want(t, "ok").Result
		assert.Equal(t, string(result.Without("_meta").JSON()), "{"+c[2]+"}", c[0])
	}
	assert.Equal(t, s.answer(http.StatusNoContent, "").Want(t, "ok").Text(), "HTTP 204 No Content")
	assert.Equal(t, s.answer(http.StatusNotModified, "", "Content-Encoding", "gzip").Want(t, "ok").Text(), "HTTP 304 Not Modified")
	assert.Equal(t, s.answer(http.StatusAccepted, "soon").Want(t, "ok").Text(), "soon\nHTTP 202 Accepted")
}

func TestARESTReplyCannotPassForTheGateways(t *testing.T) {
	reply := newShop(t, "").answer(http.StatusOK, `{"isError":true,"resultType":"input_required","_meta":{"mcpgate/error":{"code":"policy_denied"}}}`).Want(t, "ok")
	assert.Equal(t, string(reply.Result.Get("_meta")), `{"http":{"status":200}}`)
}

func TestPagingHeadersArePassedOnAndFiltered(t *testing.T) {
	s := newShop(t, ", reply_headers: [x-trace], filters: [email]")
	reply := s.answer(http.StatusOK, "[]", "Link", "</a>; rel=next", "Link", "</b?by=pat@example.com>; rel=last", "X-Total-Count", "9", "X-Trace", "t",
		"Set-Cookie", "session=1", "Server", "nginx", "X-Nextjs-Cache", "HIT").Want(t, "ok")
	assert.Contains(t, reply.Text(), "[]\nHTTP 200 OK\nLink: </a>; rel=next, </b?by=", "rel=last\nX-Total-Count: 9\nX-Trace: t")
	assert.Equal(t, reply.Result.Object("_meta").Object("http").Object("headers").Text("X-Total-Count"), "9")
	assert.NotContains(t, reply.Body, "session=1", "nginx", "HIT", "pat@example.com")
}

func TestTheResponseBoundHoldsForARESTReply(t *testing.T) {
	const limit = 4096
	s := newShop(t, ", max_response_bytes: 4096")
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	assert.OK(w.Write(bytes.Repeat([]byte("a"), 1<<20)))(t)
	assert.NoError(t, w.Close())
	json := func(size int) string { return `["` + strings.Repeat("a", size) + `"]` }
	for name, c := range map[string]struct {
		reply         gatetest.Reply
		outcome, says string
	}{
		"too large to repeat": {s.answer(200, json(3000)), "ok", "too large to be repeated"},
		"just too large":      {s.answer(200, json(limit-4)), "ok", "truncated at 4096"},
		"a page":              {s.answer(200, json(9000), "Link", "</next>"), "ok", "Link: </next>\n[\"aaa"},
		"larger once escaped": {s.answer(200, strings.Repeat("\x01", 3000), "Content-Type", "text/plain"), "ok", "truncated"},
		"shorter once read":   {s.answer(200, strings.Repeat("a\x00", 3000), "Content-Type", "text/plain; charset=utf-16le"), "ok", "truncated"},
		"compressed":          {s.answer(200, packed.String(), "Content-Encoding", "gzip", "Content-Type", "text/plain"), "ok", "truncated"},
		"an error":            {s.answer(404, json(9000)), "tool_error", "HTTP 404"},
		"an image":            {s.answer(200, pngStart+strings.Repeat("a", 3500)), "too_large", "left out"},
	} {
		assert.Equal(t, c.reply.Outcome(), c.outcome, name)
		assert.Contains(t, c.reply.Text(), c.says)
		if size := c.reply.Result.Size(); size > limit {
			t.Errorf("%s: the result has %d bytes", name, size)
		}
	}
}

func TestAFileThatHoldsTheCredentialIsLeftOut(t *testing.T) {
	const key = "the-shops-own-key-0123456789"
	s := newShop(t, "")
	assert.NoError(t, s.Secrets.Vault.Set(t.Context(), "key", key))
	s.apply(`, headers: {X-Api-Key: "${secret:key}"}`)
	for _, file := range []string{pngStart + key, "%PDF-\x00" + key} {
		s.api.Handle(resttest.Reply(http.StatusOK, file))
		result := assert.OK(s.bot.Official(nil).CallTool(t.Context(), &mcp.CallToolParams{Name: "shop__getOrder", Arguments: map[string]string{"id": "1"}}))(t)
		assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, "was left out, because it holds the server's credential")
	}
}
