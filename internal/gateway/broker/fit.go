package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// fit returns a result whole if its content is within limit characters. Otherwise it returns a marked
// excerpt of its text, and its links, which are the way to the rest. That is too_large if it lacks more than text.
func fit(result wire.Object, limit int, revision wire.Revision) (_ wire.Object, cut bool) {
	size, repeated := resultSize(result, limit)
	if size <= limit {
		return result, false
	}
	text, links, binary := textAndLinks(result, revision)
	var lost string
	switch {
	case binary:
		lost = " " + gateway.LostBinary + ": an operator can raise broker.max_result_chars."
	case result.Get("structuredContent") != nil && text != "" && !repeated:
		lost = " " + gateway.LostStructured + "."
	case result.Get("structuredContent") == nil && text == "" && links == nil:
		lost = " " + gateway.LostAll + "."
	}
	marker := func(linksLeftOut int) string {
		text := fmt.Sprintf("\n[mcpgate: truncated. This is an excerpt of a result of %d characters.%s", size, lost)
		if linksLeftOut > 0 {
			text += fmt.Sprintf(" Links left out: %d.", linksLeftOut)
		}
		if !gateway.IsRefusal(result) {
			text += " The call ran. To see more, ask for less at a time."
		}
		return text + "]"
	}
	text = cmp.Or(text, string(result.Get("structuredContent")), "The result holds no text.")
	room := limit - utf8.RuneCountInString(marker(len(links)))
	kept := linksWithin(links, room-min(utf8.RuneCountInString(text), room/2))
	text = shorten(text, max(room-characters(0, kept...), 1)) + marker(len(links)-len(kept))

	// The note may already say that the reply was cut at the server's own bound.
	note := result.Object("_meta").Object(gateway.MetaTruncated).With("max_result_chars", wire.Int(int64(limit)))
	fitted := result.Without("structuredContent").With("content", wire.Array(slices.Insert(kept, 0, content.TextBlock(text))))
	if lost != "" && !result.True("isError") {
		fitted = gateway.AsTooLarge(fitted)
	}
	return content.WithMeta(fitted, gateway.MetaTruncated, note.JSON()), true
}

// textAndLinks splits a result's content. An embedded resource gives its text, and a link to itself.
func textAndLinks(result wire.Object, revision wire.Revision) (_ string, links []wire.Object, binary bool) {
	blocks, _ := wire.ParseArray(result.Get("content"))
	var lines []string
	for _, raw := range blocks {
		switch block, _ := wire.ParseObject(raw); block.Text("type") {
		case "text":
			lines = append(lines, block.Text("text"))
		case "image", "audio":
			binary = true
		case "resource_link":
			links = append(links, block)
		case "resource":
			resource := block.Object("resource")
			binary = binary || resource.Get("blob") != nil
			if text := resource.Text("text"); text != "" {
				lines = append(lines, text)
			}
			if resource.Text("uri") != "" {
				links = append(links, linkTo(resource, revision))
			}
		}
	}
	return strings.Join(lines, "\n"), links, binary
}

func linkTo(resource wire.Object, revision wire.Revision) wire.Object {
	if revision < wire.Revision20250618 { // which added resource_link
		link, _ := wire.ParseObject(content.TextBlock("Resource: " + resource.Text("uri")))
		return link
	}
	return resource.Without("text", "blob").With("type", wire.Quote("resource_link")).With("name", resource.Get("uri"))
}

// linksWithin returns the links whole if they fit in room characters, and otherwise as many as fit without their details.
func linksWithin(links []wire.Object, room int) (kept []jsontext.Value) {
	for _, link := range links {
		kept = append(kept, link.JSON())
	}
	if characters(room, kept...) <= room {
		return kept
	}
	kept = nil
	for _, link := range links {
		bare := link.Without("title", "description", "icons", "annotations", "_meta").JSON()
		if size := characters(0, bare); size <= room {
			kept, room = append(kept, bare), room-size
		}
	}
	return kept
}
