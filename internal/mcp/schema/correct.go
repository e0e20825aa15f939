package schema

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// Bounds are those that arguments must keep to once they are corrected.
type Bounds struct{ Bytes, Depth int }

// Correct is ValidateKnown for a server that takes other spellings of a value, such as "5" for 5. It returns the
// arguments in the schema's spelling, or nil if they are valid as they are. A part that fits, or that could be read in
// two ways, is never changed. The error names the faults that remain.
func (s *Schema) Correct(ctx context.Context, arguments jsontext.Value, placeholder string, bounds Bounds) (jsontext.Value, error) {
	value, err := parseArguments(arguments)
	if err != nil {
		return nil, err
	}
	c := &correction{check: s.newCheck(ctx, value, placeholder), Bounds: Bounds{bounds.Bytes, min(bounds.Depth, maxDepth)}}
	err = untilStopped(func() {
		if !c.verdict(s.root, value) {
			c.out = make([]byte, 0, len(value.Raw()))
			c.value([]form{{s.root}}, value, place{})
		}
	})
	if err != nil || c.out == nil {
		return nil, err
	}
	// The correction only proposes. What it wrote gets the whole check.
	c.memo = memo{}
	if value, err = parseArguments(c.out); err != nil {
		return nil, err
	}
	if value.RootDepth() > c.Depth {
		return nil, fmt.Errorf("%w: once corrected they would be nested more than %d deep", ErrTooCostly, c.Depth)
	}
	if err := c.validate(s.root, value); err != nil {
		return nil, err
	}
	return c.out, nil
}

// A correction copies arguments, and respells the parts that fit nothing that their place allows.
type correction struct {
	*check
	Bounds
	out []byte
}

// A place is where in the arguments a value stands.
type place struct {
	depth    int  // the arrays and objects around it
	embedded int  // the strings around it
	member   bool // it is an object's, and so may be one value for a list
	optional bool
}

func (p place) inner() place { return place{depth: p.depth + 1, embedded: p.embedded} }

// JSON in a string is held in memory beside the arguments, and so is that in a string within it.
const (
	maxEmbedded      = 3
	maxEmbeddedBytes = 1 << 20
)

func (c *correction) write(text ...byte) {
	if c.out = append(c.out, text...); len(c.out) > c.Bytes {
		giveUp("once corrected they would be over %d bytes", c.Bytes)
	}
}

// value writes v or its correction, which for an optional member may be nothing. It reports whether that seems to fit.
func (c *correction) value(expected []form, v wire.Node, at place) bool {
	c.read(v)
	if c.fitsAny(expected, v) {
		c.write(v.Raw()...)
		return true
	}
	if v.IsContainer() {
		if possible := c.expand(expected, ofType(typeOf(v)), v); len(possible) > 0 {
			return c.container(possible, v, at)
		}
	}
	start := len(c.out)
	if c.respell(expected, v, at) {
		return true
	}
	c.out = c.out[:start]
	c.write(v.Raw()...)
	return false
}

func (c *correction) respell(expected []form, v wire.Node, at place) bool {
	if c.placeholder != "" && v.Kind() == '"' && bytes.Contains(v.Raw(), []byte(c.placeholder)) {
		c.write(wire.Quote(c.placeholder)...) // Once it is known, the text may spell anything.
		return true
	}
	if spelling := blankOf(v); spelling != notBlank {
		return c.blank(expected, spelling, at)
	}
	if text := embeddedJSON(v); text != nil {
		return c.embedded(expected, text, at)
	}
	switch fitting := slices.DeleteFunc(readings(v), func(text jsontext.Value) bool { return !c.fitsText(expected, text) }); {
	case len(fitting) == 0:
		return c.wrap(expected, v, at)
	case len(fitting) > 1:
		return false
	case fitting[0].Kind() == '0' && bytes.ContainsAny(fitting[0], ".eE") && len(c.expand(expected, ofType("number"), wire.Node{})) == 0:
		c.write(asInteger(fitting[0])...)
	default:
		c.write(fitting[0]...)
	}
	return true
}

// blank writes null, or leaves an optional member out.
func (c *correction) blank(expected []form, spelling blank, at place) bool {
	isListed := func(f form) bool { return slices.ContainsFunc(f, func(n *node) bool { return n.constant }) }
	if spelling != null && slices.ContainsFunc(c.expand(expected, ofType("string"), wire.Node{}), func(f form) bool { return !isListed(f) }) {
		return false // Where text is expected, this is a wrong text.
	}
	if spelling == null || !c.fitsText(expected, jsontext.Value("null")) {
		return at.optional
	}
	// To many tools null means "clear it", and leaving it out "keep it". A default of null says that they are one.
	if spelling == emptyText && at.optional && !has(expected, func(n *node) bool { return n != nil && n.fallback != nil && *n.fallback == nil }) {
		return false
	}
	c.write([]byte("null")...)
	return true
}

