package rule

import (
	"errors"
	"strconv"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/mcp/wire"
)

// An evaluation walks a rule's policies for one request, and leaves to Cedar
// each operation that involves neither arguments nor numbers.
//
// Handing Cedar the whole request would mean converting every argument, to
// numbers of four decimal places. Here an argument is read only when a
// condition reaches it, and numbers are exact.
type evaluation struct {
	rule     *Rule
	request  *Request
	top      wire.Node   // the arguments, once parsed
	inexact  bool        // a number was read that a float64 would round
	rounded  bool        // read numbers as a float64 would
	reading  uri.Reading // of a resource's URI
	readsURI bool        // a condition compared it
}

// Cedar's own messages can quote the values that it was given.
var (
	errType  = errors.New("an argument has another type than the rule expects")
	errValue = errors.New("an argument has another form than the rule expects")
)

// anyPolicy reports whether a policy matches. A match outweighs ErrUnknown, and any other error outweighs a match.
func (e *evaluation) anyPolicy() (bool, error) {
	var matched bool
	var unknown error
	for _, policy := range e.rule.policies {
		holds, err := e.condition(policy)
		if errors.Is(err, ErrUnknown) {
			unknown = err
		} else if err != nil {
			return false, err
		}
		matched = matched || holds
	}
	if matched {
		return true, nil
	}
	return false, unknown
}

func (e *evaluation) condition(node ast.IsNode) (bool, error) {
	value, err := e.value(node)
	if err != nil {
		return false, err
	}
	truth, ok := value.(types.Boolean)
	if !ok {
		return false, errType
	}
	return bool(truth), nil
}

func (e *evaluation) value(node ast.IsNode) (types.Value, error) {
	if e.request.Resource.Type == TypeResource {
		if value, err := e.compareURI(node); value != nil || err != nil {
			return value, err
		}
	}
	if names, all := groupTest(node); names != nil {
		return e.inGroups(names, all)
	}
	switch n := node.(type) {
	case ast.NodeValue:
		return e.exactNumber(n.Value)
	case ast.NodeTypeAnd:
		return e.shortCircuit(n.BinaryNode, false)
	case ast.NodeTypeOr:
		return e.shortCircuit(n.BinaryNode, true)
	case ast.NodeTypeIfThenElse:
		holds, err := e.condition(n.If)
		if err != nil {
			return nil, err
		}
		if holds {
			return e.value(n.Then)
		}
		return e.value(n.Else)
	case ast.NodeTypeAccess:
		if path, ok := argumentPath(n); ok {
			return e.argument(path)
		}
		if isMark(n.StrOpNode) {
			return e.mark()
		}
		if isGroups(n.StrOpNode) {
			return e.allGroups()
		}
	case ast.NodeTypeHas:
		if isContextHas(n) || isMark(n.StrOpNode) || isGroups(n.StrOpNode) {
			return types.True, nil
		}
		if path, ok := argumentPath(n.Arg); ok {
			found, err := e.find(append(path, string(n.Value)))
			return types.Boolean(found.Kind() != 0), err
		}
	}
	return e.operate(node)
}

func isMark(n ast.StrOpNode) bool {
	return n.Value == attributeMarked && variableOf(n.Arg) == "principal"
}

func (e *evaluation) mark() (types.Value, error) {
	if e.request.Marked != nil {
		if marked, known := e.request.Marked(); known {
			return types.Boolean(marked), nil
		}
	}
	return nil, ErrUnknown
}

// shortCircuit evaluates && or ||, stopping at an operand that equals decisive.
func (e *evaluation) shortCircuit(n ast.BinaryNode, decisive bool) (types.Value, error) {
	holds, err := e.condition(n.Left)
	if err == nil && holds != decisive {
		holds, err = e.condition(n.Right)
	}
	return types.Boolean(holds), err
}

// operate evaluates an operation that needs all its operands.
func (e *evaluation) operate(node ast.IsNode) (types.Value, error) {
	var failed error
	node = withOperands(node, func(operand ast.IsNode) ast.IsNode {
		var value types.Value
		if failed == nil {
			value, failed = e.value(operand)
		}
		return ast.NodeValue{Value: value}
	})
	if failed != nil {
		return nil, failed
	}
	if value := calculate(node); value != nil {
		return value, nil
	}
	if value, err := e.operateOnSummary(node); value != nil || err != nil {
		return value, err
	}
	if in, ok := node.(ast.NodeTypeIn); ok { // Most policies have one, and Cedar would build every attribute to answer it.
		member, isEntity := literalOf(in.Left).(types.EntityUID)
		if group, isGroup := literalOf(in.Right).(types.EntityUID); isEntity && isGroup {
			parent, hasParent := (*entities)(e.request).parent(member)
			return types.Boolean(member == group || hasParent && parent == group), nil
		}
	}
	value, err := eval.Eval(node, eval.Env{
		Entities:  (*entities)(e.request),
		Principal: uid(TypeAgent, e.request.Agent),
		Action:    uid(TypeAction, e.request.Action),
		Resource:  uid(e.request.Resource.Type, e.request.Resource.ID),
	})
	if errors.Is(err, eval.ErrType) {
		return nil, errType
	}
	if err != nil {
		return nil, errValue
	}
	return e.exactNumber(value)
}

// exactNumber turns a Cedar long or decimal into a typeNumber, and leaves other values alone.
func (e *evaluation) exactNumber(value types.Value) (types.Value, error) {
	switch v := value.(type) {
	case types.Long:
		return e.number(strconv.FormatInt(int64(v), 10))
	case types.Decimal:
		return e.number(v.String())
	}
	return value, nil
}
