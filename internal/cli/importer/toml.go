package importer

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/text/charset"
)

// serversInTOML finds Codex's tables in a file that has no telling name, such as standard input.
var serversInTOML = regexp.MustCompile(`(?m)^[ \t]*(\[+ *"?mcp_servers"? *[.\]]|mcp_servers[.\w"-]* *=)`)

// readTree reads JSON, YAML or TOML.
func readTree(name string, data []byte) (*tree.Node, error) {
	text, err := charset.ToUTF8(data)
	if err != nil || len(data) > tree.MaxBytes || !strings.EqualFold(filepath.Ext(name), ".toml") && !serversInTOML.Match(text) {
		return tree.Read(data, charset.ToUTF8)
	}
	return readTOML(text)
}

// A tomlReader builds a tree from the library's parser, since its decoder keeps neither lines nor order.
type tomlReader struct {
	lineEnds []int
}

func readTOML(text []byte) (*tree.Node, error) {
	// Only the decoder checks that tables and keys are defined once.
	if err := toml.Unmarshal(text, new(any)); err != nil {
		// The library quotes what it could not read, which may be a credential.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), `"`)
		failure := &tree.Error{Message: "this is not valid TOML: " + strings.TrimRight(cause, ": ")}
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			failure.Line, failure.Column = placed.Position()
		}
		return nil, failure
	}
	var r tomlReader
	for offset, c := range text {
		if c == '\n' {
			r.lineEnds = append(r.lineEnds, offset)
		}
	}
	root := &tree.Node{Kind: tree.Map}
	var parser unstable.Parser
	parser.Reset(text)
	for table := root; parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.Table:
			table, _ = r.place(root, expression)
		case unstable.ArrayTable:
			list, at := r.place(root, expression)
			table = &tree.Node{Kind: tree.Map, Position: at}
			list.Kind, list.Items = tree.List, append(list.Items, table)
		case unstable.KeyValue:
			r.assign(table, expression)
		}
	}
	return root, parser.Error()
}

// place returns the value of an expression's dotted key, which it makes a table if it is new, and where that key is.
func (r tomlReader) place(node *tree.Node, expression *unstable.Node) (_ *tree.Node, at tree.Position) {
	for key := expression.Key(); key.Next(); {
		if node.Kind == tree.List {
			node = node.Items[len(node.Items)-1]
		}
		name := string(key.Node().Data)
		before, _ := slices.BinarySearch(r.lineEnds, int(key.Node().Raw.Offset))
		if at.Line = before + 1; node.Get(name) == nil {
			node.Fields = append(node.Fields, tree.Field{Position: at, Name: name, Value: &tree.Node{Kind: tree.Map, Position: at}})
		}
		node = node.Get(name)
	}
	return node, at
}

func (r tomlReader) assign(table *tree.Node, expression *unstable.Node) {
	node, at := r.place(table, expression)
	*node = *r.value(expression.Value(), at)
}

func (r tomlReader) value(value *unstable.Node, at tree.Position) *tree.Node {
	node := &tree.Node{Position: at}
	switch value.Kind {
	case unstable.Array:
		node.Kind = tree.List
		for item := value.Children(); item.Next(); {
			node.Items = append(node.Items, r.value(item.Node(), at))
		}
	case unstable.InlineTable:
		node.Kind = tree.Map
		for member := value.Children(); member.Next(); {
			r.assign(node, member.Node())
		}
	case unstable.Bool:
		node.Kind, node.Text = tree.Bool, string(value.Data)
	case unstable.Integer, unstable.Float:
		node.Kind, node.Text = tree.Number, strings.ReplaceAll(string(value.Data), "_", "")
	default:
		node.Kind, node.Text = tree.String, string(value.Data)
	}
	return node
}
