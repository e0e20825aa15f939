package schema

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A form is one thing that a value may be: subschemas that all apply to it.
type form []*node

// These bound the memory that a correction holds at each level of the arguments.
const (
	maxInForm  = 128
	maxInForms = 1 << 13
)

// A forms holds all that a value may be. It fits if it fits any.
type forms struct {
	list []form
	size int
}

func (fs *forms) add(f form) {
	if fs.list, fs.size = append(fs.list, f), fs.size+len(f)+1; fs.size > maxInForms {
		giveUp("a value to be corrected has too many possible forms")
	}
}

func (c *check) fitsAny(expected []form, v wire.Node) bool {
	return slices.ContainsFunc(expected, func(f form) bool {
		return !slices.ContainsFunc(f, func(n *node) bool { return !c.fits(n, v, nil) })
	})
}

// expand follows references and makes a form of each branch, and keeps those that take a type. Conditions are
// judged on v, and both ways are open if that is absent.
func (c *check) expand(expected []form, takes func(*node) bool, v wire.Node) []form {
	var found forms
	var walk func(done, todo form)
	walk = func(done, todo form) {
		for len(todo) > 0 {
			n := todo[0]
			if c.spend(1); len(done)+len(todo) > maxInForm {
				giveUp("more than %d subschemas apply to a value to be corrected", maxInForm)
			}
			if todo = todo[1:]; n == nil || slices.Contains(done, n) {
				continue
			}
			if n.never || n.types != nil && !takes(n) {
				return
			}
			if done, todo = append(slices.Clip(done), n), c.withParts(todo, n, v); n.anyOf != nil {
				for _, branch := range n.anyOf {
					walk(done, append(form{branch}, todo...))
				}
				return
			}
		}
		found.add(done)
	}
	for _, f := range expected {
		walk(nil, f)
	}
	return found.list
}

// withParts adds what n applies to its own value, but for anyOf. The final check tells oneOf from that.
func (c *check) withParts(todo form, n *node, v wire.Node) form {
	todo = append(slices.Clip(todo), n.allOf...)
	if n.ref != nil {
		todo = append(todo, n.ref)
	}
	for _, ref := range n.dynamic {
		todo = append(todo, ref.fallback)
	}
	if n.oneOf != nil {
		todo = append(todo, &node{anyOf: n.oneOf})
	}
	switch {
	case n.when == nil:
	case v.Kind() == 0:
		todo = append(todo, &node{anyOf: []*node{n.then, n.otherwise}})
	case c.fits(n.when, v, nil):
		todo = append(todo, n.then)
	default:
		todo = append(todo, n.otherwise)
	}
	return todo
}

func ofType(name string) func(*node) bool {
	return func(n *node) bool { return slices.Contains(n.types, name) }
}

// project returns what a part of a value may be, given what the value may be.
func (c *check) project(parents []form, part func(form, *node) form) []form {
	var found forms
	for _, parent := range parents {
		var f form
		for _, n := range parent {
			f = part(f, n)
		}
		if c.spend(len(parent) + len(found.list)/16); !slices.ContainsFunc(found.list, func(other form) bool { return slices.Equal(f, other) }) {
			found.add(f)
		}
	}
	return found.list
}

func (c *check) memberForms(objects []form, name []byte) []form {
	return c.project(objects, func(f form, n *node) form {
		if n.object == nil {
			return f
		}
		before := len(f)
		if property := n.object.properties[string(name)]; property != nil {
			f = append(f, property)
		}
		for _, p := range n.object.patterns {
			if p.pattern.matches(&c.budget, name) {
				f = append(f, p.node)
			}
		}
		if len(f) == before && n.object.additional != nil {
			f = append(f, n.object.additional)
		}
		return f
	})
}

func (c *check) itemForms(arrays []form, position int) []form {
	return c.project(arrays, func(f form, n *node) form {
		switch {
		case n.array == nil:
			return f
		case position < len(n.array.prefix):
			return append(f, n.array.prefix[position])
		}
		return append(f, n.array.rest)
	})
}

// has reports whether a test holds for any subschema of the forms.
func has(fs []form, test func(*node) bool) bool {
	return slices.ContainsFunc(fs, func(f form) bool { return slices.ContainsFunc(f, test) })
}

// isOptional reports whether some form of an object names a member, and does without it.
func isOptional(objects []form, name []byte) bool {
	return slices.ContainsFunc(objects, func(f form) bool {
		return slices.ContainsFunc(f, func(n *node) bool { return n.object != nil && n.object.properties[string(name)] != nil }) &&
			!slices.ContainsFunc(f, func(n *node) bool { return n.object != nil && n.object.required[string(name)] })
	})
}

// fitsText is fitsAny for a string, a number, a boolean or null that is no part of the arguments.
func (c *check) fitsText(expected []form, text jsontext.Value) bool {
	c.spend(4 + len(text)/bytesPerStep)
	v, err := wire.ParseNode(text)
	defer c.forget()()
	return err == nil && c.fitsAny(expected, v)
}

// forget sets the verdicts aside until restore is called, since they go by offsets in one text.
func (c *check) forget() (restore func()) {
	kept := c.memo
	c.memo = memo{}
	return func() { c.memo = kept }
}
