package filter

import (
	"iter"
)

// A field is a string, a number or a member's name that filters read. A string's range is inside its quotes.
type field struct {
	start, end int
	kind       kind
	label      string // the name of the member that it is the value of
	isChoice   bool   // it is one of the answers that a question offers
}

type kind uint8

const (
	kindText kind = iota
	kindName
	kindNumber
	kindURI
	kindBlob     // base64
	kindTextBlob // with a textual mimeType
	kindKept     // the protocol's own
)

// fields yields those of a JSON text, less what its shape gives to the protocol.
func fields(json string, shape *Shape) iter.Seq[field] {
	type container struct {
		shape    *Shape
		label    string
		isObject bool
		start    int
		blobs    kind // once it has one
	}
	return func(yield func(field) bool) {
		open := make([]container, 1, 16)
		next, label, atName := shape, "", false
		for at := 0; at < len(json); at++ {
			f := field{start: at, kind: kindKept}
			switch c := json[at]; {
			case c == '"' && atName:
				f.start, f.end = at+1, endOfString(json, at+1)
				var known bool
				label = json[f.start:f.end]
				if next, known = open[len(open)-1].shape.member(label); !known {
					f.kind = kindName
				}
				at, atName = f.end, false
			case c == '"':
				f = field{at + 1, endOfString(json, at+1), next.kindOfString(), label, next == choice}
				if at = f.end; f.kind == kindBlob {
					const deepest = 16 // Each level may read all that is below it.
					in := &open[len(open)-1]
					if in.blobs == 0 && in.isObject && len(open) <= deepest && declaresText(json[in.start:]) {
						in.blobs = kindTextBlob
					}
					in.blobs = max(in.blobs, kindBlob)
					f.kind = in.blobs
				}
			case c == ',':
				in := &open[len(open)-1]
				next, label, atName = in.shape, in.label, in.isObject
			case c == '{' || c == '[':
				open, atName = append(open, container{next, label, c == '{', at, 0}), c == '{'
			case c == '}' || c == ']':
				open = open[:max(1, len(open)-1)]
			case c == '-' || isDigit(c):
				f.end, f.label, f.isChoice = endOfNumber(json, at), label, next == choice
				if at = f.end - 1; next.kindOfString() != kindKept {
					f.kind = kindNumber
				}
			}
			if f.kind != kindKept && !yield(f) {
				return
			}
		}
	}
}

func endOfNumber(json string, at int) int {
	for at < len(json) && isNumeric(json[at]) {
		at++
	}
	return at
}

func isNumeric(c byte) bool {
	return isDigit(c) || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E'
}

// text returns what the field says, and whether it is a blob that was read as Latin-1.
func (f field) text(json string) (_ string, latin1 bool) {
	text := decode(json[f.start:f.end], jsonEscape)
	if f.kind == kindBlob || f.kind == kindTextBlob {
		return readBlob(text, f.kind == kindTextBlob)
	}
	return text, false
}