// embedded writes the array or object that a string holds, which must pass the same strict parse as a request.
func (c *correction) embedded(expected []form, text []byte, at place) bool {
	c.spend(len(text) / 4)
	if at.embedded++; at.embedded > maxEmbedded {
		return false
	}
	if len(text) > maxEmbeddedBytes {
		giveUp("a string that may hold JSON is over %d bytes", maxEmbeddedBytes)
	}
	v, err := parseArguments(text)
	if err != nil || at.depth+v.RootDepth() > c.Depth {
		return false
	}
	defer c.forget()()
	// If it has the right type, the faults inside it are what the caller needs to hear of.
	return c.value(expected, v, at) || len(c.expand(expected, ofType(typeOf(v)), v)) > 0
}

// wrap writes one value as a list. An item is never wrapped: [1,2] could be [[1],[2]] as well as [[1,2]].
func (c *correction) wrap(expected []form, v wire.Node, at place) bool {
	if !at.member || v.Kind() == '[' || mayBeList(v) {
		return false
	}
	lists := slices.DeleteFunc(c.expand(expected, ofType("array"), wire.Node{}), func(f form) bool { return !slices.ContainsFunc(f, ofType("array")) })
	if len(lists) == 0 {
		return false
	}
	c.write('[')
	fits := c.value(c.itemForms(lists, 0), v, at.inner())
	c.write(']')
	return fits
}

func (c *correction) container(possible []form, v wire.Node, at place) bool {
	if v.Kind() == '{' {
		return c.object(possible, v, at)
	}
	fits := true
	c.write('[')
	for i, item := range v.Items() {
		if i > 0 {
			c.write(',')
		}
		fits = c.value(c.itemForms(possible, i), item, at.inner()) && fits
	}
	c.write(']')
	return fits
}

func (c *correction) object(possible []form, v wire.Node, at place) bool {
	if len(possible) > 1 {
		if meant := slices.DeleteFunc(slices.Clone(possible), func(f form) bool { return !c.mayMean(f, v, at) }); len(meant) > 0 {
			possible = meant
		}
	}
	fits := true
	c.write('{')
	first := len(c.out)
	for name, value := range v.Members() {
		c.read(name)
		before := len(c.out)
		if before > first {
			c.write(',')
		}
		c.write(name.Raw()...)
		c.write(':')
		start := len(c.out)
		if fits = c.member(possible, name.Text(), value, at) && fits; len(c.out) == start {
			c.out = c.out[:before]
		}
	}
	if len(possible) == 1 {
		c.requiredDefaults(possible[0], v, first)
	}
	c.write('}')
	return fits
}

// requiredDefaults writes the default of each required member that an object leaves out. Zod calls every
// argument that has a default required, though its servers take a call without it. first is where the members start.
func (c *correction) requiredDefaults(f form, v wire.Node, first int) {
	var written []string
	for _, n := range f {
		if n.object == nil || !c.lacksRequired(n.object, v) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(n.object.required)) {
			c.read(v)
			property := n.object.properties[name]
			if property == nil || v.Get(name).Kind() != 0 || slices.Contains(written, name) {
				continue
			}
			if fallback := defaultOf([]*node{property}); fallback != nil {
				if written = append(written, name); len(c.out) > first {
					c.write(',')
				}
				c.write(slices.Concat(wire.Quote(name), []byte{':'}, fallback)...)
			}
		}
	}
}

func (c *correction) member(objects []form, name []byte, v wire.Node, object place) bool {
	at := object.inner()
	at.member, at.optional = true, isOptional(objects, name)
	return c.value(c.memberForms(objects, name), v, at)
}

// mayMean reports whether an object could have been meant as a form, going by its names and its short values.
func (c *correction) mayMean(f form, v wire.Node, at place) bool {
	const short = 128
	start := len(c.out)
	defer func() { c.out = c.out[:start] }()
	for name, value := range v.Members() {
		c.read(name)
		c.read(value)
		if !value.IsContainer() && len(value.Raw()) <= short && !c.member([]form{f}, name.Text(), value, at) {
			return false
		}
		c.out = c.out[:start]
	}
	return !slices.ContainsFunc(f, func(n *node) bool { return n.object != nil && c.lacksRequired(n.object, v) })
}

func (c *check) lacksRequired(o *objectRules, v wire.Node) bool {
	found := 0
	for name := range v.Members() {
		if c.read(name); o.required[string(name.Text())] {
			found++
		}
	}
	return found < len(o.required)
}
