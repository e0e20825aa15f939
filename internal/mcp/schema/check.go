package schema

import (
	"bytes"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"mcpgate/internal/mcp/wire"
)

// A check is the validation of one call's arguments. It first seeks only a verdict, and stops at each first fault.
// If that is no, the same methods run again with a report, and enter only what does not fit.
type check struct {
	budget
	memo   memo
	scopes map[scope]*scope
	// placeholder, if set, stands for what is not known.
	placeholder string
}

// verdict reports whether a whole text fits. Patterns that could not be read get the benefit of the doubt, either way.
func (c *check) verdict(root *node, v wire.Node) bool {
	if valid := c.fits(root, v, nil); valid || !c.metUnread {
		return valid
	}
	defer c.forget()()
	defer func() { c.unreadFail = false }()
	c.unreadFail = true
	return c.fits(root, v, nil)
}

// fits reports whether a value fits a subschema.
func (c *check) fits(n *node, v wire.Node, s *scope) bool {
	if n == nil {
		return true
	}
	if n.leaf && len(v.Raw()) < worthKeeping*bytesPerStep {
		return c.apply(n, v, s, nil)
	}
	q := question{n, s, v.Offset()}
	valid, known := c.memo.recall(q)
	if known {
		c.spend(1)
		return valid
	}
	spent, covered := c.spent, c.memo.covered
	valid = c.apply(n, v, s, nil)
	c.memo.keep(q, valid, c.spent-spent, c.memo.covered-covered, c.limit)
	return valid
}

// must is fits, and adds the faults to the report.
func (c *check) must(n *node, v wire.Node, s *scope, r *report) bool {
	if c.fits(n, v, s) {
		return true
	}
	if r.open() {
		c.apply(n, v, s, r)
	}
	return false
}

// apply goes through a subschema's keywords.
func (c *check) apply(n *node, v wire.Node, s *scope, r *report) bool {
	c.spend(1)
	if c.placeholder != "" && !n.never && bytes.Contains(v.Raw(), []byte(c.placeholder)) {
		return c.applyToKnown(n, v, s, r)
	}
	return c.applyKeywords(n, v, s, r)
}

func (c *check) applyKeywords(n *node, v wire.Node, s *scope, r *report) bool {
	if n.never {
		r.add(&kind.FalseSchema{})
		return false
	}
	if n.types != nil && !c.hasType(v, n.types) {
		if r != nil {
			r.add(&kind.Type{Got: typeOf(v), Want: n.types})
		}
		return false
	}
	valid := true
	// goOn takes a keyword's verdict, and reports whether the next keyword matters.
	goOn := func(holds bool) bool {
		valid = valid && holds
		return valid || r.open()
	}
	for _, a := range n.assertions {
		if (a.about == 0 || a.about == v.Kind()) && !a.holds(&c.budget, v) {
			if valid = false; !r.add(a.fault) {
				return false
			}
		}
	}
	if n.leaf {
		return valid
	}
	s = c.enter(s, n.resource)
	return goOn(n.object == nil || v.Kind() != '{' || c.object(n.object, v, s, r)) &&
		goOn(n.array == nil || v.Kind() != '[' || c.array(n.array, v, s, r)) &&
		goOn(c.all(n, v, s, r)) &&
		goOn(n.anyOf == nil || c.anyOf(n.anyOf, v, s, r)) &&
		goOn(n.oneOf == nil || c.oneOf(n.oneOf, v, s, r)) &&
		goOn(c.conditions(n, v, s, r)) &&
		goOn(c.unevaluated(n, v, s, r)) && valid
}

func typeOf(v wire.Node) string {
	switch v.Kind() {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case '0':
		return "number"
	case 'n':
		return "null"
	}
	return "boolean"
}

func (c *check) hasType(v wire.Node, types []string) bool {
	if slices.Contains(types, typeOf(v)) {
		return true
	}
	if v.Kind() != '0' || !slices.Contains(types, "integer") {
		return false
	}
	var room [32]byte
	c.read(v)
	return parseNumber(v.Raw(), room[:]).isInteger()
}

// all applies the references and allOf.
func (c *check) all(n *node, v wire.Node, s *scope, r *report) bool {
	valid := c.must(n.ref, v, s, r)
	for _, ref := range n.dynamic {
		valid = (valid || r.open()) && c.must(s.resolve(&c.budget, ref.anchor, ref.fallback), v, s, r) && valid
	}
	for _, part := range n.allOf {
		if !valid && !r.open() {
			break
		}
		valid = c.must(part, v, s, r) && valid
	}
	return valid
}

func (c *check) anyOf(branches []*node, v wire.Node, s *scope, r *report) bool {
	for _, branch := range branches {
		if c.fits(branch, v, s) {
			return true
		}
	}
	if r != nil {
		r.add(&kind.AnyOf{}, c.branchFaults(branches, v, s, r)...)
	}
	return false
}

func (c *check) oneOf(branches []*node, v wire.Node, s *scope, r *report) bool {
	matched := false
	for _, branch := range branches {
		if !c.fits(branch, v, s) {
			continue
		}
		if matched {
			if r != nil {
				r.add(&kind.OneOf{})
			}
			return false
		}
		matched = true
	}
	if !matched && r != nil {
		r.add(&kind.OneOf{}, c.branchFaults(branches, v, s, r)...)
	}
	return matched
}

// branchFaults says why a value fits none of the branches. If a constant, such as
// {"op": "and"}, shows that some were not meant, it leaves those out.
func (c *check) branchFaults(branches []*node, v wire.Node, s *scope, r *report) (faults []*jsonschema.ValidationError) {
	meant := slices.DeleteFunc(slices.Clone(branches), func(branch *node) bool { return c.rulesOut(branch, v, s) })
	if len(meant) == 0 {
		meant = branches
	}
	for _, branch := range meant {
		own := r.at()
		c.apply(branch, v, s, own)
		if faults = append(faults, own.all()); !r.open() {
			break
		}
	}
	return faults
}

// rulesOut reports whether the value has another type than the branch, or a member that differs from its constant.
func (c *check) rulesOut(branch *node, v wire.Node, s *scope) bool {
	for n := branch; n != nil; n = n.ref {
		if n.types != nil && !c.hasType(v, n.types) {
			return true
		}
		if n.object == nil {
			continue
		}
		for name, value := range v.Members() {
			c.read(name)
			c.read(value)
			if property := n.object.properties[string(name.Text())]; property != nil && property.constant && !c.fits(property, value, s) {
				return true
			}
		}
	}
	return false
}

// conditions applies not, and if with its then and else.
func (c *check) conditions(n *node, v wire.Node, s *scope, r *report) bool {
	valid := n.not == nil || !c.fits(n.not, v, s)
	if !valid && !r.add(&kind.Not{}) {
		return false
	}
	if n.when == nil {
		return valid
	}
	if c.fits(n.when, v, s) {
		return c.must(n.then, v, s, r) && valid
	}
	return c.must(n.otherwise, v, s, r) && valid
}
