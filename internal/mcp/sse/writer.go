package sse

import (
	"bytes"
	"strings"
)

// KeepAlive is a comment line, which keeps proxies from closing a quiet stream (MCP 2026-07-28, Streamable
// HTTP, "Receiving Messages").
const KeepAlive = ": keep-alive\n\n"

// Append appends the encoded event to dst. A line break in the data arrives as
// a line feed, and one in the name is dropped, so neither can forge a field.
func (e Event) Append(dst []byte) []byte {
	if e.Name != "" {
		name := strings.ReplaceAll(strings.ReplaceAll(e.Name, "\n", ""), "\r", "")
		dst = append(append(append(dst, "event: "...), name...), '\n')
	}
	for data := e.Data; ; {
		dst = append(dst, "data: "...)
		end := lineEnd(data, 0)
		if end < 0 {
			return append(append(dst, data...), "\n\n"...)
		}
		dst = append(append(dst, data[:end]...), '\n')
		if bytes.HasPrefix(data[end:], []byte("\r\n")) {
			end++
		}
		data = data[end+1:]
	}
}
