package tree

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// inlineWidth is the most text that a list or mapping of scalars holds on one line.
const inlineWidth = 64

// YAML writes a Map as a file that Read reads back the same, with a blank line between its fields.
func (n *Node) YAML() ([]byte, error) {
	var out bytes.Buffer
	for i, field := range n.Fields {
		if i > 0 {
			out.WriteByte('\n')
		}
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		section := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{stringNode(field.Name), field.Value.toYAML(1)}}
		if err := encoder.Encode(section); err != nil {
			return nil, err
		}
		if err := encoder.Close(); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

func (n *Node) toYAML(depth int) *yaml.Node {
	out := &yaml.Node{Kind: yaml.SequenceNode}
	switch n.Kind {
	case String:
		return stringNode(n.Text)
	case Null, Bool, Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	case Map:
		out.Kind = yaml.MappingNode
	}
	for _, item := range n.Items {
		out.Content = append(out.Content, item.toYAML(depth+1))
	}
	for _, field := range n.Fields {
		out.Content = append(out.Content, stringNode(field.Name), field.Value.toYAML(depth+1))
	}
	// Sections and their entries stay in blocks, where lines are easy to add and to compare.
	if depth > 2 && fitsInline(out.Content) {
		out.Style = yaml.FlowStyle
	}
	return out
}

func fitsInline(content []*yaml.Node) bool {
	width := 0
	for _, n := range content {
		if n.Kind != yaml.ScalarNode || strings.ContainsAny(n.Value, "\n{}") {
			return false
		}
		width += len(n.Value) + 2
	}
	return width <= inlineWidth
}

func stringNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if needsQuotes(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// needsQuotes reports text that the encoder would leave bare, or in a block, and that might then read as something else.
func needsQuotes(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) ||
		strings.IndexAny(text, " \n"+curlyQuotes) == 0 || strings.HasSuffix(text, "\n\n") || isJSONNumber(text) ||
		slices.Contains([]string{"<<", "yes", "no", "on", "off", "y", "n"}, strings.ToLower(text))
}
