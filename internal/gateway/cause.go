package gateway

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// unwrapError returns the words of an error that came as an HTML page, or as JSON too long to keep whole.
func unwrapError(text string) string {
	text = strings.TrimSpace(text)
	if start := strings.ToLower(text[:min(len(text), 256)]); strings.HasPrefix(start, "<") && (strings.Contains(start, "<html") || strings.Contains(start, "<!doctype html")) {
		return strings.Join(strings.Fields(html.UnescapeString(markup().ReplaceAllString(text, " "))), " ")
	}
	if len(text) <= maxError || text[0] != '{' && text[0] != '[' {
		return text
	}
	value := jsontext.Value(text)
	if !value.IsValid() {
		if value, _ = wire.Repair(value); len(value) < len(text)/2 { // It only began like JSON.
			return text
		}
	}
	value, _ = redact.Mask(value) // while the members' names still show what is secret
	const deepest = 4
	if messages := messagesIn(value, deepest); len(messages) > 0 {
		return strings.Join(messages, ": ")
	}
	return string(value)
}

var markup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)<script.*?(</script>|$)|<style.*?(</style>|$)|<!--.*?(-->|$)|<[^>]*(>|$)`)
})

// messagesIn returns the members in which JSON errors commonly explain themselves.
func messagesIn(value jsontext.Value, depth int) (messages []string) {
	if text, ok := wire.Unquote(value); ok && text != "" {
		return []string{text}
	}
	if depth == 0 {
		return nil
	}
	const firstFew = 3
	elements, _ := wire.ParseArrayStart(value, firstFew)
	members, _ := wire.ParseObject(value)
	for _, m := range members {
		switch strings.ToLower(m.Name) {
		case "error", "errors", "message", "msg", "errormessage", "error_message", "error_description", "title", "detail", "reason", "cause":
			elements = append(elements, m.Value)
		}
	}
	for _, element := range elements {
		messages = append(messages, messagesIn(element, depth-1)...)
	}
	return messages
}

// keepCause shortens an error to limit bytes. A traceback names its cause at the start or the end, depending on
// the language, so it keeps both, and the lines between them that speak of a failure and are no stack frame.
func keepCause(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = " " + visible.Ellipsis + " "
	lines := strings.Split(text, "\n")
	last := len(lines) - 1
	for last > 0 && isIndented(lines[last]) {
		last--
	}
	var kept strings.Builder
	kept.WriteString(lines[0])
	for i, skipped := 1, false; i < len(lines); i++ {
		if i != last && !namesFailure(lines[i]) {
			skipped = true
			continue
		}
		if skipped {
			kept.WriteString(gap)
		} else {
			kept.WriteByte('\n')
		}
		kept.WriteString(strings.TrimSpace(lines[i]))
		skipped = false
	}
	if kept.Len() >= limit/2 || slices.ContainsFunc(lines, namesFailure) { // Otherwise nothing shows which lines matter.
		text = kept.String()
	}
	if len(text) <= limit {
		return text
	}
	half := (limit - len(gap)) / 2
	return visible.Cut(text, half) + gap + strings.ToValidUTF8(text[len(text)-half:], "")
}

func isIndented(line string) bool {
	return strings.TrimSpace(line) == "" || line[0] == ' ' || line[0] == '\t'
}

func namesFailure(line string) bool {
	line = strings.ToLower(line)
	return !isIndented(line) && slices.ContainsFunc([]string{"error", "exception", "fatal", "panic", "caused by", "fail", "denied"},
		func(word string) bool { return strings.Contains(line, word) })
}
