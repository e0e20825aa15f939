package schema

import (
	"maps"
	"slices"
	"strings"
)

// A Presence says whether a schema has an argument.
type Presence int

// The presences, from the least sure to be there.
const (
	Absent   Presence = iota // the schema lists its arguments, and this is none of them
	Unlisted                 // the schema leaves the names open
	Declared
)

// Find looks for the argument at a dotted path, entering lists at every level. With isText, one that cannot hold a string is absent.
func (s *Schema) Find(path string, isText bool) Presence {
	return find([]*node{s.root}, path, isText, true)
}

// Arguments returns the names that the schema declares at its top level.
func (s *Schema) Arguments() []string {
	var names []string
	for _, n := range related([]*node{s.root}, false) {
		if n.object != nil {
			names = slices.AppendSeq(names, maps.Keys(n.object.properties))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// find takes a bare "additionalProperties": true at its word only below the top, since generators write it there for every tool.
func find(at []*node, path string, isText, isTop bool) Presence {
	at = related(at, true)
	if path == "" {
		if isText && !mayBe(at, "string") {
			return Absent
		}
		return Declared
	}
	found, listed := Absent, !mayBe(at, "object")
	for _, n := range at {
		o := n.object
		if o == nil {
			continue
		}
		listed = listed || o.closed || len(o.properties) > 0
		if len(o.patterns) > 0 || o.additional != nil && !o.closed && (!isTop || !o.additional.allowsAll()) {
			found = max(found, Unlisted)
		}
		for name, property := range o.properties { // A name may itself hold dots.
			if rest, ok := strings.CutPrefix(path+".", name+"."); ok {
				found = max(found, find([]*node{property}, strings.TrimSuffix(rest, "."), isText, false))
			}
		}
	}
	if !listed {
		return Unlisted
	}
	return found
}

func (n *node) allowsAll() bool { return n.leaf && !n.never && n.types == nil && n.assertions == nil }

// mayBe reports whether subschemas leave room for a type. A list counts by its items, which are among them.
func mayBe(nodes []*node, want string) bool {
	typed := false
	for _, n := range nodes {
		if slices.Contains(n.types, want) || n.allowsAll() || slices.Contains(n.types, "array") && n.array == nil && n.leaf {
			return true
		}
		typed = typed || n.never || slices.ContainsFunc(n.types, func(t string) bool { return t != "array" && t != "null" })
	}
	return !typed
}

// related returns the subschemas that may apply to the same value as these, and with items to what it lists.
func related(start []*node, items bool) []*node {
	return closure(start, func(n *node) []*node {
		next := slices.Concat(n.allOf, n.anyOf, n.oneOf, []*node{n.ref, n.then, n.otherwise})
		for _, ref := range n.dynamic {
			next = append(next, ref.fallback)
		}
		if n.object != nil {
			next = append(next, slices.Concat(slices.Collect(maps.Values(n.object.dependents))...)...)
		}
		if items && n.array != nil {
			next = append(append(next, n.array.prefix...), n.array.rest)
		}
		return next
	})
}

func closure(start []*node, next func(*node) []*node) (all []*node) {
	seen := map[*node]bool{nil: true}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !seen[n] {
			seen[n], all, queue = true, append(all, n), append(queue, next(n)...)
		}
	}
	return all
}
