package schema

import (
	"slices"

	"mcpgate/internal/mcp/wire"
)

// applyToKnown is apply for a value that is, or holds, a placeholder. It leaves out each keyword
// whose verdict could turn on the real value, so a fault that it finds is certain.
func (c *check) applyToKnown(n *node, v wire.Node, s *scope, r *report) bool {
	if !v.IsContainer() { // Text that has a placeholder in it is text all the same.
		return string(v.Text()) == c.placeholder || c.applyKeywords(&node{types: n.types, ref: n.ref, allOf: n.allOf, anyOf: n.anyOf, resource: n.resource}, v, s, r)
	}
	sure := node{types: n.types, object: n.object, ref: n.ref, dynamic: n.dynamic, allOf: n.allOf, anyOf: n.anyOf, resource: n.resource}
	if n.array != nil {
		sure.array = &arrayRules{prefix: n.array.prefix, rest: n.array.rest, closed: n.array.closed}
	}
	if n.oneOf != nil {
		sure.allOf = append(slices.Clone(n.allOf), &node{anyOf: n.oneOf})
	}
	return c.applyKeywords(&sure, v, s, r)
}
