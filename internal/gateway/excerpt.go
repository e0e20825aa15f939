package gateway

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// markerRoom keeps a cut result, marker and all, within the server's bound.
const markerRoom = 640

// excerpt makes a valid result from the first bytes of a reply that was too
// large: the blocks that arrived whole, the start of a text that did not, and a marker.
func (c *call) excerpt(start []byte) (wire.Object, error) {
	limit := c.server.MaxResponseBytes
	marker := fmt.Sprintf("[mcpgate: the reply was truncated at %d bytes. The call ran. To see the rest, ask for less at a time.]", limit)
	tooLarge := refusal.New(refusal.TooLarge, "max_response_bytes", "%s", marker)

	repaired, open := wire.Repair(start[:max(0, min(len(start), limit-markerRoom))])
	envelope, _ := wire.ParseObject(repaired)
	result := envelope.Object("result")
	// Neither of these is a success, which is what an excerpt would pass for.
	if envelope.Get("error") != nil {
		message, _ := wire.Unquote(c.clean(envelope.Object("error").Get("message")))
		said := clip(c.secrets().CutText(message), maxError)
		return nil, refusal.New(refusal.UpstreamError, "max_response_bytes", "The server %s answered with an error of over %d bytes: %s", c.server.ID, limit, said)
	}
	if result.Get("inputRequests") != nil || result.Get("requestState") != nil {
		return nil, refusal.New(refusal.UpstreamError, "max_response_bytes", "The server %s asked for input in a reply of over %d bytes, so the call did not finish. Tell the user.", c.server.ID, limit)
	}
	field := map[string]string{wire.MethodCallTool: "content", wire.MethodReadResource: "contents", wire.MethodGetPrompt: "messages"}[c.Method]
	blocks, _ := wire.ParseArray(result.Get(field))
	const depthOfBlock = 4 // envelope, result, array, block
	if open >= depthOfBlock && len(blocks) > 0 && result[len(result)-1].Name == field {
		blocks = c.withPartialText(blocks[:len(blocks)-1], blocks[len(blocks)-1], marker)
	}

	cut := wire.Object{}
	switch c.Method {
	case wire.MethodCallTool:
		blocks = append(blocks, TextBlock(marker))
		if result.True("isError") {
			cut = cut.With("isError", jsonTrue)
		} else if definition, _ := wire.ParseObject(c.tool.Definition); definition.Get("outputSchema") != nil {
			// Clients reject a success that lacks the structured content which the tool promised.
			cut = RefusalResult(tooLarge)
		}
	case wire.MethodGetPrompt:
		blocks = append(blocks, userMessage(marker))
	}
	if len(blocks) == 0 {
		return nil, tooLarge
	}
	note := wire.Object{{Name: "max_response_bytes", Value: wire.Int(int64(limit))}}
	return WithMeta(cut.With(field, wire.Array(blocks)), MetaTruncated, note.JSON()), nil
}

// withPartialText appends what can be used of the block that the cut fell in.
// Half an image is of no use, but half a text is.
func (c *call) withPartialText(blocks []jsontext.Value, partial jsontext.Value, marker string) []jsontext.Value {
	block, _ := wire.ParseObject(partial)
	if c.Method == wire.MethodGetPrompt {
		block = block.Object("content")
	}
	text := c.secrets().CutText(block.Text("text"))
	switch {
	case text == "":
		return blocks
	case c.Method == wire.MethodCallTool:
		return append(blocks, TextBlock(text))
	case c.Method == wire.MethodGetPrompt:
		return append(blocks, userMessage(text))
	case block.Get("uri") == nil:
		block = block.With("uri", wire.Quote(c.name))
	}
	return append(blocks, block.With("text", wire.Quote(text+"\n"+marker)).JSON())
}

func userMessage(text string) jsontext.Value {
	return wire.Object{{Name: "role", Value: wire.Quote("user")}, {Name: "content", Value: TextBlock(text)}}.JSON()
}
