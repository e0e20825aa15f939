package importer

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/redact"
)

// readValues are the values of one entry that were used, or that a note explains. The rest are named as left out.
// A mapping that is set to false was looked into, so that each of its keys counts alone.
type readValues map[*tree.Node]bool

// field is the function of that name, for a value that is going to be used.
func (r readValues) field(node *tree.Node, keys ...string) *tree.Node {
	value := field(node, keys...)
	if value != nil {
		r[value] = true
	}
	return value
}

// text is the function of that name, for a value that is going to be used. A list or a mapping stays unread.
func (r readValues) text(node *tree.Node, keys ...string) string {
	if _, ok := field(node, keys...).Scalar(); ok {
		r.field(node, keys...)
	}
	return text(node, keys...)
}

// unread returns the paths of the keys below node that hold something and were not read.
func (r readValues) unread(node *tree.Node, prefix string) (paths []string) {
	for _, f := range node.Fields {
		switch value := f.Value; {
		case value.Absent() || value.Text == "" && len(value.Fields)+len(value.Items) == 0:
		case r.lookedInto(value):
			paths = append(paths, r.unread(value, prefix+keyName(f)+".")...)
		case !r[value]:
			paths = append(paths, prefix+keyName(f))
		}
	}
	return paths
}

func (r readValues) lookedInto(node *tree.Node) bool {
	whole, seen := r[node]
	return seen && !whole || node != nil && slices.ContainsFunc(node.Fields, func(f tree.Field) bool { return r[f.Value] || r.lookedInto(f.Value) })
}

// keyName names a key, unless it may be a credential in the wrong place.
func keyName(f tree.Field) string {
	if len(f.Name) > 64 || !isVariableName("_"+strings.NewReplacer("-", "", ".", "", "$", "").Replace(f.Name)) || redact.SecretValue(f.Name) {
		return fmt.Sprintf("(a key on line %d)", f.Line)
	}
	return f.Name
}
