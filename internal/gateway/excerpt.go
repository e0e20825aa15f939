package gateway

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// markerRoom keeps a cut result, marker and all, within the server's bound.
const markerRoom = 640

// What the marker of a cut result says that it has lost, here and in the broker.
const (
	LostBinary     = "An image, audio or file was left out"
	LostStructured = "Its structured content was left out"
	LostAll        = "None of it could be kept"
)

// excerpt makes a valid result from the first bytes of a reply that was too
// large: the blocks that arrived whole, the start of a text that did not, and a marker.
// It is a refusal if what was lost is of no use in part.
func (c *call) excerpt(p plan, start []byte) (wire.Object, error) {
	m, limit := c.method, p.Server.MaxResponseBytes
	marker := fmt.Sprintf("[mcpgate: the reply was truncated at %d bytes. The call ran. To see the rest, ask for less at a time.]", limit)
	tooLarge := func(lost string) *refusal.Error {
		return refusal.New(refusal.TooLarge, "max_response_bytes",
			"[mcpgate: the reply was truncated at %d bytes. %s. The call ran. Ask for less, or have an operator raise max_response_bytes.]", limit, lost)
	}

	repaired, open := wire.Repair(p.filters.beforeCut(start[:max(0, min(len(start), limit-markerRoom))]))
	envelope, _ := wire.ParseObject(content.WithoutOwnKeys(repaired))
	result := envelope.Object("result")
	// Neither of these is a success, which is what an excerpt would pass for.
	if envelope.Get("error") != nil {
		said := visible.ClipWithin(p.secrets().CutText(c.exit(p).quote(envelope.Object("error").Text("message"))), maxError)
		return nil, refusal.New(refusal.UpstreamError, "max_response_bytes", "The server %s answered with an error of over %d bytes: %s", p.Server.ID, limit, said)
	}
	if result.Get("inputRequests") != nil || result.Get("requestState") != nil {
		return nil, refusal.New(refusal.UpstreamError, "max_response_bytes", "The server %s asked for input in a reply of over %d bytes, so the call did not finish. Tell the user.", p.Server.ID, limit)
	}
	if m.blocks == "" {
		return nil, tooLarge(LostAll)
	}

	blocks, _ := wire.ParseArray(result.Get(m.blocks))
	var lost string        // what could not be cut and stay useful
	const depthOfBlock = 4 // envelope, result, array, block
	if last := len(blocks) - 1; open >= depthOfBlock && last >= 0 && result[len(result)-1].Name == m.blocks {
		if isBinary(blocks[last]) {
			lost = LostBinary
		}
		blocks = c.withPartialText(p, blocks[:last], blocks[last], marker)
	}
	cut := wire.Object{}
	if structured := result.Get("structuredContent"); structured != nil && result[len(result)-1].Name != "structuredContent" {
		cut = cut.With("structuredContent", structured) // It came whole, before the cut.
	} else if structured != nil || p.Tool != nil && outputSchema(p.Tool.Definition) != nil {
		// A success must have the structured content that the tool promised (MCP, Tools: Output Schema).
		lost = cmp.Or(lost, LostStructured)
	} else if len(blocks) == 0 {
		lost = cmp.Or(lost, LostAll)
	}
	switch {
	case p.Tool != nil && result.True("isError") && len(blocks) > 0:
		cut = cut.With("isError", jsonTrue)
	case lost == "":
	case p.Tool == nil:
		return nil, tooLarge(lost)
	default:
		cut, marker = AsTooLarge(cut), tooLarge(lost).Message
	}
	if m.textBlock != nil {
		blocks = append(blocks, m.textBlock(marker))
	}
	note := wire.Object{{Name: "max_response_bytes", Value: wire.Int(int64(limit))}}
	return content.WithMeta(cut.With(m.blocks, wire.Array(blocks)), MetaTruncated, note.JSON()), nil
}

// AsTooLarge marks a tool's result as one that has lost too much to pass for a success.
func AsTooLarge(result wire.Object) wire.Object {
	return content.WithMeta(result.With("isError", jsonTrue), metaError, errorMeta(&refusal.Error{Code: refusal.TooLarge}).Get(metaError))
}

// isBinary reports whether the start of a block, a prompt's message or a resource's contents is that of something other than text.
func isBinary(start jsontext.Value) bool {
	block, _ := wire.ParseObject(start)
	for _, wrapper := range [...]string{"content", "resource"} {
		if inner := block.Object(wrapper); inner != nil {
			block = inner
		}
	}
	return block.Text("type") == "image" || block.Text("type") == "audio" || block.Get("data") != nil || block.Get("blob") != nil
}

func outputSchema(definition jsontext.Value) jsontext.Value {
	tool, _ := wire.ParseObject(definition)
	return tool.Get("outputSchema")
}

// withPartialText appends what can be used of the block that the cut fell in.
// Half an image is of no use, but half a text is.
func (c *call) withPartialText(p plan, blocks []jsontext.Value, partial jsontext.Value, marker string) []jsontext.Value {
	block, _ := wire.ParseObject(partial)
	// An embedded resource stays one, so that its URI leads to the rest. The URI is whole if the text came after it.
	if resource := block.Object("resource"); resource.Get("uri") != nil && resource[len(resource)-1].Name == "text" && block.Text("type") == "resource" {
		start := p.secrets().CutText(resource.Text("text")) + visible.Ellipsis
		return append(blocks, block.With("resource", resource.With("text", wire.Quote(start)).JSON()).JSON())
	}
	text := p.secrets().CutText(c.method.textOf(block)) // The exit would not know half a secret.
	switch {
	case text == "":
		return blocks
	case c.method.textBlock != nil:
		return append(blocks, c.method.textBlock(text))
	case block.Get("uri") == nil:
		block = block.With("uri", wire.Quote(p.Name))
	}
	return append(blocks, block.With("text", wire.Quote(text+"\n"+marker)).JSON())
}
