// Package content makes and reads the text in MCP's results.
package content

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// TextBlock returns a block of text content.
func TextBlock(text string) jsontext.Value {
	return wire.Object{{Name: "type", Value: wire.Quote("text")}, {Name: "text", Value: wire.Quote(text)}}.JSON()
}

// UserMessage returns a prompt's message that is one block of text.
func UserMessage(text string) jsontext.Value {
	return wire.Object{{Name: "role", Value: wire.Quote("user")}, {Name: "content", Value: TextBlock(text)}}.JSON()
}

// TextResult returns a tool result that is one block of text.
func TextResult(text string) wire.Object {
	return wire.Object{{Name: "content", Value: wire.Array([]jsontext.Value{TextBlock(text)})}}
}

// ResultText returns the text of a tool result's content, one block a line.
func ResultText(result wire.Object) string {
	blocks, _ := wire.ParseArray(result.Get("content"))
	var lines []string
	for _, raw := range blocks {
		if block, _ := wire.ParseObject(raw); block.Text("type") == "text" {
			lines = append(lines, block.Text("text"))
		}
	}
	return strings.Join(lines, "\n")
}

// WithMeta returns result with one key of its _meta set.
func WithMeta(result wire.Object, key string, value jsontext.Value) wire.Object {
	return result.With("_meta", result.Object("_meta").With(key, value).JSON())
}

// WithoutMeta returns result less one key of its _meta, and less a _meta that held nothing else.
func WithoutMeta(result wire.Object, key string) wire.Object {
	meta := result.Object("_meta")
	switch {
	case meta.Get(key) == nil:
		return result
	case len(meta) == 1:
		return result.Without("_meta")
	}
	return result.With("_meta", meta.Without(key).JSON())
}

// WithText returns a tool result with one more block of text.
func WithText(result wire.Object, text string) wire.Object {
	blocks, _ := wire.ParseArray(result.Get("content"))
	return result.With("content", wire.Array(append(blocks, TextBlock(text))))
}
