package schema

import (
	"bytes"
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"mcpgate/internal/mcp/wire"
)

// A node is a subschema, in one form for all dialects. A nil node allows anything.
type node struct {
	never      bool
	types      []string
	assertions []assertion
	constant   bool // it has a const or an enum
	object     *objectRules
	array      *arrayRules

	// What applies to the same value.
	ref                   *node
	dynamic               []dynamicRef
	allOf, anyOf, oneOf   []*node
	not                   *node
	when, then, otherwise *node

	unevaluatedProperties, unevaluatedItems *node

	fallback *any // its default, as the compiler keeps it
	resource *resource
	leaf     bool // it has no subschemas
}

// An assertion is a keyword that has no subschema, and whose fault is the same for any value.
type assertion struct {
	about jsontext.Kind // 0 for every kind
	holds func(*budget, wire.Node) bool
	fault jsonschema.ErrorKind
}

type dynamicRef struct {
	anchor   string
	fallback *node
}

type objectRules struct {
	required     map[string]bool
	requiredWith string // the name whose presence requires them, if any
	properties   map[string]*node
	patterns     []patternProperty
	additional   *node
	closed       bool // additionalProperties is false
	names        *node
	dependents   map[string][]*node
}

type patternProperty struct {
	pattern *pattern
	node    *node
}

type arrayRules struct {
	prefix                   []*node
	rest                     *node
	closed                   bool // additionalItems is false
	unique                   bool
	contains                 *node
	minContains, maxContains *int
	containsEvaluates        bool // as it does from 2020-12 on
}

type nodeMap map[*jsonschema.Schema]*node

func newNodes(compiled nodeList, resources map[*jsonschema.Schema]*jsonschema.Schema) nodeMap {
	nodes := make(nodeMap, len(compiled))
	for _, s := range compiled {
		nodes[s] = new(node)
	}
	for _, s := range compiled {
		nodes.fill(nodes[s], s)
	}
	linkResources(nodes, resources)
	return nodes
}

func (m nodeMap) keepOutOfFormats(marker []byte) {
	lacksMarker := func(b *budget, v wire.Node) bool {
		b.read(v)
		return !bytes.Contains(v.Raw(), marker)
	}
	for s, n := range m {
		if s.Format != nil {
			n.assertions = append(n.assertions, assertion{'"', lacksMarker, &kind.Format{Want: s.Format.Name}})
		}
	}
}

func (m nodeMap) list(schemas []*jsonschema.Schema) (nodes []*node) {
	for _, s := range schemas {
		nodes = append(nodes, m[s])
	}
	return nodes
}

// additional reads a keyword that the compiler keeps as a subschema or as a boolean.
func (m nodeMap) additional(keyword any) (n *node, closed bool) {
	switch keyword := keyword.(type) {
	case *jsonschema.Schema:
		return m[keyword], false
	case bool:
		return &node{never: !keyword, leaf: true}, !keyword
	}
	return nil, false
}

func (m nodeMap) fill(n *node, s *jsonschema.Schema) {
	n.fallback = s.Default
	if n.ref = m[s.Ref]; n.ref != nil && s.DraftVersion < 2019 {
		return // The older drafts ignore what stands beside a $ref.
	}
	n.never = s.Bool != nil && !*s.Bool
	if s.Types != nil {
		n.types = s.Types.ToStrings()
	}
	n.assertions, n.constant = assertionsOf(s), s.Const != nil || s.Enum != nil
	n.object, n.array = m.objectRules(s), m.arrayRules(s)
	n.allOf, n.anyOf, n.oneOf = m.list(s.AllOf), m.list(s.AnyOf), m.list(s.OneOf)
	n.not, n.when, n.then, n.otherwise = m[s.Not], m[s.If], m[s.Then], m[s.Else]
	n.unevaluatedProperties, n.unevaluatedItems = m[s.UnevaluatedProperties], m[s.UnevaluatedItems]
	// A dynamic reference is an ordinary one unless its first target has the anchor too.
	if ref := s.DynamicRef; ref != nil && ref.Anchor != "" && ref.Anchor == ref.Ref.DynamicAnchor {
		n.dynamic = append(n.dynamic, dynamicRef{ref.Anchor, m[ref.Ref]})
	} else if ref != nil {
		n.allOf = append(n.allOf, m[ref.Ref])
	}
	if ref := s.RecursiveRef; ref != nil && ref.RecursiveAnchor {
		n.dynamic = append(n.dynamic, dynamicRef{"", m[ref]})
	} else if ref != nil {
		n.allOf = append(n.allOf, m[ref])
	}
	n.leaf = n.object == nil && n.array == nil && cmp.Or(n.unevaluatedProperties, n.unevaluatedItems) == nil && len(inPlaceSubschemas(s)) == 0
}

