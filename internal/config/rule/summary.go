package rule

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"mcpgate/internal/mcp/wire"
)

// maxConverted is the longest list or object that Cedar is given. Its values take up to a hundred times their JSON.
const maxConverted = 4 << 10

// A summary stands for a larger one. Cedar cannot go through a set, so the digests of its items answer all that a rule can ask.
type summary struct {
	types.EntityUID // only makes it a value that Cedar can put in a set or a record
	node            wire.Node
	digest          digest
	items           []digest // of a list, sorted
}

// A digest is the same for equal values, whether they are Cedar's or summaries.
type digest [16]byte

func (d digest) compare(other digest) int { return bytes.Compare(d[:], other[:]) }

func digestBytes(kind byte, content []byte) digest {
	sum := sha256.Sum256(append(append(make([]byte, 0, 64), kind), content...))
	return digest(sum[:])
}

func attributeDigest(name types.String, value digest) digest {
	return digestBytes(':', append(value[:], name...))
}

// digestAll takes the parts of a set or a record, sorted.
func digestAll(kind byte, parts []digest) digest {
	all := digestBytes(kind, nil)
	for _, part := range parts {
		all = digestBytes(kind, append(all[:], part[:]...))
	}
	return all
}

func sortedSet(parts []digest) []digest {
	slices.SortFunc(parts, digest.compare)
	return slices.Compact(parts)
}

func digestOf(value types.Value) digest {
	switch v := value.(type) {
	case *summary:
		return v.digest
	case types.Set:
		items, _ := itemsOf(v)
		return digestAll('[', items)
	case types.Record:
		var parts []digest
		for name, attribute := range v.All() {
			parts = append(parts, attributeDigest(name, digestOf(attribute)))
		}
		return digestAll('{', sortedSet(parts))
	case types.String:
		return digestBytes('"', []byte(v))
	case types.EntityUID:
		return digestBytes('@', []byte(string(v.Type)+" "+string(v.ID)))
	}
	return digestBytes('.', value.MarshalCedar())
}

// itemsOf returns the sorted digests of a set's items, and false for any other value.
func itemsOf(value types.Value) (items []digest, ok bool) {
	if s, ok := value.(*summary); ok {
		return s.items, s.node.Kind() == '['
	}
	set, ok := value.(types.Set)
	for item := range set.All() {
		items = append(items, digestOf(item))
	}
	return sortedSet(items), ok
}

// summarize fails wherever converting the value would.
func (e *evaluation) summarize(v wire.Node) (types.Value, error) {
	parts, err := e.partsOf(v)
	if err != nil {
		return nil, err
	}
	s := &summary{node: v, digest: digestAll(byte(v.Kind()), parts)}
	if v.Kind() == '[' {
		s.items = parts
	}
	return s, nil
}

// partsOf returns the sorted digests of a list's items or an object's attributes.
func (e *evaluation) partsOf(v wire.Node) (parts []digest, err error) {
	// Short items come in few spellings, so a list with more items than this has repeats, which are dropped when it is full.
	parts = make([]digest, 0, min(v.Len(), 1024+len(v.Raw())/5))
	for _, item := range v.Items() {
		d, err := e.digestNode(item)
		if err != nil {
			return nil, err
		}
		if len(parts) == cap(parts) {
			parts = sortedSet(parts)
			parts = slices.Grow(parts, len(parts)/4)
		}
		parts = append(parts, d)
	}
	err = e.eachAttribute(v, func(name types.String, value wire.Node) error {
		d, err := e.digestNode(value)
		parts = append(parts, attributeDigest(name, d))
		return err
	})
	return sortedSet(parts), err
}

func (e *evaluation) digestNode(v wire.Node) (digest, error) {
	if v.IsContainer() && !e.unknown(v.Raw()) {
		parts, err := e.partsOf(v)
		return digestAll(byte(v.Kind()), parts), err
	}
	value, err := e.convert(v)
	if err != nil {
		return digest{}, err
	}
	return digestOf(value), nil
}

// holdsSummary reports whether a value is a summary, or a set or a record that a rule has made with one.
func holdsSummary(value types.Value) bool {
	switch v := value.(type) {
	case *summary:
		return true
	case types.Set:
		return slices.ContainsFunc(v.Slice(), holdsSummary)
	case types.Record:
		return slices.ContainsFunc(slices.Collect(v.Values()), holdsSummary)
	}
	return false
}

// operateOnSummary does an operation that looks into a summary, and returns nil for any other node.
func (e *evaluation) operateOnSummary(node ast.IsNode) (types.Value, error) {
	switch n := node.(type) {
	case ast.NodeTypeEquals:
		return equality(n.BinaryNode, true), nil
	case ast.NodeTypeNotEquals:
		return equality(n.BinaryNode, false), nil
	case ast.NodeTypeContains:
		if right := literalOf(n.Right); holdsSummary(literalOf(n.Left)) || holdsSummary(right) {
			return containment(literalOf(n.Left), types.NewSet(right), true)
		}
	case ast.NodeTypeContainsAll:
		return containment(literalOf(n.Left), literalOf(n.Right), true)
	case ast.NodeTypeContainsAny:
		return containment(literalOf(n.Left), literalOf(n.Right), false)
	case ast.NodeTypeIsEmpty:
		if s, ok := literalOf(n.Arg).(*summary); ok && s.node.Kind() == '[' {
			return types.Boolean(len(s.items) == 0), nil
		}
	case ast.NodeTypeHas:
		if found, ok := attributeOf(n.StrOpNode); ok {
			return types.Boolean(found.Kind() != 0), nil
		}
	case ast.NodeTypeAccess:
		if found, ok := attributeOf(n.StrOpNode); ok && found.Kind() == 0 {
			return nil, errValue
		} else if ok {
			return e.convert(found)
		}
	}
	return nil, nil
}

func equality(n ast.BinaryNode, equal bool) types.Value {
	left, right := literalOf(n.Left), literalOf(n.Right)
	if !holdsSummary(left) && !holdsSummary(right) {
		return nil
	}
	return types.Boolean((digestOf(left) == digestOf(right)) == equal)
}

// containment tells whether the left set has all of the right one's items, or else any.
func containment(left, right types.Value, all bool) (types.Value, error) {
	if !holdsSummary(left) && !holdsSummary(right) {
		return nil, nil
	}
	have, isSet := itemsOf(left)
	sought, isSetToo := itemsOf(right)
	if !isSet || !isSetToo {
		return nil, errType
	}
	for _, item := range sought {
		if _, found := slices.BinarySearchFunc(have, item, digest.compare); found != all {
			return types.Boolean(found), nil
		}
	}
	return types.Boolean(all), nil
}

// attributeOf looks a name up, if the operand is the summary of an object.
func attributeOf(n ast.StrOpNode) (found wire.Node, ok bool) {
	s, ok := literalOf(n.Arg).(*summary)
	if !ok || s.node.Kind() != '{' {
		return found, false
	}
	if found = s.node.Get(string(n.Value)); found.Kind() == 'n' {
		return wire.Node{}, true
	}
	return found, true
}
