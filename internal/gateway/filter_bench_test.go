package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// BenchmarkFilteredCall is a whole call with a result of 100 KB, so that the copies and the check of the schema count too.
func BenchmarkFilteredCall(b *testing.B) {
	const row = `{"id":48151623,"title":"The gateway sees every call","created_at":"2026-12-31T08:30:00Z","price":19.99,"url":"https://example.com/items/4711"},`
	rows := strings.Repeat(row, 100<<10/len(row))
	for _, c := range [][2]string{
		{"text", `{"content":[{"type":"text","text":"` + strings.Repeat("The gateway sees every call, as it did on 31 December 2026.\\n", 100<<10/61) + `%s"}]}`},
		{"structured", `{"content":[],"structuredContent":{"rows":[` + rows + `{"title":"%s"}]}}`},
	} {
		for _, with := range [][3]string{{"unfiltered", "", ""}, {"clean", "secret, card, iban, ssn, email", ""}, {"redacted", "secret, card, iban, ssn, email", address}} {
			b.Run(c[0]+"/"+with[0], func(b *testing.B) {
				g, s, result := gatetest.New(b), upstreamtest.New(b, upstreamtest.Stateless), fmt.Sprintf(c[1], with[2])
				s.SetTools(`{"name":"get","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"rows":{"type":"array","items":` +
					`{"type":"object","properties":{"id":{"type":"integer"},"title":{"type":"string"}}}}}}}`)
				s.Handle(call, func(c *upstreamtest.Call) { c.Reply(result) })
				client := gatetest.Setup{Server: "filters: [" + with[1] + "]"}.Apply(g, s)
				client.Call("notes__get", "").Want(b, "ok")
				b.ReportAllocs()
				for b.Loop() {
					client.Call("notes__get", "")
				}
			})
		}
	}
}
