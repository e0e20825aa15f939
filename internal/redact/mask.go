package redact

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// Mask hides the values of secret names, also in {"name": …, "value": …} pairs and after command-line
// flags, and what MaskText hides in any string. All other values keep their bytes, as does all that
// lies at the dotted paths notSecret. If v is not JSON, it is masked as text and returned as a JSON string.
func Mask(v jsontext.Value, notSecret ...string) (masked jsontext.Value, changed bool) {
	return marker(nil).mask(v, notSecret)
}

// MaskForApprover is Mask for someone who must see what will run. Of a value it hides only one word that
// can start no command, or a private key's body, or a passphrase. mark returns what stands in its place.
func MaskForApprover(v jsontext.Value, notSecret []string, mark func(hidden string) string) jsontext.Value {
	masked, _ := marker(mark).mask(v, notSecret)
	return masked
}

// A marker returns what an approver sees in place of a secret. It is nil for a record or a log.
type marker func(hidden string) string

func (mark marker) of(hidden string) string {
	if mark == nil {
		return Marker
	}
	return mark(hidden)
}

func (mark marker) mask(v jsontext.Value, notSecret []string) (jsontext.Value, bool) {
	if len(v) == 0 {
		return v, false
	}
	if !isJSON(v) {
		return wire.Quote(mark.text(string(v), "")), true
	}
	return mark.json(v, place{notSecret: notSecret}, maxLayers)
}

