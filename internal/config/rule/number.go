package rule

import (
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// Cedar is given a number as an entity named by its fraction in lowest
// terms, so that 500, 500.0 and 5e2 are equal, in sets and records too.
const typeNumber = "Number"

// maxDigits bounds a number's length and its exponent, and so the work that one can cause.
const maxDigits = 400

var errNumber = errors.New("an argument holds a number that is too large or too long to compare")

func (e *evaluation) number(text string) (types.Value, error) {
	if len(text) > maxDigits {
		return nil, errNumber
	}
	const exactDigits = 15 // of a whole number in a float64
	if len(text) <= exactDigits && !strings.ContainsAny(text, ".eE") && text != "-0" {
		return uid(typeNumber, text), nil
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		if exponent, err := strconv.Atoi(text[at+1:]); err != nil || exponent > maxDigits || exponent < -maxDigits {
			return nil, errNumber
		}
	}
	float, err := strconv.ParseFloat(text, 64)
	exact, ok := new(big.Rat).SetString(text)
	if err != nil || !ok {
		return nil, errNumber
	}
	if shortest := strconv.FormatFloat(float, 'f', -1, 64); shortest != text {
		rounded, _ := new(big.Rat).SetString(shortest)
		e.inexact = e.inexact || rounded.Cmp(exact) != 0
		if e.rounded {
			exact = rounded
		}
	}
	return uid(typeNumber, exact.RatString()), nil
}

// calculate does a comparison or a sum whose operands are both numbers, and returns nil for any other node.
func calculate(node ast.IsNode) types.Value {
	var apply func(z, x, y *big.Rat) *big.Rat
	left, right, holds := ordering(node)
	switch n := node.(type) {
	case ast.NodeTypeAdd:
		left, right, apply = n.Left, n.Right, (*big.Rat).Add
	case ast.NodeTypeSub:
		left, right, apply = n.Left, n.Right, (*big.Rat).Sub
	case ast.NodeTypeMult:
		left, right, apply = n.Left, n.Right, (*big.Rat).Mul
	}
	x, y := numberOf(left), numberOf(right)
	switch {
	case x == nil || y == nil:
		return nil
	case holds != nil:
		return types.Boolean(holds(x.Cmp(y)))
	case apply != nil:
		return uid(typeNumber, apply(x, x, y).RatString())
	}
	return nil
}

func numberOf(node ast.IsNode) *big.Rat {
	entity, _ := literalOf(node).(types.EntityUID)
	if entity.Type != typeNumber {
		return nil
	}
	number, _ := new(big.Rat).SetString(string(entity.ID))
	return number
}
