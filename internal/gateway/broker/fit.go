package broker

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/content"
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

// fit returns a result whole if its content is within limit characters, and a marked excerpt of its text otherwise.
func fit(result wire.Object, limit int) (_ wire.Object, cut bool) {
	structured := result.Get("structuredContent")
	size := characters(limit, result.Get("content"), structured)
	if size <= limit {
		return result, false
	}
	advice := " The call ran. To see more, ask for less at a time."
	if gateway.IsRefusal(result) {
		advice = ""
	}
	marker := fmt.Sprintf("\n[mcpgate: truncated. This is an excerpt of a result of %d characters.%s]", size, advice)
	text := cmp.Or(content.ResultText(result), string(structured), "The result holds no text.")
	excerpt := content.TextResult(shorten(text, max(limit-utf8.RuneCountInString(marker), 1)) + marker)

	note := wire.Object{{Name: "max_result_chars", Value: wire.Int(int64(limit))}}
	fitted := result.Without("structuredContent").With("content", excerpt.Get("content"))
	return content.WithMeta(fitted, gateway.MetaTruncated, note.JSON()), true
}
