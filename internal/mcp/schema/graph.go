package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxChain bounds the subschemas that apply, one within another, to the same value. With maxDepth it bounds the stack.
const maxChain = 64

type nodeList []*jsonschema.Schema

// add takes the fields that hold a schema, a list of them, or something else.
func (l nodeList) add(fields ...any) nodeList {
	for _, field := range fields {
		switch field := field.(type) {
		case *jsonschema.Schema:
			if field != nil {
				l = append(l, field)
			}
		case []*jsonschema.Schema:
			l = append(l, field...)
		}
	}
	return l
}

// inPlaceSubschemas returns the subschemas that n applies to its own value.
func inPlaceSubschemas(n *jsonschema.Schema) nodeList {
	l := nodeList{}.add(n.Ref, n.RecursiveRef, n.Not, n.If, n.Then, n.Else, n.AllOf, n.AnyOf, n.OneOf)
	if n.DynamicRef != nil {
		l = l.add(n.DynamicRef.Ref)
	}
	for _, dependency := range n.Dependencies {
		l = l.add(dependency)
	}
	return slices.AppendSeq(l, maps.Values(n.DependentSchemas))
}

// reachable returns the nodes in queue and all that they lead to.
func reachable(queue nodeList) (nodes nodeList) {
	seen := map[*jsonschema.Schema]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if seen[n] {
			continue
		}
		seen[n], nodes = true, append(nodes, n)
		queue = append(queue, inPlaceSubschemas(n)...).add(n.PropertyNames, n.AdditionalProperties, n.UnevaluatedProperties,
			n.Contains, n.Items, n.AdditionalItems, n.PrefixItems, n.Items2020, n.UnevaluatedItems)
		queue = slices.AppendSeq(slices.AppendSeq(queue, maps.Values(n.Properties)), maps.Values(n.PatternProperties))
	}
	return nodes
}

// checkChains refuses references that loop, or run very deep, without moving on to a part of the value.
func checkChains(nodes nodeList) error {
	lengths := map[*jsonschema.Schema]int{}
	var length func(n *jsonschema.Schema) int
	length = func(n *jsonschema.Schema) int {
		if known := lengths[n]; known > 0 {
			return known
		}
		lengths[n] = maxChain // Met again before it is measured, it is in a loop.
		longest := 0
		for _, next := range append(inPlaceSubschemas(n), dynamicChoices(n, nodes)...) {
			longest = max(longest, length(next))
		}
		lengths[n] = longest + 1
		return longest + 1
	}
	for _, n := range nodes {
		if length(n) > maxChain {
			return fmt.Errorf("the subschemas at %q refer to each other in a loop, or more than %d deep", excerpt(strings.TrimPrefix(n.Location, location)), maxChain)
		}
	}
	return nil
}

// dynamicChoices returns every node that n's dynamic references could turn out to mean.
func dynamicChoices(n *jsonschema.Schema, nodes nodeList) (choices nodeList) {
	if n.DynamicRef == nil && n.RecursiveRef == nil {
		return nil
	}
	for _, other := range nodes {
		if n.DynamicRef != nil && other.DynamicAnchor != "" && other.DynamicAnchor == n.DynamicRef.Anchor || n.RecursiveRef != nil && other.RecursiveAnchor {
			choices = append(choices, other)
		}
	}
	return choices
}
