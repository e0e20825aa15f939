package content

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// ForRevision restates as text the blocks of a tool's or a prompt's result that a revision does not have, since
// its clients reject the whole result for one. Links came with 2025-06-18, and audio with 2025-03-26.
func ForRevision(result wire.Object, revision wire.Revision) wire.Object {
	if revision >= wire.Revision20250618 {
		return result
	}
	result = mapElements(result, "content", func(block wire.Object) jsontext.Value { return blockFor(block, revision) })
	return mapElements(result, "messages", func(message wire.Object) jsontext.Value {
		if block := blockFor(message.Object("content"), revision); block != nil {
			return message.With("content", block).JSON()
		}
		return nil
	})
}

// mapElements replaces the elements of an array for which change returns something.
func mapElements(result wire.Object, name string, change func(wire.Object) jsontext.Value) wire.Object {
	array := result.Get(name)
	if !bytes.Contains(array, []byte(`"resource_link"`)) && !bytes.Contains(array, []byte(`"audio"`)) {
		return result
	}
	elements, err := wire.ParseArray(array)
	if err != nil {
		return result
	}
	for i, element := range elements {
		object, _ := wire.ParseObject(element)
		if changed := change(object); changed != nil {
			elements[i] = changed
		}
	}
	return result.With(name, wire.Array(elements))
}

func blockFor(block wire.Object, revision wire.Revision) jsontext.Value {
	switch kind := block.Text("type"); {
	case kind == "resource_link":
		text := fmt.Sprintf("Resource %s: %s", cmp.Or(block.Text("title"), block.Text("name")), block.Text("uri"))
		if description := block.Text("description"); description != "" {
			text += "\n" + description
		}
		return TextBlock(text)
	case kind == "audio" && revision < wire.Revision20250326:
		return TextBlock(fmt.Sprintf("[mcpgate: audio (%s) was left out, since MCP %s has none.]", block.Text("mimeType"), revision))
	}
	return nil
}
