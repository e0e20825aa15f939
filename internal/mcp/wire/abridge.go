package wire

import (
	"github.com/go-json-experiment/json/jsontext"
)

// Abridge returns v if it is within limit, and otherwise JSON of about its first limit bytes. Unlike Repair,
// it also keeps the short members that follow in the objects that it cuts, since one may say what another is:
// {"value": "…", "name": "password"}.
func Abridge(v jsontext.Value, limit int) jsontext.Value {
	if len(v) <= limit {
		return v
	}
	root, err := ParseNode(v)
	if err != nil {
		return v
	}
	return appendAbridged(make([]byte, 0, limit+limit/4), root, limit)
}

const shortMember = 8 << 10

func appendAbridged(dst []byte, n Node, limit int) []byte {
	raw, room := n.Raw(), max(limit-len(dst), shortMember)
	switch kind := n.Kind(); {
	case len(raw) <= room:
	case kind == '{':
		return appendAbridgedObject(dst, n, limit)
	case kind == '[':
		dst = append(dst, '[')
		for i, item := range n.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst = appendAbridged(dst, item, limit); len(dst) >= limit {
				break
			}
		}
		return append(dst, ']')
	case kind == '"':
		start := partialString(raw[:room])
		text, _ := Unquote(start)
		if inner := jsontext.Value(text).Kind(); start == nil || inner == '{' || inner == '[' {
			return append(dst, `"…"`...) // The start of JSON in a string would no longer be read as JSON.
		}
		return append(dst, start...)
	}
	return append(dst, raw...)
}

func appendAbridgedObject(dst []byte, object Node, limit int) []byte {
	dst = append(dst, '{')
	empty := len(dst)
	for name, value := range object.Members() {
		if len(dst) >= limit && (len(name.Raw())+len(value.Raw()) > shortMember || len(dst) >= limit+limit/8) {
			continue
		}
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		dst = appendAbridged(append(append(dst, name.Raw()...), ':'), value, limit)
	}
	return append(dst, '}')
}
