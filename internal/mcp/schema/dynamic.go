package schema

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A resource is a schema with an $id, or a document's root, that has dynamic anchors (JSON Schema 2020-12, Core,
// section 7.1). A $recursiveAnchor is one with the name "".
type resource struct{ anchors map[string]*node }

// A scope is the resources through which a check came to a subschema, less those that brought no new anchor. It may be nil.
type scope struct {
	outer    *scope
	resource *resource
}

// resolve returns the outermost subschema that has the anchor, or else fallback.
func (s *scope) resolve(b *budget, anchor string, fallback *node) *node {
	for ; s != nil; s = s.outer {
		b.spend(1)
		fallback = cmp.Or(s.resource.anchors[anchor], fallback)
	}
	return fallback
}

// enter returns the scope within a resource. Equal scopes are one, so that they share verdicts.
func (c *check) enter(outer *scope, r *resource) *scope {
	if r == nil {
		return outer
	}
	step := scope{outer, r}
	inner, known := c.scopes[step]
	if known {
		return inner
	}
	const maxScopes = 10_000
	if c.scopes == nil {
		c.scopes = map[scope]*scope{}
	} else if len(c.scopes) == maxScopes {
		giveUp("the schema's dynamic references can be read in more than %d ways", maxScopes)
	}
	inner = outer
	for anchor := range r.anchors { // All are looked up, so that the steps do not depend on the map's order.
		if outer.resolve(&c.budget, anchor, nil) == nil && inner == outer {
			inner = &scope{outer, r}
		}
	}
	c.scopes[step] = inner
	return inner
}

// withDynamicTargets returns all the subschemas that a check can reach, and the root of the resource of each.
// The compiled form shows neither the resources nor what only a dynamic reference leads to.
func withDynamicTargets(compiler *jsonschema.Compiler, document any, root *jsonschema.Schema) (nodeList, map[*jsonschema.Schema]*jsonschema.Schema) {
	all := reachable(nodeList{root})
	if !slices.ContainsFunc(all, func(s *jsonschema.Schema) bool { return s.DynamicRef != nil || s.RecursiveRef != nil }) {
		return all, nil
	}
	roots := map[string]*jsonschema.Schema{}
	eachSubschema(document, nil, func(node object, path []string) {
		if node["$id"] == nil && node["$dynamicAnchor"] == nil {
			return
		}
		s, err := compiler.Compile(locationOf(path))
		if err != nil {
			return // Nothing leads to it, or the root would have failed too.
		}
		if s.ID != "" {
			roots[s.Location] = s
		}
		if s.DynamicAnchor != "" || s.RecursiveAnchor {
			all = append(all, s)
		}
	})
	all = reachable(all)
	resources := make(map[*jsonschema.Schema]*jsonschema.Schema, len(all))
	for _, s := range all {
		at := s.Location
		for roots[at] == nil && !strings.HasSuffix(at, "#") {
			at = at[:strings.LastIndexByte(at, '/')]
		}
		if roots[at] == nil {
			roots[at] = compiler.MustCompile(at) // It was compiled along with s.
		}
		resources[s] = roots[at]
	}
	return all, resources
}

func locationOf(path []string) string {
	escape, at := strings.NewReplacer("~", "~0", "/", "~1"), []string{location + "#"}
	for _, name := range path {
		at = append(at, url.PathEscape(escape.Replace(name)))
	}
	return strings.Join(at, "/")
}

// linkResources gives each node its resource, if that has dynamic anchors.
func linkResources(nodes nodeMap, roots map[*jsonschema.Schema]*jsonschema.Schema) {
	resources := map[*jsonschema.Schema]*resource{}
	for s, root := range roots {
		if s.DynamicAnchor == "" && (s != root || !s.RecursiveAnchor) {
			continue
		}
		if resources[root] == nil {
			resources[root] = &resource{anchors: map[string]*node{}}
		}
		resources[root].anchors[s.DynamicAnchor] = nodes[s]
	}
	for s, root := range roots {
		nodes[s].resource = resources[root]
	}
}
