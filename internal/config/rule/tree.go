package rule

import (
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

func variableOf(node ast.IsNode) string {
	variable, _ := node.(ast.NodeTypeVariable)
	return string(variable.Name)
}

func literalOf(node ast.IsNode) types.Value {
	literal, _ := node.(ast.NodeValue)
	return literal.Value
}

// argumentPath returns [a b] for context.arguments.a.b.
func argumentPath(node ast.IsNode) ([]string, bool) {
	access, ok := node.(ast.NodeTypeAccess)
	if !ok {
		return nil, false
	}
	if variableOf(access.Arg) == "context" {
		return nil, access.Value == "arguments"
	}
	path, ok := argumentPath(access.Arg)
	if !ok {
		return nil, false
	}
	return append(path, string(access.Value)), true
}

// ordering takes apart a comparison, written as an operator or as a method of decimals.
// holds says whether it is true, given the sign of left minus right. It is nil for any other node.
func ordering(node ast.IsNode) (left, right ast.IsNode, holds func(sign int) bool) {
	switch n := node.(type) {
	case ast.NodeTypeLessThan:
		return n.Left, n.Right, orderNamed("lessThan")
	case ast.NodeTypeLessThanOrEqual:
		return n.Left, n.Right, orderNamed("lessThanOrEqual")
	case ast.NodeTypeGreaterThan:
		return n.Left, n.Right, orderNamed("greaterThan")
	case ast.NodeTypeGreaterThanOrEqual:
		return n.Left, n.Right, orderNamed("greaterThanOrEqual")
	case ast.NodeTypeExtensionCall:
		if len(n.Args) == 2 {
			return n.Args[0], n.Args[1], orderNamed(n.Name)
		}
	}
	return nil, nil, nil
}

func orderNamed(name types.Path) func(sign int) bool {
	switch name {
	case "lessThan":
		return func(sign int) bool { return sign < 0 }
	case "lessThanOrEqual":
		return func(sign int) bool { return sign <= 0 }
	case "greaterThan":
		return func(sign int) bool { return sign > 0 }
	case "greaterThanOrEqual":
		return func(sign int) bool { return sign >= 0 }
	}
	return nil
}

// withOperands returns a copy of an operation with each operand replaced.
func withOperands(node ast.IsNode, replace func(ast.IsNode) ast.IsNode) ast.IsNode {
	both := func(n ast.BinaryNode) ast.BinaryNode {
		return ast.BinaryNode{Left: replace(n.Left), Right: replace(n.Right)}
	}
	each := func(nodes []ast.IsNode) []ast.IsNode {
		out := make([]ast.IsNode, len(nodes))
		for i, n := range nodes {
			out[i] = replace(n)
		}
		return out
	}
	switch n := node.(type) {
	case ast.NodeTypeEquals:
		return ast.NodeTypeEquals{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeNotEquals:
		return ast.NodeTypeNotEquals{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeLessThan:
		return ast.NodeTypeLessThan{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeLessThanOrEqual:
		return ast.NodeTypeLessThanOrEqual{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeGreaterThan:
		return ast.NodeTypeGreaterThan{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeGreaterThanOrEqual:
		return ast.NodeTypeGreaterThanOrEqual{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeAdd:
		return ast.NodeTypeAdd{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeSub:
		return ast.NodeTypeSub{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeMult:
		return ast.NodeTypeMult{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeIn:
		return ast.NodeTypeIn{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeContains:
		return ast.NodeTypeContains{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeContainsAll:
		return ast.NodeTypeContainsAll{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeContainsAny:
		return ast.NodeTypeContainsAny{BinaryNode: both(n.BinaryNode)}
	case ast.NodeTypeNot:
		return ast.NodeTypeNot{UnaryNode: ast.UnaryNode{Arg: replace(n.Arg)}}
	case ast.NodeTypeNegate:
		return ast.NodeTypeSub{BinaryNode: both(ast.BinaryNode{Left: ast.Long(0).AsIsNode(), Right: n.Arg})}
	case ast.NodeTypeIsEmpty:
		return ast.NodeTypeIsEmpty{UnaryNode: ast.UnaryNode{Arg: replace(n.Arg)}}
	case ast.NodeTypeAccess:
		return ast.NodeTypeAccess{StrOpNode: ast.StrOpNode{Arg: replace(n.Arg), Value: n.Value}}
	case ast.NodeTypeHas:
		return ast.NodeTypeHas{StrOpNode: ast.StrOpNode{Arg: replace(n.Arg), Value: n.Value}}
	case ast.NodeTypeLike:
		return ast.NodeTypeLike{Arg: replace(n.Arg), Value: n.Value}
	case ast.NodeTypeIs:
		return ast.NodeTypeIs{Left: replace(n.Left), EntityType: n.EntityType}
	case ast.NodeTypeIsIn:
		return ast.NodeTypeIsIn{NodeTypeIs: ast.NodeTypeIs{Left: replace(n.Left), EntityType: n.EntityType}, Entity: replace(n.Entity)}
	case ast.NodeTypeExtensionCall:
		return ast.NodeTypeExtensionCall{Name: n.Name, Args: each(n.Args)}
	case ast.NodeTypeSet:
		return ast.NodeTypeSet{Elements: each(n.Elements)}
	case ast.NodeTypeRecord:
		elements := make([]ast.RecordElementNode, len(n.Elements))
		for i, element := range n.Elements {
			elements[i] = ast.RecordElementNode{Key: element.Key, Value: replace(element.Value)}
		}
		return ast.NodeTypeRecord{Elements: elements}
	}
	return node
}
