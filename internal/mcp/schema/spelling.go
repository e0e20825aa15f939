package schema

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// The words that pydantic takes for a boolean, in any case.
var (
	trueWords  = []string{"true", "t", "yes", "y", "on", "1"}
	falseWords = []string{"false", "f", "no", "n", "off", "0"}
)

// readings returns the values of other types that a string, a number or a boolean may stand for.
func readings(v wire.Node) (all []jsontext.Value) {
	raw := v.Raw()
	switch v.Kind() {
	case 't':
		return []jsontext.Value{jsontext.Value(`"true"`), jsontext.Value("1")}
	case 'f':
		return []jsontext.Value{jsontext.Value(`"false"`), jsontext.Value("0")}
	case '0':
		return withBoolean([]jsontext.Value{slices.Concat([]byte(`"`), raw, []byte(`"`))}, raw)
	case '"':
		if len(raw) > maxDigits {
			return nil
		}
		word := bytes.TrimSpace(v.Text())
		if number := readNumber(word); number != nil {
			all = append(all, number)
		}
		return withBoolean(all, word)
	}
	return nil
}

func withBoolean(all []jsontext.Value, word []byte) []jsontext.Value {
	isWord := func(other string) bool { return len(word) == len(other) && strings.EqualFold(string(word), other) }
	switch {
	case slices.ContainsFunc(trueWords, isWord):
		return append(all, jsontext.Value("true"))
	case slices.ContainsFunc(falseWords, isWord):
		return append(all, jsontext.Value("false"))
	}
	return all
}

// decimalText is a number as Python or JavaScript reads it. It has no comma, which is a decimal point in half the world.
var decimalText = regexp.MustCompile(`^(?:\+|(-))?(\d+(?:_\d+)*)?(?:\.|(\.\d+))?([eE][+-]?\d+)?$`)

// readNumber returns the JSON number with the same digits, or nil.
func readNumber(word []byte) jsontext.Value {
	parts := decimalText.FindSubmatch(word)
	if parts == nil || len(parts[2])+len(parts[3]) == 0 {
		return nil
	}
	whole := bytes.TrimLeft(bytes.ReplaceAll(parts[2], []byte("_"), nil), "0")
	if len(whole) == 0 {
		whole = []byte("0")
	}
	return slices.Concat(parts[1], whole, parts[3], parts[4])
}

// asInteger writes 5.0 or 5e2 with digits alone, since a server that decodes an integer may take nothing else.
func asInteger(text jsontext.Value) jsontext.Value {
	switch n := parseNumber(text, nil); {
	case !n.isInteger() || n.exponent > maxDigits:
		return text
	case n.sign == 0:
		return jsontext.Value("0")
	case n.sign < 0:
		return slices.Concat([]byte("-"), n.digits, bytes.Repeat([]byte("0"), int(n.scale())))
	default:
		return slices.Concat(n.digits, bytes.Repeat([]byte("0"), int(n.scale())))
	}
}

// A blank is a way to give no value.
type blank int

const (
	notBlank  blank = iota
	null            // itself
	nullWord        // "null", or Python's "None"
	emptyText       // ""
)

func blankOf(v wire.Node) blank {
	const longest = 32
	switch {
	case v.Kind() == 'n':
		return null
	case v.Kind() != '"' || len(v.Raw()) > longest:
		return notBlank
	}
	switch string(bytes.TrimSpace(v.Text())) {
	case "null", "None":
		return nullWord
	case "":
		return emptyText
	}
	return notBlank
}

// embeddedJSON returns a string's text if that starts like an array or an object, and otherwise nil.
func embeddedJSON(v wire.Node) []byte {
	if v.Kind() != '"' {
		return nil
	}
	if text := bytes.TrimSpace(v.Text()); len(text) > 0 && (text[0] == '[' || text[0] == '{') {
		return text
	}
	return nil
}

// mayBeList reports whether a string could be meant as several items, and not as one.
func mayBeList(v wire.Node) bool {
	if v.Kind() != '"' {
		return false
	}
	text := bytes.TrimSpace(v.Text())
	return bytes.HasPrefix(text, []byte("[")) || bytes.ContainsAny(text, ",\n")
}
