package redact

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// Mask hides the values of secret names, also in {"name": …, "value": …} pairs
// and after command-line flags, and what MaskText hides in any string. All other
// values keep their bytes. If v is not JSON, it is masked as text and returned as a JSON string.
func Mask(v jsontext.Value) (masked jsontext.Value, changed bool) {
	if len(v) == 0 {
		return v, false
	}
	if !isJSON(v) {
		return wire.Quote(MaskText(string(v))), true
	}
	return maskJSON(v, maxLayers)
}

func isJSON(v jsontext.Value) bool {
	return v.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func maskJSON(v jsontext.Value, layers int) (jsontext.Value, bool) {
	m := masker{input: v, text: string(v), layers: layers}
	m.value()
	if m.spans == nil {
		return v, false
	}
	return replace(v, m.spans), true
}

// A masker walks valid JSON once and collects what to replace.
type masker struct {
	input  []byte
	text   string // the input again, so that its strings are read without a copy each
	at     int
	layers int // how many more times JSON inside a string is unwrapped
	spans  []span
}

// A valueSpan is the position of a JSON value, with its text if it is a string.
type valueSpan struct {
	start, end int
	text       string
}

func (m *masker) value() valueSpan {
	m.at = skip(m.text, m.at, isSpace)
	p := valueSpan{start: m.at}
	switch m.text[m.at] {
	case '{':
		m.object()
	case '[':
		m.array()
	case '"':
		p.text = m.string()
	default:
		m.at = skip(m.text, m.at, func(c byte) bool { return isNumeric(c) || isLower(c) })
	}
	p.end = m.at
	return p
}

// more steps over a bracket, colon or comma, and reports whether a value follows in the same container.
func (m *masker) more() bool {
	m.at = skip(m.text, m.at, isSpace)
	if c := m.text[m.at]; c != '}' && c != ']' {
		m.at = skip(m.text, m.at+1, isSpace)
	}
	if c := m.text[m.at]; c == '}' || c == ']' {
		m.at++
		return false
	}
	return true
}

func (m *masker) object() {
	var pairValues []valueSpan
	secretPair := false
	for m.more() {
		name := m.value().text
		m.more()
		value := m.value()
		switch {
		case SecretName(name):
			m.hide(value)
		case strings.EqualFold(name, "value") || strings.EqualFold(name, "values") || name == "ParameterValue":
			pairValues = append(pairValues, value)
		case strings.EqualFold(name, "name") || strings.EqualFold(name, "key") || name == "header" || name == "ParameterKey":
			secretPair = secretPair || SecretName(value.text)
		}
	}
	if secretPair {
		for _, value := range pairValues {
			m.hide(value)
		}
	}
}

// array masks ["--password", "x"], and the pair ["Authorization", "x"].
func (m *masker) array() {
	var previous, last valueSpan
	count := 0
	for ; m.more(); count++ {
		previous, last = last, m.value()
		if strings.HasPrefix(previous.text, "--") && isSecretFlagOrName(previous.text) && !strings.HasPrefix(last.text, "-") {
			m.hide(last)
		}
	}
	if count == 2 && last.text != "" && !strings.HasPrefix(previous.text, "-") && isSecretFlagOrName(previous.text) {
		m.hide(last)
	}
}

func isSecretFlagOrName(text string) bool {
	return skip(text, 0, isWord) == len(text) && SecretName(text)
}

func (m *masker) string() string {
	start := m.at
	m.at = endOfString(m.input, start) + 1
	text := m.text[start+1 : m.at-1]
	if strings.IndexByte(text, '\\') >= 0 {
		text, _ = wire.Unquote(m.input[start:m.at])
	}
	if masked := m.maskString(text); masked != text {
		m.spans = append(m.spans, span{start, m.at, string(wire.Quote(masked))})
	}
	return text
}

func (m *masker) maskString(text string) string {
	if at := skip(text, 0, isSpace); m.layers > 0 && at < len(text) && (text[at] == '{' || text[at] == '[') {
		if nested := jsontext.Value(text); isJSON(nested) {
			if masked, changed := maskJSON(nested, m.layers-1); changed {
				return string(masked)
			}
			return text
		}
	}
	return MaskText(text)
}

// hide replaces a whole value, unless it cannot hold a secret.
func (m *masker) hide(p valueSpan) {
	switch m.text[p.start:p.end] {
	case "true", "false", "null", `""`, "{}", "[]", quotedMarker:
		return
	}
	m.spans = append(m.spans, span{p.start, p.end, quotedMarker})
}