func (m nodeMap) objectRules(s *jsonschema.Schema) *objectRules {
	if len(s.Required)+len(s.Properties)+len(s.PatternProperties)+len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) == 0 &&
		s.AdditionalProperties == nil && s.PropertyNames == nil {
		return nil
	}
	o := &objectRules{required: setOf(s.Required), properties: map[string]*node{}, names: m[s.PropertyNames], dependents: map[string][]*node{}}
	o.additional, o.closed = m.additional(s.AdditionalProperties)
	for name, property := range s.Properties {
		o.properties[name] = m[property]
	}
	bySource := func(a, b jsonschema.Regexp) int { return strings.Compare(a.String(), b.String()) }
	for _, source := range slices.SortedFunc(maps.Keys(s.PatternProperties), bySource) {
		p, _ := source.(*pattern)
		o.patterns = append(o.patterns, patternProperty{p, m[s.PatternProperties[source]]})
	}
	depend := func(name string, on any) {
		switch on := on.(type) {
		case *jsonschema.Schema:
			o.dependents[name] = append(o.dependents[name], m[on])
		case []string:
			o.dependents[name] = append(o.dependents[name], &node{object: &objectRules{required: setOf(on), requiredWith: name}})
		}
	}
	for name, on := range s.Dependencies {
		depend(name, on)
	}
	for name, on := range s.DependentRequired {
		depend(name, on)
	}
	for name, on := range s.DependentSchemas {
		depend(name, on)
	}
	return o
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (m nodeMap) arrayRules(s *jsonschema.Schema) *arrayRules {
	a := &arrayRules{
		prefix: m.list(s.PrefixItems), rest: m[s.Items2020], unique: s.UniqueItems,
		contains: m[s.Contains], minContains: s.MinContains, maxContains: s.MaxContains, containsEvaluates: s.DraftVersion >= 2020,
	}
	switch items := s.Items.(type) {
	case *jsonschema.Schema:
		a.rest = m[items]
	case []*jsonschema.Schema:
		a.prefix = m.list(items)
		a.rest, a.closed = m.additional(s.AdditionalItems)
	}
	if a.prefix == nil && a.rest == nil && a.contains == nil && !a.unique {
		return nil
	}
	return a
}

func assertionsOf(s *jsonschema.Schema) (all []assertion) {
	if s.Const != nil {
		all = append(all, assertion{0, newValueSet([]any{*s.Const}).has, &kind.Const{Want: *s.Const}})
	}
	if s.Enum != nil {
		all = append(all, assertion{0, newValueSet(s.Enum.Values).has, &kind.Enum{Want: s.Enum.Values}})
	}
	size := func(about jsontext.Kind, bound *int, wrongSide int, fault func(int) jsonschema.ErrorKind) {
		if bound != nil {
			all = append(all, assertion{about, func(b *budget, v wire.Node) bool { return cmp.Compare(sizeOf(b, v), *bound) != wrongSide }, fault(*bound)})
		}
	}
	size('"', s.MinLength, -1, func(n int) jsonschema.ErrorKind { return &kind.MinLength{Want: n} })
	size('"', s.MaxLength, +1, func(n int) jsonschema.ErrorKind { return &kind.MaxLength{Want: n} })
	size('[', s.MinItems, -1, func(n int) jsonschema.ErrorKind { return &kind.MinItems{Want: n} })
	size('[', s.MaxItems, +1, func(n int) jsonschema.ErrorKind { return &kind.MaxItems{Want: n} })
	size('{', s.MinProperties, -1, func(n int) jsonschema.ErrorKind { return &kind.MinProperties{Want: n} })
	size('{', s.MaxProperties, +1, func(n int) jsonschema.ErrorKind { return &kind.MaxProperties{Want: n} })
	if p, ok := s.Pattern.(*pattern); ok {
		all = append(all, assertion{'"', func(b *budget, v wire.Node) bool { return p.matches(b, v.Text()) }, &kind.Pattern{Want: p.source}})
	}
	return append(all, numberAssertions(s)...)
}

func numberAssertions(s *jsonschema.Schema) (all []assertion) {
	bound := func(fraction *big.Rat, fault jsonschema.ErrorKind, sides ...int) {
		if fraction == nil {
			return
		}
		limit := numberOf(fraction)
		all = append(all, assertion{'0', func(b *budget, v wire.Node) bool {
			var room [32]byte
			b.read(v)
			return slices.Contains(sides, parseNumber(v.Raw(), room[:]).compare(limit))
		}, fault})
	}
	bound(s.Minimum, &kind.Minimum{Want: s.Minimum}, 0, +1)
	bound(s.Maximum, &kind.Maximum{Want: s.Maximum}, 0, -1)
	bound(s.ExclusiveMinimum, &kind.ExclusiveMinimum{Want: s.ExclusiveMinimum}, +1)
	bound(s.ExclusiveMaximum, &kind.ExclusiveMaximum{Want: s.ExclusiveMaximum}, -1)
	if s.MultipleOf != nil {
		unit := numberOf(s.MultipleOf)
		all = append(all, assertion{'0', func(b *budget, v wire.Node) bool {
			var room [32]byte
			b.read(v)
			return parseNumber(v.Raw(), room[:]).isMultiple(b, unit)
		}, &kind.MultipleOf{Want: s.MultipleOf}})
	}
	return all
}

// sizeOf counts a string's characters, an array's items or an object's members.
func sizeOf(b *budget, v wire.Node) (size int) {
	if v.Kind() == '"' {
		b.read(v)
		return utf8.RuneCount(v.Text())
	}
	for _, item := range v.Items() {
		b.read(item)
		size++
	}
	for name, value := range v.Members() {
		b.read(name)
		b.read(value)
		size++
	}
	return size
}
