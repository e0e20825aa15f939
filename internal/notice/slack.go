package notice

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/bidi"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// A Message is what is posted to Slack. Outside text goes only in the text elements of rich text,
// in which Slack looks for no markup, mention, emoji code or link.
type Message struct {
	// Text is for notifications. Slack does parse it, so it has only the gateway's own words.
	Text        string  `json:"text"`
	Blocks      []Block `json:"blocks"`
	UnfurlLinks bool    `json:"unfurl_links"`
	UnfurlMedia bool    `json:"unfurl_media"`
	// These two are for a response_url.
	ResponseType    string `json:"response_type,omitzero"`
	ReplaceOriginal *bool  `json:"replace_original,omitzero"`
}

// A Block has rich text or buttons. The type is the same for what is within rich text.
type Block struct {
	Type     string  `json:"type"`
	Elements []Block `json:"elements,omitempty"`
	// Text is a string in rich text, and an object in a button.
	Text     jsontext.Value `json:"text,omitzero"`
	Style    jsontext.Value `json:"style,omitzero"`
	URL      string         `json:"url,omitzero"`
	ActionID string         `json:"action_id,omitzero"`
	Value    string         `json:"value,omitzero"`
}

// maxText is what Slack takes in a text object. It documents no other limit for rich text.
const maxText = 3000

func plain(text string) Block { return Block{Type: "text", Text: wire.Quote(text)} }

func bold(text string) Block {
	return Block{Type: "text", Text: wire.Quote(text), Style: jsontext.Value(`{"bold":true}`)}
}

func paragraph(runs ...Block) Block { return Block{Type: "rich_text_section", Elements: runs} }

func preformatted(text string) Block {
	return Block{Type: "rich_text_preformatted", Elements: []Block{plain(visible.ClipWithin(text, maxText))}}
}

func richText(parts ...Block) Block { return Block{Type: "rich_text", Elements: parts} }

func itemsMessage(r *record) Message {
	lines := []string{"Tenant: " + r.Notice.Tenant}
	size, more := 0, r.More
	for _, item := range r.Items {
		line := item.Time.UTC().Format(time.TimeOnly) + " UTC  " + inert(item.Text)
		if size += len(line) + 1; size > maxText-200 {
			more++
		} else {
			lines = append(lines, line)
		}
	}
	if more > 0 {
		lines = append(lines, fmt.Sprintf("And %d more. See `mcpgate status`.", more))
	}
	return Message{Text: r.Notice.Summary, Blocks: []Block{richText(paragraph(bold(r.Notice.Summary)), preformatted(strings.Join(lines, "\n")))}}
}

// controlSequence matches the start of what Slack would take for an entity, a mention or a link, if it did parse rich text.
var controlSequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`&(amp|lt|gt);|<([!@#]|\w+:)`) })

// inert writes as JSON's escapes whatever Slack or a font could hide, reorder or draw as something else.
// JSON keeps its value.
func inert(text string) string {
	var out strings.Builder
	for _, r := range text {
		if readsAsItself(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return controlSequence().ReplaceAllStringFunc(out.String(), func(found string) string { return fmt.Sprintf(`\u%04x%s`, found[0], found[1:]) })
}

// readsAsItself leaves out punctuation beyond ASCII, some of which looks like the quote that ends a string.
func readsAsItself(r rune) bool {
	if r <= unicode.MaxASCII {
		return unicode.IsPrint(r)
	}
	properties, _ := bidi.LookupRune(r)
	return unicode.In(r, unicode.Ll, unicode.Lu, unicode.Lo) && properties.Class() == bidi.L && visible.Line(string(r)) == string(r)
}
