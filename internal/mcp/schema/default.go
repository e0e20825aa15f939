package schema

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// WithDefaults returns valid arguments with the default of each property that they leave out, in
// the objects that they have. A default of null is how many generators spell "optional", and adds nothing.
func (s *Schema) WithDefaults(arguments jsontext.Value) jsontext.Value {
	return withDefaults([]*node{s.root}, arguments)
}

func withDefaults(at []*node, value jsontext.Value) jsontext.Value {
	// Taking a value apart costs many times its size, so one with no object to fill stays whole.
	if at = certain(at); !slices.ContainsFunc(related(at, true), func(n *node) bool { return n.object != nil }) {
		return value
	}
	switch value.Kind() {
	case '[':
		var rest []*node
		for _, n := range at {
			if n.array != nil && n.array.prefix == nil {
				rest = append(rest, n.array.rest)
			}
		}
		items, _ := wire.ParseArray(value)
		for i := range items {
			items[i] = withDefaults(rest, items[i])
		}
		return wire.Array(items)
	case '{':
		properties := map[string][]*node{}
		for _, n := range at {
			if n.object != nil {
				for name, property := range n.object.properties {
					properties[name] = append(properties[name], property)
				}
			}
		}
		members, _ := wire.ParseObject(value)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			if given := members.Get(name); given != nil {
				members = members.With(name, withDefaults(properties[name], given))
			} else if fallback := defaultOf(properties[name]); fallback != nil {
				members = members.With(name, fallback)
			}
		}
		return members.JSON()
	}
	return value
}

func defaultOf(at []*node) jsontext.Value {
	for _, n := range certain(at) {
		if n.fallback != nil && *n.fallback != nil {
			encoded, _ := json.Marshal(*n.fallback) // It was JSON, and this package keeps its numbers' digits.
			return encoded
		}
	}
	return nil
}

// certain returns the subschemas that apply whenever these do.
func certain(start []*node) []*node {
	return closure(start, func(n *node) []*node { return append(slices.Clone(n.allOf), n.ref) })
}
