package tree

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// looksLikeJSON tells JSON from YAML, whose flow style also opens with a brace but leaves its keys bare.
func looksLikeJSON(text string) bool {
	const blank = " \t\n"
	text = strings.TrimLeft(text, blank)
	if strings.HasPrefix(text, "//") || strings.HasPrefix(text, "/*") {
		return true
	}
	inner := strings.TrimLeft(text, "{["+blank)
	return inner != text && (inner == "" || strings.IndexAny(inner, `"/}`+curlyQuotes) == 0)
}

// ReadJSON parses JSON text, which may have comments and trailing commas. The error is an *Error.
func ReadJSON(text string) (*Node, error) {
	if at := tooDeepAt(text); at >= 0 {
		return nil, tooDeep(newLocator(text).at(at))
	}
	// The parser refuses a final comment with no line end.
	value, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return nil, jsonError(text, err)
	}
	return fromJSON(&value, newLocator(text)), nil
}

// tooDeepAt returns the offset at which nesting passes maxDepth, or -1. The parser recurses without a bound.
func tooDeepAt(text string) int {
	depth := 0
	skipTo := func(from int, end string) int {
		before, _, _ := strings.Cut(text[from:], end)
		return from + len(before) + len(end) - 1
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case strings.HasPrefix(text[i:], "//"):
			i = skipTo(i+2, "\n")
		case strings.HasPrefix(text[i:], "/*"):
			i = skipTo(i+2, "*/")
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return i
			}
		}
	}
	return -1
}

func fromJSON(value *hujson.Value, where *locator) *Node {
	node := &Node{Position: where.at(value.StartOffset)}
	switch v := value.Value.(type) {
	case *hujson.Object:
		node.Kind = Map
		for i := range v.Members {
			name := fromJSON(&v.Members[i].Name, where)
			node.Fields = append(node.Fields, Field{Position: name.Position, Name: name.Text, Value: fromJSON(&v.Members[i].Value, where)})
		}
		markRepeats(node.Fields)
	case *hujson.Array:
		node.Kind = List
		for i := range v.Elements {
			node.Items = append(node.Items, fromJSON(&v.Elements[i], where))
		}
	case hujson.Literal:
		node.Text = v.String()
		switch v.Kind() {
		case '"':
			node.Kind = String
		case '0':
			node.Kind = Number
		case 't', 'f':
			node.Kind = Bool
		}
	}
	return node
}

func jsonError(text string, err error) *Error {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	invalid := &Error{}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &invalid.Line, &invalid.Column) // Failing that, the place stays unknown.
	reason := strings.TrimPrefix(err.Error(), fmt.Sprintf("hujson: line %d, column %d: ", invalid.Line, invalid.Column))
	advice := "look for a missing comma, quote or bracket here or on the line above"
	switch {
	case strings.Contains(reason, "invalid literal"): // The parser's message quotes the value.
		reason, advice = "this is not a string, a number, true, false or null", `put text in double quotes on one line, and write \\ for a backslash`
	case strings.Contains(reason, "EOF"):
		reason, advice = "the file ends too early", "close its brackets and quotes, or copy it again in full"
	}
	if invalid.Line > len(lines) {
		invalid.Position = Position{Line: len(lines)}
	}
	invalid.Message = "invalid JSON: " + reason
	invalid.Suggestion = cmp.Or(pasteAdvice(lines[max(invalid.Line, 1)-1]), advice)
	return invalid
}
