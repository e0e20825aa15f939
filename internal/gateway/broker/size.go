package broker

import (
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// characters measures JSON values against a limit. White space and escapes do not count toward
// passing it, since some servers write each Chinese character as six.
func characters(limit int, values ...jsontext.Value) (count int) {
	for _, value := range values {
		count += utf8.RuneCount(value)
	}
	if count <= limit {
		return count
	}
	count = 0
	for _, value := range values {
		plain := value.Clone()
		_ = plain.Format(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // Only an absent value fails.
		count += utf8.RuneCount(plain)
	}
	return count
}

// resultSize measures a result's content against a limit. Servers repeat structured content as text
// (MCP, Tools: Structured Content), and a client shows its model one of the two, so only the longer counts.
// repeated reports that it found such a copy.
func resultSize(result wire.Object, limit int) (size int, repeated bool) {
	structured := result.Get("structuredContent")
	size = characters(limit, result.Get("content"), structured)
	if size <= limit || structured == nil {
		return size, false
	}
	blocks, _ := wire.ParseArray(result.Get("content"))
	parts, copied := partsOf(structured, len(blocks)), 0
	for i, raw := range blocks {
		block, _ := wire.ParseObject(raw)
		if text := block.Text("text"); block.Text("type") == "text" && (parts.take(jsontext.Value(text)) || parts.take(block.Get("text"))) {
			blocks[i], copied = block.With("text", wire.Quote("")).JSON(), copied+utf8.RuneCountInString(text)
		}
	}
	return characters(0, wire.Array(blocks)) + max(characters(0, structured), copied), copied > 0
}

// parts counts JSON values by their normal form.
type parts map[string]int

// partsOf returns what a text may be a copy of: the whole, a member such as the "result" in which
// frameworks wrap a value, or an item of such a list, of which they write one to a block.
func partsOf(structured jsontext.Value, blocks int) parts {
	root, _ := wire.ParseNode(structured)
	values := []wire.Node{root}
	for _, member := range root.Members() {
		values = append(values, member)
	}
	found := parts{}
	for _, value := range values {
		found[normalForm(value.Raw())]++
		for i, item := range value.Items() {
			if i == blocks {
				break
			}
			found[normalForm(item.Raw())]++
		}
	}
	delete(found, "")
	return found
}

// take reports whether value is among the parts, and uses that part up.
func (p parts) take(value jsontext.Value) bool {
	key := normalForm(value)
	p[key]--
	return p[key] >= 0
}

// normalForm is the same however a value is spelt, 1.0 or 1, and is "" for what is not JSON.
func normalForm(value jsontext.Value) string {
	if value = value.Clone(); value.Canonicalize() != nil {
		return ""
	}
	return string(value)
}
