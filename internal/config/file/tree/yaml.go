package tree

import (
	"cmp"
	"errors"
	"io"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const quoteAdvice = "put the value in quotes"

func readYAML(text string) (*Node, error) {
	documents, err := parseYAML(text)
	switch {
	case err != nil:
		return nil, yamlError(text, err)
	case len(documents) == 0:
		return &Node{}, nil
	case len(documents) > 1:
		return nil, &Error{position(documents[1]), "a second YAML document starts here", "remove the --- and merge the two"}
	}
	return (&aliasExpander{lines: strings.Split(text, "\n")}).node(documents[0], 0)
}

// parseYAML returns the documents that are not empty.
// It does not use goccy/go-yaml, which in 1.19 takes {scopes: [repo:admin]} for a list of mappings.
func parseYAML(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
}

// yamlError finds the line of a syntax error. The parser names the line where the enclosing
// block began, so this looks for the shortest start of the file that fails in the same way.
func yamlError(text string, err error) *Error {
	lines := strings.SplitAfter(text, "\n")
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, short := parseYAML(strings.Join(lines[:i+1], ""))
		return short != nil && short.Error() == err.Error()
	})
	line := lines[index]
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(reason, "line ") {
		_, reason, _ = strings.Cut(reason, ": ")
	}
	advice := "check the indentation, and put quotes around a value that has a colon and a space or starts with a symbol"
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " -"), "\t"):
		reason, advice = "this line is indented with a tab", "YAML allows only spaces"
	case strings.HasPrefix(reason, "unknown anchor"): // The parser's message quotes the value.
		reason, advice = "a value that starts with * is an alias, and no anchor has this name", "define the anchor above, or "+quoteAdvice+"; there are no wildcards"
	case strings.Contains(reason, "alphabetic or numeric") && strings.Contains(line, "*."):
		reason, advice = "a value cannot start with *", `put quotes around it, as in "*.example.com"`
	case strings.Contains(reason, "alphabetic or numeric") && strings.Contains(line, "*"):
		reason, advice = "a value cannot start with *", "there are no wildcards: list exact names"
	case strings.Contains(line, "${") || strings.Contains(line, "{{"):
		advice = "put quotes around a value that starts with {{, or that has braces inside [ ] or { }"
	}
	return &Error{Position{Line: index + 1}, "invalid YAML: " + reason, cmp.Or(pasteAdvice(line), advice)}
}

func position(n *yaml.Node) Position { return Position{n.Line, n.Column} }

// An aliasExpander copies parsed YAML, following its aliases, and bounds the size of the copy.
type aliasExpander struct {
	lines         []string
	values, bytes int
}

func (e *aliasExpander) node(n *yaml.Node, depth int) (*Node, error) {
	e.values, e.bytes = e.values+1, e.bytes+len(n.Value)
	if e.values > MaxValues || e.bytes > MaxBytes {
		return nil, &Error{position(n), "the file is too large once its aliases are expanded", "use fewer aliases within aliases"}
	}
	if depth > maxDepth {
		return nil, tooDeep(position(n))
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") || n.Tag == "!!binary" {
		return nil, &Error{position(n), "YAML tags are not supported", "if the ! is part of the value, " + quoteAdvice}
	}
	switch n.Kind {
	case yaml.AliasNode:
		return e.node(n.Alias, depth+1)
	case yaml.MappingNode:
		return e.mapping(n, depth)
	case yaml.SequenceNode:
		list := &Node{Position: position(n), Kind: List, Items: make([]*Node, len(n.Content))}
		for i, item := range n.Content {
			var err error
			if list.Items[i], err = e.node(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	node := scalar(n)
	node.JoinsNextItem = e.joinsNextItem(n)
	return node, nil
}

func (e *aliasExpander) joinsNextItem(n *yaml.Node) bool {
	if n.Style != 0 || n.Line >= len(e.lines) || !strings.Contains(n.Value, " -") {
		return false
	}
	line := e.lines[n.Line-1]
	return !strings.Contains(line[min(n.Column-1, len(line)):], n.Value)
}

func (e *aliasExpander) mapping(n *yaml.Node, depth int) (*Node, error) {
	node := &Node{Position: position(n), Kind: Map}
	var merged []*Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, err := e.node(n.Content[i], depth+1)
		if err != nil {
			return nil, err
		}
		value, err := e.node(n.Content[i+1], depth+1)
		switch {
		case err != nil:
			return nil, err
		case key.Kind == Map || key.Kind == List:
			return nil, &Error{node.Position, "YAML reads these braces or brackets as a key", "if this is a {{placeholder}}, " + quoteAdvice}
		case n.Content[i].Tag != "!!merge":
			node.Fields = append(node.Fields, Field{Position: key.Position, Name: key.Text, Value: value})
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	return node, node.merge(merged)
}

// merge adds the fields that << brings in. A mapping's own fields win, then those of earlier sources.
func (n *Node) merge(sources []*Node) error {
	present := markRepeats(n.Fields)
	for _, source := range sources {
		if source.Kind != Map {
			return &Error{source.Position, "<< can only merge mappings", "write <<: *name"}
		}
		for _, field := range source.Fields {
			if !present[field.Name] || field.Repeated {
				present[field.Name] = true
				n.Fields = append(n.Fields, field)
			}
		}
	}
	return nil
}

func scalar(n *yaml.Node) *Node {
	node := &Node{Position: position(n), Kind: String, Text: n.Value}
	switch tag, plain := n.ShortTag(), n.Style == 0; {
	case tag == "!!null":
		node.Kind = Null
	case tag == "!!bool" && (strings.EqualFold(n.Value, "true") || strings.EqualFold(n.Value, "false")):
		node.Kind = Bool
	case tag == "!!int", tag == "!!float", plain && isJSONNumber(n.Value):
		node.Kind = Number
	case plain:
		node.Text = trimCurlyQuotes(n.Value)
	}
	return node
}

// trimCurlyQuotes takes curly quotes around a whole value as the straight ones that were typed.
func trimCurlyQuotes(text string) string {
	first, opening := utf8.DecodeRuneInString(text)
	last, closing := utf8.DecodeLastRuneInString(text[opening:])
	for _, quotes := range []string{"“”„", "‘’"} {
		if strings.ContainsRune(quotes, first) && strings.ContainsRune(quotes, last) {
			if inner := text[opening : len(text)-closing]; !strings.ContainsAny(inner, quotes) {
				return inner
			}
		}
	}
	return text
}
