// Package tree reads YAML and JSON files, however an editor saved them, into
// values that keep their line and column. It writes them back as YAML.
//
// The files may hold credentials, so no Error quotes a value.
package tree

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// The bounds on a file. Values are counted with aliases expanded.
const (
	MaxBytes  = 16 << 20
	MaxValues = 1_000_000
	maxDepth  = 200
)

// A Kind is a type of value.
type Kind int

// The kinds. Each scalar keeps its spelling, so that 007 and 1e3 can serve as names.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// A Position is a place in a file, counted from 1. Zero means unknown.
type Position struct{ Line, Column int }

// A Node is a value. Its methods take nil as an absent one.
type Node struct {
	Position
	Kind Kind
	Text string // of a scalar
	// JoinsNextItem marks unquoted YAML text that continues on a line starting with a dash: a list item that is out of line.
	JoinsNextItem bool
	Items         []*Node
	Fields        []Field
}

// A Field is a member of a Map, at the position of its key.
type Field struct {
	Position
	Name  string
	Value *Node
	// Repeated is set on the second and later fields of one name.
	Repeated bool
}

// An Error is why a file cannot be read.
type Error struct {
	Position
	Message    string
	Suggestion string
}

func (e *Error) Error() string {
	text := e.Message
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.Suggestion != "" {
		text += "; " + e.Suggestion
	}
	return text
}

// Read parses a file, which toUTF8 decodes. The error is that of toUTF8, or an *Error. A file with no value gives a Null.
func Read(data []byte, toUTF8 func([]byte) ([]byte, error)) (*Node, error) {
	if len(data) > MaxBytes {
		return nil, &Error{Message: fmt.Sprintf("the file is larger than %d MiB", MaxBytes>>20)}
	}
	data, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	text, err := clean(string(data))
	if err != nil {
		return nil, err
	}
	if looksLikeJSON(text) {
		return ReadJSON(text)
	}
	return readYAML(text)
}

// Get returns the value of a Map's field, or nil. Of repeated fields it takes the last.
func (n *Node) Get(name string) *Node {
	if n == nil {
		return nil
	}
	for i := len(n.Fields) - 1; i >= 0; i-- {
		if n.Fields[i].Name == name {
			return n.Fields[i].Value
		}
	}
	return nil
}

// Absent reports whether there is no value, or a null.
func (n *Node) Absent() bool { return n == nil || n.Kind == Null }

// Scalar returns the text of a string, number or boolean, and false for anything else.
func (n *Node) Scalar() (string, bool) {
	if n.Absent() || n.Kind == List || n.Kind == Map {
		return "", false
	}
	return n.Text, true
}

// JSON returns the value as JSON in which numbers keep their digits. The error is an *Error.
func (n *Node) JSON() (jsontext.Value, error) {
	switch n.Kind {
	case Null:
		return jsontext.Value("null"), nil
	case Bool:
		return jsontext.Value(strings.ToLower(n.Text)), nil
	case Number:
		if !isJSONNumber(n.Text) {
			return nil, &Error{n.Position, "JSON has no such spelling of a number", "write it in plain decimal, or in quotes if it is text"}
		}
		return jsontext.Value(n.Text), nil
	case List:
		items := make([]jsontext.Value, len(n.Items))
		for i, item := range n.Items {
			var err error
			if items[i], err = item.JSON(); err != nil {
				return nil, err
			}
		}
		return wire.Array(items), nil
	case Map:
		return n.objectJSON()
	}
	return wire.Quote(n.Text), nil
}

func (n *Node) objectJSON() (jsontext.Value, error) {
	object := make(wire.Object, len(n.Fields))
	for i, field := range n.Fields {
		if field.Repeated {
			return nil, &Error{field.Position, "this key is given twice", "keep one"}
		}
		value, err := field.Value.JSON()
		if err != nil {
			return nil, err
		}
		object[i] = wire.Member{Name: field.Name, Value: value}
	}
	return object.JSON(), nil
}

func isJSONNumber(text string) bool {
	if text == "" || text[0] != '-' && (text[0] < '0' || text[0] > '9') {
		return false
	}
	return text == strings.TrimSpace(text) && jsontext.Value(text).IsValid()
}

// markRepeats sets Repeated, and returns the names that the fields have.
func markRepeats(fields []Field) map[string]bool {
	seen := make(map[string]bool, len(fields))
	for i := range fields {
		fields[i].Repeated = seen[fields[i].Name]
		seen[fields[i].Name] = true
	}
	return seen
}

func tooDeep(at Position) *Error {
	return &Error{Position: at, Message: fmt.Sprintf("values are nested more than %d deep", maxDepth)}
}
