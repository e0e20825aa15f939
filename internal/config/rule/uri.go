package rule

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/mcp/wire"
)

// compareURI answers a comparison of a resource's URI with constants, in the evaluation's reading.
// It returns nil for any other node.
func (e *evaluation) compareURI(node ast.IsNode) (types.Value, error) {
	constants, compare, negated := []string(nil), e.reading.Equal, false
	switch n := node.(type) {
	case ast.NodeTypeLike:
		if isName(n.Arg) {
			constants, compare = patternText(n.Value), e.reading.Like
		}
	case ast.NodeTypeEquals:
		constants = append(namesBeside(n.Left, n.Right), namesBeside(n.Right, n.Left)...)
	case ast.NodeTypeNotEquals:
		constants, negated = append(namesBeside(n.Left, n.Right), namesBeside(n.Right, n.Left)...), true
	case ast.NodeTypeIn:
		constants = namesBeside(n.Left, n.Right)
	case ast.NodeTypeIsIn:
		if n.EntityType == TypeResource {
			constants = namesBeside(n.Left, n.Entity)
		}
	case ast.NodeTypeContains:
		constants = namesBeside(n.Right, n.Left)
	}
	if constants == nil {
		return nil, nil
	}
	name := e.request.Name
	if e.readsURI = true; e.request.IsPrefix {
		if slices.ContainsFunc(constants, func(c string) bool { return uri.MayMeet(name, c) }) {
			return nil, ErrUnknown
		}
		return types.Boolean(negated), nil
	}
	return types.Boolean(slices.ContainsFunc(constants, func(c string) bool { return compare(name, c) }) != negated), nil
}

func isName(node ast.IsNode) bool {
	access, ok := node.(ast.NodeTypeAccess)
	return ok && variableOf(access.Arg) == "resource" && access.Value == "name"
}

// namesBeside returns the names or URIs in a constant or a set of them, if subject is the resource or its name.
// It returns nil if anything else is among them.
func namesBeside(subject, constant ast.IsNode) (uris []string) {
	if set, ok := constant.(ast.NodeTypeSet); ok {
		for _, element := range set.Elements {
			found := namesBeside(subject, element)
			if found == nil {
				return nil
			}
			uris = append(uris, found...)
		}
		return uris
	}
	switch value := literalOf(constant).(type) {
	case types.String:
		if isName(subject) {
			return []string{string(value)}
		}
	case types.EntityUID:
		if variableOf(subject) == "resource" && value.Type == TypeResource {
			return []string{string(value.ID)}
		}
	}
	return nil
}

// patternText returns a pattern with * for each wildcard, or nil if it also has a literal one.
func patternText(pattern types.Pattern) []string {
	encoded, _ := pattern.MarshalJSON() // Cedar shows a pattern's parts in no other way.
	var parts []jsontext.Value
	_ = wire.Unmarshal(encoded, &parts)
	var text strings.Builder
	for _, part := range parts {
		literal, err := wire.ParseObject(part)
		switch {
		case err != nil:
			text.WriteByte('*')
		case strings.Contains(literal.Text("Literal"), "*"):
			return nil
		}
		text.WriteString(literal.Text("Literal"))
	}
	return []string{text.String()}
}