func isJSON(v jsontext.Value) bool {
	return v.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func (mark marker) json(v jsontext.Value, in place, layers int) (jsontext.Value, bool) {
	m := masker{input: v, text: string(v), mark: mark, layers: layers}
	m.value(in)
	if m.spans == nil {
		return v, false
	}
	masked := replace(v, m.spans)
	return masked, string(masked) != m.text
}

// A masker walks valid JSON and collects what to replace.
type masker struct {
	input   []byte
	text    string // the input again, so that its strings are read without a copy each
	mark    marker
	at      int
	layers  int // how many more times JSON inside a string is unwrapped
	rereads int
	spans   []span
}

// A place is what the names above a value say of it.
type place struct {
	secret    string   // the nearest secret name, if there is one
	nested    bool     // the value is only a part of what that name holds
	shown     bool     // the operator has declared it no secret
	notSecret []string // the declared paths that lead on from here
}

func (p place) under(secret string) place {
	p.secret, p.nested = secret, false
	return p
}

func (p place) member(name string) place {
	next := place{secret: p.secret, nested: p.nested || !strings.EqualFold(name, "value") && !isCookie(p.secret), shown: p.shown}
	for _, path := range p.notSecret {
		if rest, ok := strings.CutPrefix(path, name); ok && rest == "" {
			next.shown = true
		} else if ok && rest[0] == '.' {
			next.notSecret = append(next.notSecret, rest[1:])
		}
	}
	if SecretName(name) {
		return next.under(name)
	}
	return next
}

func (p place) element() place {
	p.nested = p.nested || !isHeader(p.secret)
	return p
}

// A walked is a value that has been read.
type walked struct {
	start, end         int
	text               string // if it is a string
	in                 place
	firstSpan, endSpan int
	reread             bool // something within it was read twice
}

func (m *masker) value(in place) walked {
	m.at = skip(m.text, m.at, isSpace)
	v := walked{start: m.at, in: in, firstSpan: len(m.spans)}
	rereads := m.rereads
	switch c := m.text[m.at]; c {
	case '{':
		m.object(in)
	case '[':
		m.array(in)
	case '"':
		v.text = m.string(in)
	default:
		m.at = skip(m.text, m.at, func(c byte) bool { return isNumeric(c) || isLower(c) })
		if !isLower(c) && in.secret != "" && !in.shown && (m.mark == nil || !in.nested) {
			m.replace(v.start, m.mark.of(m.text[v.start:m.at]))
		}
	}
	v.end, v.endSpan, v.reread = m.at, len(m.spans), m.rereads != rereads
	return v
}

// replace puts a string in place of the value that was just read.
func (m *masker) replace(start int, text string) {
	if text == Marker {
		m.spans = append(m.spans, span{start, m.at, quotedMarker})
		return
	}
	m.spans = append(m.spans, span{start, m.at, string(wire.Quote(text))})
}

// reread masks a value again, now that its neighbour has shown it to be secret. Nothing is read a third time.
func (m *masker) reread(v walked, secret string) {
	if v.reread {
		return
	}
	clear(m.spans[v.firstSpan:v.endSpan])
	at := m.at
	m.at, m.rereads = v.start, m.rereads+1
	m.child(place{}, v.in.under(secret))
	m.at = at
}

// maxItemized is the largest secret object or array whose values a record masks one by one. It bounds the memory that takes.
const maxItemized = 8 << 10

// child reads a value that lies within parent.
func (m *masker) child(parent, in place) walked {
	m.at = skip(m.text, m.at, isSpace)
	if start, c := m.at, m.text[m.at]; m.mark == nil && parent.secret == "" && in.secret != "" && !in.shown && (c == '{' || c == '[') {
		if end := closingBracket(m.text, start); end-start > maxItemized {
			m.at = end
			m.replace(start, Marker)
			return walked{reread: true}
		}
	}
	return m.value(in)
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

func (m *masker) object(in place) {
	var pairValues []walked
	pairName := ""
	for m.more() {
		name := m.value(place{shown: in.shown}).text
		m.more()
		value := m.child(in, in.member(name))
		switch {
		case strings.EqualFold(name, "value") || strings.EqualFold(name, "values") || name == "ParameterValue":
			pairValues = append(pairValues, value)
		case strings.EqualFold(name, "name") || strings.EqualFold(name, "key") || name == "header" || name == "ParameterKey":
			if SecretName(value.text) {
				pairName = value.text
			}
		}
	}
	if pairName != "" {
		for _, value := range pairValues {
			m.reread(value, pairName)
		}
	}
}

// array masks ["--password", "x"], and the pair ["Authorization", "x"].
func (m *masker) array(in place) {
	var previous, last walked
	count, element := 0, in.element()
	for ; m.more(); count++ {
		previous, last = last, m.value(element)
		if strings.HasPrefix(previous.text, "--") && isSecretFlagOrName(previous.text) && !strings.HasPrefix(last.text, "-") {
			m.reread(last, previous.text)
		}
	}
	if count == 2 && last.text != "" && !strings.HasPrefix(previous.text, "-") && isSecretFlagOrName(previous.text) {
		m.reread(last, previous.text)
	}
}

func isSecretFlagOrName(text string) bool {
	return skip(text, 0, isWord) == len(text) && SecretName(text)
}

func (m *masker) string(in place) string {
	start := m.at
	m.at = endOfString(m.input, start) + 1
	text := m.text[start+1 : m.at-1]
	if strings.IndexByte(text, '\\') >= 0 {
		text, _ = wire.Unquote(m.input[start:m.at])
	}
	if masked := m.maskString(text, in); masked != text {
		m.replace(start, masked)
	}
	return text
}

func (m *masker) maskString(text string, in place) string {
	switch {
	case in.shown || text == "":
		return text
	case in.secret != "" && (m.mark == nil && !readsAsCommand(text) || isPassphrase(in.secret, text)):
		return m.mark.of(text)
	}
	if at := skip(text, 0, isSpace); m.layers > 0 && at < len(text) && (text[at] == '{' || text[at] == '[') {
		if nested := jsontext.Value(text); isJSON(nested) {
			masked, _ := m.mark.json(nested, place{secret: in.secret, nested: true}, m.layers-1)
			return string(masked)
		}
	}
	if in.nested && !looksGenerated(text) {
		return m.mark.text(text, "")
	}
	return m.mark.text(text, in.secret)
}

// isPassphrase reports whether a name asks for several words, and text is nothing but words.
func isPassphrase(name, text string) bool {
	return (endsInFold(name, "passphrase") || endsInFold(name, "mnemonic")) &&
		skip(text, 0, func(c byte) bool { return isAlnum(c) || c == ' ' }) == len(text)
}
