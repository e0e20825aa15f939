package rest

import (
	"bytes"
	"net/http"
	"testing"
	"unicode/utf8"

	"mcpgate/internal/mcp/wire"
)

func FuzzAnyReplyIsAResultWithinItsLimit(f *testing.F) {
	f.Add(uint16(0), "application/json", "</next>", []byte(`{"n":9007199254740993,"a":["\u00e9"]}`), uint16(400))
	f.Add(uint16(204), "text/plain; charset=utf-16le", "", []byte("a\x00\xe9\x00"), uint16(20))
	f.Add(uint16(1), "image/png", "\xff", []byte("\x89PNG"), uint16(0))
	f.Add(uint16(0), "", "", []byte("\ufeff[1,2]"), uint16(900))
	f.Fuzz(func(t *testing.T, status uint16, contentType, link string, data []byte, room uint16) {
		limit := 64 + int(room)
		reply := Reply{Status: 200 + int(status%300), Header: http.Header{"Content-Type": {contentType}}, Body: data[:min(len(data), limit+1)]}
		if link != "" {
			reply.Header.Set("Link", link)
		}
		sent := bytes.Clone(reply.Body)
		result, start := new(Request).Result(reply, limit)
		if result == nil {
			if len(start) > limit || !bytes.HasPrefix(start, []byte(`{"result":{`)) {
				t.Fatalf("within %d bytes, the start is %q", limit, start)
			}
			return
		}
		encoded := result.JSON()
		if len(encoded) > limit || len(sent) > limit || !utf8.Valid(encoded) || !wire.IsStrict(encoded, maxStructuredDepth+2) {
			t.Fatalf("within %d bytes, %q became %q", limit, sent, encoded)
		}
		if failed := reply.Status >= 300 && reply.Status != http.StatusNotModified; result.True("isError") != failed {
			t.Fatalf("HTTP %d became %s", reply.Status, encoded)
		}
		if structured := result.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
			t.Fatalf("%q is structured as %s", sent, structured)
		}
	})
}
