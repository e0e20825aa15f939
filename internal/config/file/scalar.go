package file

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
)

// scalar reads a value by the type that is wanted, whatever YAML would take it for.
func (d *decoder) scalar(at config.Path, node *tree.Node, v reflect.Value) {
	text, ok := node.Scalar()
	switch values := config.Choices(v.Type()); {
	case !ok:
		d.skip(at, "expected one value, not a list or keys", "if it has braces, brackets or a colon, put it in quotes")
	case values != nil:
		// A value that matches none is left for validation to report.
		if value, ok := config.MatchChoice(text, values); ok {
			text = value
		}
		v.SetString(text)
	case v.Kind() == reflect.String && keepsSpaces(at):
		v.SetString(text)
	case v.Kind() == reflect.String:
		v.SetString(strings.TrimSpace(text))
	case v.Kind() == reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			d.skip(at, "expected true or false", "")
		}
		v.SetBool(value)
	case v.Type() == reflect.TypeFor[config.Duration]():
		value, err := config.ParseDuration(text)
		d.positive(at, v, int64(value), err == nil, "expected a duration, such as 45s, 10m, 1h or 7d")
	case strings.HasSuffix(string(at.Key), "_bytes"):
		value, ok := parseSize(text)
		d.positive(at, v, value, ok, "expected a number of bytes, such as 1048576 or 1MiB")
	default:
		value, ok := parseCount(text, 1)
		d.positive(at, v, value, ok, "expected a whole number, such as 5 or 12000")
	}
}

// keepsSpaces reports a value whose outer spaces and line ends are its author's, and not left over from pasting.
func keepsSpaces(at config.Path) bool {
	_, name := at.Key.Parent()
	return slices.Contains([]string{"description", "system_prompt", "message", "cedar", "template"}, name)
}

// positive refuses a written zero. It would be stored as the default, where its author meant none, or no limit.
func (d *decoder) positive(at config.Path, v reflect.Value, value int64, ok bool, expected string) {
	_, name := at.Key.Parent()
	switch {
	case !ok:
		d.skip(at, expected, "")
	case value == 0 && name == "max_extension": // It is kept apart from its default.
	case value == 0:
		d.skip(at, "must be more than zero", "leave it out to get the default")
	default:
		v.SetInt(value)
	}
}

// parseBool reads true and false, yes and no, on and off, 1 and 0, in any case.
func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "y", "on", "1":
		return true, true
	case "false", "no", "n", "off", "0":
		return false, true
	}
	return false, false
}

func parseSize(text string) (int64, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	for _, unit := range []struct {
		suffix string
		bytes  float64
	}{{"kib", 1 << 10}, {"mib", 1 << 20}, {"kb", 1e3}, {"mb", 1e6}, {"bytes", 1}, {"b", 1}} {
		if number, ok := strings.CutSuffix(text, unit.suffix); ok {
			return parseCount(number, unit.bytes)
		}
	}
	return parseCount(text, 1)
}

var groupedNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[1-9]\d{0,2}([,'\p{Zs}]\d{3})+$`) })

// parseCount reads 12000, 12_000, 12,000, 12000.0 and 1.2e4, and multiplies by unit.
func parseCount(text string, unit float64) (int64, bool) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if groupedNumber().MatchString(text) {
		text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), "")
	}
	n, err := strconv.ParseFloat(text, 64)
	n *= unit
	return int64(n), err == nil && !config.AmbiguousNumber(text) && n == math.Trunc(n) && n >= 0 && n <= math.MaxInt32
}
