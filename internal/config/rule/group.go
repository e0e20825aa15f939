package rule

import (
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

const attributeGroups = "groups"

// ErrUnknownGroup is ErrUnknown for a rule that needs to know more of a person's groups than was stored.
var ErrUnknownGroup error = unknownGroupError{}

type unknownGroupError struct{}

func (unknownGroupError) Error() string { return "it needs a group that is not known" }
func (unknownGroupError) Unwrap() error { return ErrUnknown }

func isGroups(n ast.StrOpNode) bool {
	return n.Value == attributeGroups && variableOf(n.Arg) == "principal"
}

func readsGroups(node ast.IsNode) bool {
	access, ok := node.(ast.NodeTypeAccess)
	return ok && isGroups(access.StrOpNode)
}

// groupTest takes apart a test of whether the principal is in any, or all, of some groups that it spells out. names is nil for any other node.
func groupTest(node ast.IsNode) (names []string, all bool) {
	switch n := node.(type) {
	case ast.NodeTypeContains:
		if readsGroups(n.Left) {
			return stringsOf(n.Right), false
		}
	case ast.NodeTypeContainsAll:
		if set, ok := n.Right.(ast.NodeTypeSet); ok && readsGroups(n.Left) {
			return stringsOf(set.Elements...), true
		}
	case ast.NodeTypeContainsAny:
		if readsGroups(n.Right) {
			n.Left, n.Right = n.Right, n.Left
		}
		if set, ok := n.Right.(ast.NodeTypeSet); ok && readsGroups(n.Left) {
			return stringsOf(set.Elements...), false
		}
	}
	return nil, false
}

// stringsOf returns nil unless each node is a constant string.
func stringsOf(nodes ...ast.IsNode) (texts []string) {
	for _, node := range nodes {
		text, ok := literalOf(node).(types.String)
		if !ok {
			return nil
		}
		texts = append(texts, string(text))
	}
	return texts
}

// inGroups answers a groupTest without making a set of thousands.
func (e *evaluation) inGroups(names []string, all bool) (_ types.Value, unknown error) {
	for _, name := range names {
		_, in := slices.BinarySearch(e.request.Groups, name)
		if !in && e.request.MayBeIn != nil && e.request.MayBeIn(name) {
			unknown = ErrUnknownGroup
		} else if in != all {
			return types.Boolean(in), nil
		}
	}
	return types.Boolean(all), unknown
}

func (e *evaluation) allGroups() (types.Value, error) {
	if e.request.MayBeIn != nil {
		return nil, ErrUnknownGroup
	}
	return setOf(e.request.Groups), nil
}

func setOf(texts []string) types.Set {
	values := make([]types.Value, len(texts))
	for i, text := range texts {
		values[i] = types.String(text)
	}
	return types.NewSet(values...)
}
