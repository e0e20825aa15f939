package gateway

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// markerRoom keeps a cut result, marker and all, within the server's bound.
const markerRoom = 640

// excerpt makes a valid result from the first bytes of a reply that was too
// large: the blocks that arrived whole, the start of a text that did not, and a marker.
func (c *call) excerpt(p plan, start []byte) (wire.Object, error) {
	m, limit := c.method, p.Server.MaxResponseBytes
	marker := fmt.Sprintf("[mcpgate: the reply was truncated at %d bytes. The call ran. To see the rest, ask for less at a time.]", limit)
	tooLarge := refusal.New(refusal.TooLarge, "max_response_bytes", "%s", marker)

	repaired, open := wire.Repair(start[:max(0, min(len(start), limit-markerRoom))])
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
		return nil, tooLarge
	}

	blocks, _ := wire.ParseArray(result.Get(m.blocks))
	const depthOfBlock = 4 // envelope, result, array, block
	if last := len(blocks) - 1; open >= depthOfBlock && last >= 0 && result[len(result)-1].Name == m.blocks {
		blocks = c.withPartialText(p, blocks[:last], blocks[last], marker)
	}
	if m.textBlock != nil {
		blocks = append(blocks, m.textBlock(marker))
	}
	if len(blocks) == 0 {
		return nil, tooLarge
	}

	cut := wire.Object{}
	if p.Tool != nil && result.True("isError") {
		cut = cut.With("isError", jsonTrue)
	} else if p.Tool != nil && hasOutputSchema(p.Tool.Definition) {
		// A success must have the structured content that the tool promised (MCP, Tools: Output Schema).
		cut = refusalResult(tooLarge)
	}
	note := wire.Object{{Name: "max_response_bytes", Value: wire.Int(int64(limit))}}
	return content.WithMeta(cut.With(m.blocks, wire.Array(blocks)), MetaTruncated, note.JSON()), nil
}

func hasOutputSchema(definition jsontext.Value) bool {
	tool, _ := wire.ParseObject(definition)
	return tool.Get("outputSchema") != nil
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
