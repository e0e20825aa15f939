package schema

import (
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"mcpgate/internal/mcp/wire"
)

// member is must, for an object's member.
func (c *check) member(n *node, name []byte, v wire.Node, s *scope, r *report) bool {
	valid := c.fits(n, v, s)
	if !valid && r.open() {
		c.describe(n, string(name[:min(len(name), 2*maxQuote)]), v, s, r)
	}
	return valid
}

// item is must, for an array's item.
func (c *check) item(n *node, position int, v wire.Node, s *scope, r *report) bool {
	valid := c.fits(n, v, s)
	if !valid && r.open() {
		c.describe(n, strconv.Itoa(position), v, s, r)
	}
	return valid
}

// describe adds the faults of a part of the report's value.
func (c *check) describe(n *node, step string, v wire.Node, s *scope, r *report) {
	own := r.at(step)
	c.apply(n, v, s, own)
	r.faults = append(r.faults, own.faults...)
}

func (c *check) object(o *objectRules, v wire.Node, s *scope, r *report) bool {
	valid, required := true, 0
	for name, value := range v.Members() {
		c.read(name)
		c.read(value)
		text := name.Text()
		if o.required[string(text)] {
			required++
		}
		valid = c.property(o, text, value, s, r) && valid
		if !c.fits(o.names, name, s) {
			valid = false
			if r != nil {
				r.add(&kind.PropertyNames{Property: string(text)})
			}
		}
		for _, dependent := range o.dependents[string(text)] {
			valid = c.must(dependent, v, s, r) && valid
		}
		if !valid && !r.open() {
			return false
		}
	}
	if required == len(o.required) {
		return valid
	}
	if r != nil {
		c.reportMissing(o, v, r)
	}
	return false
}

// property applies properties, patternProperties and additionalProperties to one member.
func (c *check) property(o *objectRules, name []byte, v wire.Node, s *scope, r *report) bool {
	property, known := o.properties[string(name)]
	valid := c.member(property, name, v, s, r)
	for _, p := range o.patterns {
		if p.pattern.matches(&c.budget, name) {
			valid, known = c.member(p.node, name, v, s, r) && valid, true
		}
	}
	switch {
	case known:
		return valid
	case o.closed && r != nil:
		r.add(&kind.AdditionalProperties{Properties: []string{string(name)}})
		return false
	}
	return c.member(o.additional, name, v, s, r)
}

func (c *check) reportMissing(o *objectRules, v wire.Node, r *report) {
	c.spend(len(o.required))
	missing := maps.Clone(o.required)
	for name := range v.Members() {
		delete(missing, string(name.Text()))
	}
	if names := slices.Collect(maps.Keys(missing)); o.requiredWith != "" {
		r.add(&kind.DependentRequired{Prop: o.requiredWith, Missing: names})
	} else {
		r.add(&kind.Required{Missing: names})
	}
}

func (c *check) array(a *arrayRules, v wire.Node, s *scope, r *report) bool {
	valid, contained := true, 0
	for i, item := range v.Items() {
		c.read(item)
		switch {
		case i < len(a.prefix):
			valid = c.item(a.prefix[i], i, item, s, r) && valid
		case !a.closed || r == nil:
			valid = c.item(a.rest, i, item, s, r) && valid
		case i == len(a.prefix):
			valid = false
			r.add(&kind.AdditionalItems{Count: v.Len() - i})
		}
		if !valid && !r.open() {
			return false
		}
		if a.contains != nil && c.fits(a.contains, item, s) {
			contained++
		}
	}
	if a.contains != nil && !a.containsEnough(contained, r) {
		if valid = false; !r.open() {
			return false
		}
	}
	if a.unique {
		if positions, found := firstRepeat(&c.budget, v); found {
			r.add(&kind.UniqueItems{Duplicates: positions})
			return false
		}
	}
	return valid
}

func (a *arrayRules) containsEnough(count int, r *report) bool {
	switch {
	case a.minContains == nil && count == 0:
		r.add(&kind.Contains{})
	case a.minContains != nil && count < *a.minContains:
		r.add(&kind.MinContains{Want: *a.minContains})
	case a.maxContains != nil && count > *a.maxContains:
		r.add(&kind.MaxContains{Want: *a.maxContains})
	default:
		return true
	}
	return false
}
