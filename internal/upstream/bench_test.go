package upstream_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// BenchmarkSend times a warm call beside a bare HTTP exchange of the same bytes.
// Both figures include the server, which runs in the same process.
func BenchmarkSend(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		for _, framing := range []string{"json", "sse"} {
			server := httptest.NewServer(cannedReplies(size, framing))
			b.Cleanup(server.Close)
			name := strconv.Itoa(size) + "B/" + framing
			b.Run(name+"/bare", func(b *testing.B) { benchmarkBare(b, server) })
			for _, revision := range []wire.Revision{wire.Revision20251125, wire.Revision20260728} {
				b.Run(name+"/"+string(revision), func(b *testing.B) {
					cl, request := undetected(b, server.URL), echo()
					cl.target.Protocol = upstream.Protocol{Transport: config.TransportStreamable, Revision: revision}
					ctx := newDeadline()
					b.ReportAllocs()
					for b.Loop() {
						reply, err := cl.client.Send(ctx, cl.target, request)
						if err != nil {
							b.Fatal(err)
						}
						reply.Release()
					}
				})
			}
		}
	}
}

func benchmarkBare(b *testing.B, server *httptest.Server) {
	m := wire.Message{ID: wire.Quote("1"), Method: callTool, Params: echo().Params}
	body := m.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		response, err := server.Client().Post(server.URL, "application/json", bytes.NewReader(body))
		if err != nil {
			b.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}

func cannedReplies(size int, framing string) http.HandlerFunc {
	contentType, opening, closing := "application/json", "", ""
	if framing == "sse" {
		contentType, opening, closing = "text/event-stream", "event: message\ndata: ", "\n\n"
	}
	head := []byte(opening + `{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":"` + strings.Repeat("x", size) + `"}]},"id":`)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := wire.ParseReply(body)
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(head)
		_, _ = io.WriteString(w, string(m.ID)+"}"+closing)
	}
}
