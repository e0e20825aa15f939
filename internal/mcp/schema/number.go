package schema

import (
	"bytes"
	"cmp"
	"math/big"
	"strconv"
)

// A number is exactly sign × 0.digits × 10^exponent. Its digits neither start nor end with 0, so equal numbers are alike.
type number struct {
	sign     int
	digits   []byte
	exponent int64
}

// parseNumber reads a JSON number, and puts its digits in room if they fit.
func parseNumber(text, room []byte) (n number) {
	n.sign, n.digits = 1, room[:0]
	fraction := false
	for i, c := range text {
		if c == 'e' || c == 'E' {
			power, _ := strconv.ParseInt(string(text[i+1:]), 10, 60) // Out of range gives the nearest.
			n.exponent += power
			break
		}
		switch {
		case c == '-':
			n.sign = -1
		case c == '.':
			fraction = true
		case c != '0' || len(n.digits) > 0:
			if n.digits = append(n.digits, c); !fraction {
				n.exponent++
			}
		case fraction:
			n.exponent--
		}
	}
	if n.digits = bytes.TrimRight(n.digits, "0"); len(n.digits) == 0 {
		return number{}
	}
	return n
}

func numberOf(fraction *big.Rat) number { return parseNumber([]byte(digitsOf(fraction)), nil) }

// digitsOf spells a fraction that was read from JSON, and so has an end.
func digitsOf(fraction *big.Rat) string {
	places, _ := fraction.FloatPrec()
	return fraction.FloatString(places)
}

func (n number) compare(other number) int {
	if n.sign != other.sign {
		return cmp.Compare(n.sign, other.sign)
	}
	return n.sign * cmp.Or(cmp.Compare(n.exponent, other.exponent), bytes.Compare(n.digits, other.digits))
}

// scale is the power of ten of the last digit.
func (n number) scale() int64 { return n.exponent - int64(len(n.digits)) }

func (n number) isInteger() bool { return n.scale() >= 0 }

// isMultiple reports whether n is a whole multiple of a positive unit.
func (n number) isMultiple(b *budget, unit number) bool {
	if n.sign == 0 {
		return true
	}
	if n.scale() < unit.scale() {
		return false
	}
	// Each zero after n's digits adds the factors 2 and 5, of which the unit has fewer than four for each digit.
	zeros := int(min(n.scale()-unit.scale(), int64(4*len(unit.digits))))
	const fitsWord = 18
	if len(unit.digits) <= fitsWord {
		b.spend((len(n.digits) + zeros) / 4)
		var divisor, rest uint64
		for _, digit := range unit.digits {
			divisor = divisor*10 + uint64(digit-'0')
		}
		for _, digit := range n.digits {
			rest = (rest*10 + uint64(digit-'0')) % divisor
		}
		for range zeros {
			rest = rest * 10 % divisor
		}
		return rest == 0
	}
	if len(n.digits) > maxDigits {
		giveUp("a number that must be divided has more than %d digits", maxDigits)
	}
	b.spend(len(n.digits) + len(unit.digits) + zeros)
	dividend, _ := new(big.Int).SetString(string(n.digits)+string(bytes.Repeat([]byte{'0'}, zeros)), 10)
	divisor, _ := new(big.Int).SetString(string(unit.digits), 10)
	return dividend.Mod(dividend, divisor).Sign() == 0
}
