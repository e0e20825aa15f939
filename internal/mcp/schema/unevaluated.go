package schema

import (
	"slices"

	"mcpgate/internal/mcp/wire"
)

// unevaluated applies unevaluatedProperties and unevaluatedItems (JSON Schema 2020-12, Core, section 11).
// It keeps no list of what was evaluated. It finds the subschemas that apply to the value, and asks them about each part.
func (c *check) unevaluated(n *node, v wire.Node, s *scope, r *report) bool {
	rest := n.unevaluatedOf(v)
	if rest == nil {
		return true
	}
	var found evaluators
	if c.findEvaluators(n, v, s, &found); found.everything {
		return true
	}
	valid := true
	for name, value := range v.Members() {
		c.read(name)
		c.read(value)
		if text := name.Text(); !c.evaluatesMember(found.list, text) && !c.member(rest, text, value, s, r) {
			if valid = false; !r.open() {
				break
			}
		}
	}
	for i, item := range v.Items() {
		c.read(item)
		if !c.evaluatesItem(found.list, i, item) && !c.item(rest, i, item, s, r) {
			if valid = false; !r.open() {
				break
			}
		}
	}
	return valid
}

func (n *node) unevaluatedOf(v wire.Node) *node {
	switch v.Kind() {
	case '{':
		return n.unevaluatedProperties
	case '[':
		return n.unevaluatedItems
	}
	return nil
}

// An evaluator is a subschema that applies to a value, in a scope.
type evaluator struct {
	*node
	scope *scope
}

type evaluators struct {
	list       []evaluator
	seen       map[evaluator]bool
	everything bool // one of them evaluates every part
}

// findEvaluators adds n and what it applies to the same value, less the branches that the value does not fit.
func (c *check) findEvaluators(n *node, v wire.Node, s *scope, found *evaluators) {
	if n == nil || n.leaf || found.everything {
		return
	}
	c.spend(2)
	s = c.enter(s, n.resource)
	if !found.add(evaluator{n, s}) {
		return
	}
	if len(found.list) > 1 && n.unevaluatedOf(v) != nil ||
		v.Kind() == '{' && n.object != nil && n.object.additional != nil || v.Kind() == '[' && n.array != nil && n.array.rest != nil {
		found.everything = true
		return
	}
	c.findEvaluators(n.ref, v, s, found)
	for _, ref := range n.dynamic {
		c.findEvaluators(s.resolve(&c.budget, ref.anchor, ref.fallback), v, s, found)
	}
	for _, part := range n.allOf {
		c.findEvaluators(part, v, s, found)
	}
	for _, branches := range [...][]*node{n.anyOf, n.oneOf} {
		for _, branch := range branches {
			if c.fits(branch, v, s) {
				c.findEvaluators(branch, v, s, found)
			}
		}
	}
	if n.when != nil && c.fits(n.when, v, s) {
		c.findEvaluators(n.when, v, s, found)
		c.findEvaluators(n.then, v, s, found)
	} else {
		c.findEvaluators(n.otherwise, v, s, found)
	}
	if n.object != nil && len(n.object.dependents) > 0 {
		for name, value := range v.Members() {
			c.read(name)
			c.read(value)
			for _, dependent := range n.object.dependents[string(name.Text())] {
				c.findEvaluators(dependent, v, s, found)
			}
		}
	}
}

// add reports false for an evaluator that is there already.
func (f *evaluators) add(e evaluator) bool {
	const few = 16 // which are searched faster than a map is made
	if slices.Contains(f.list[:min(len(f.list), few)], e) || f.seen[e] {
		return false
	}
	if len(f.list) == few {
		f.seen = map[evaluator]bool{}
	}
	if f.list = append(f.list, e); f.seen != nil {
		f.seen[e] = true
	}
	return true
}

func (c *check) evaluatesMember(list []evaluator, name []byte) bool {
	return slices.ContainsFunc(list, func(e evaluator) bool {
		c.spend(1)
		return e.object != nil && (e.object.properties[string(name)] != nil ||
			slices.ContainsFunc(e.object.patterns, func(p patternProperty) bool { return p.pattern.matches(&c.budget, name) }))
	})
}

func (c *check) evaluatesItem(list []evaluator, position int, item wire.Node) bool {
	return slices.ContainsFunc(list, func(e evaluator) bool {
		c.spend(1)
		a := e.array
		return a != nil && (position < len(a.prefix) || a.contains != nil && a.containsEvaluates && c.fits(a.contains, item, e.scope))
	})
}
