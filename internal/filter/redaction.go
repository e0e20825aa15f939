package filter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/redact"
)

// A redaction copies a JSON text around the values that are found in its fields.
type redaction struct {
	input  string
	output []byte
	copied int

	found     []Finding
	hits      int
	blockedBy *filter
	renamedBy *filter
	choiceBy  *filter // It changed a question's choice.
	err       error
}

// redact replaces the hits in a field's text, and reports whether to go on. Fields must come in their order.
func (r *redaction) redact(f field, text string, hits []hit) bool {
	if r.hits += len(hits); r.hits > maxHits {
		r.err = &Error{hits[0].source.filter.id, ErrTooMany}
		return false
	}
	if f.isChoice {
		r.choiceBy = hits[0].source.filter
	}
	switch hits = r.merge(hits); f.kind {
	case kindNumber:
		r.replace(f.start, f.end, `"`+redact.Marker+`"`)
	case kindBlob, kindTextBlob:
		_, latin1 := f.text(r.input)
		file := redaction{input: text}
		file.replaceAll(0, hits, markers(text, hits, `"`))
		r.replace(f.start, f.end, writeBlob(append(file.output, text[file.copied:]...), latin1))
	case kindName:
		r.renamedBy = hits[0].source.filter
		fallthrough
	default:
		with := markers(text, hits, `\"`)
		if f.kind == kindURI {
			with = uriMarkers(text, hits)
		}
		locate(r.input[f.start:f.end], jsonEscape, hits)
		r.replaceAll(f.start, hits, with)
	}
	return true
}

// merge counts the hits, and makes one of those that overlap. Each counts once for each filter and kind.
func (r *redaction) merge(hits []hit) []hit {
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Compare(a.start, b.start) })
	merged, counted := hits[:0], make([]*source, 0, 4)
	for _, h := range hits {
		if last := len(merged) - 1; last >= 0 && h.start < merged[last].end {
			merged[last].end = max(merged[last].end, h.end)
		} else {
			merged, counted = append(merged, h), counted[:0]
		}
		if !slices.Contains(counted, h.source) {
			counted = append(counted, h.source)
			r.count(h.source)
		}
	}
	return merged
}

func (r *redaction) count(s *source) {
	at := slices.IndexFunc(r.found, func(f Finding) bool { return f.Filter == s.filter.id && f.Kind == s.kind })
	if at < 0 {
		at, r.found = len(r.found), append(r.found, Finding{Filter: s.filter.id, Kind: s.kind})
	}
	if r.found[at].Count++; s.filter.blocks {
		r.blockedBy = cmp.Or(r.blockedBy, s.filter)
	}
}

func (r *redaction) replaceAll(offset int, hits []hit, with []string) {
	for i, h := range hits {
		r.replace(offset+h.start, offset+h.end, with[i])
	}
}

func (r *redaction) replace(start, end int, with string) {
	if r.output == nil {
		r.output = make([]byte, 0, len(r.input)+len(r.input)/16+len(with))
	}
	r.output = append(append(r.output, r.input[r.copied:max(r.copied, start)]...), with...)
	r.copied = max(r.copied, end)
}

// finish returns the redacted text, or the original if nothing was found.
func (r *redaction) finish(original jsontext.Value) (jsontext.Value, error) {
	switch {
	case r.blockedBy != nil:
		return nil, &Error{r.blockedBy.id, ErrBlocked}
	case r.choiceBy != nil:
		return nil, &Error{r.choiceBy.id, ErrChoice}
	case r.err != nil:
		return nil, r.err
	case r.output == nil:
		return original, nil
	}
	redacted := jsontext.Value(append(r.output, r.input[r.copied:]...))
	if r.renamedBy != nil && !redacted.IsValid(jsontext.AllowInvalidUTF8(true)) {
		return nil, &Error{r.renamedBy.id, ErrSameNames}
	}
	return redacted, nil
}

// markers returns what replaces each hit. Where the text is JSON itself, it stays so: a hit in a
// number grows to the whole of it, and its marker is between quotes.
func markers(text string, hits []hit, quote string) []string {
	with := slices.Repeat([]string{redact.Marker}, len(hits))
	start := strings.TrimLeft(text, " \t\r\n")
	if start == "" || start[0] != '{' && start[0] != '[' || !slices.ContainsFunc(hits, func(h hit) bool { return endOfNumber(text, h.start) >= h.end }) ||
		!jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return with
	}
	next := 0
	for f := range fields(text, Data) {
		for first := true; next < len(hits) && hits[next].start < f.end; next++ {
			if h := &hits[next]; f.kind == kindNumber && h.start >= f.start && h.end <= f.end {
				if h.start, h.end, with[next] = f.start, f.end, ""; first {
					with[next], first = quote+redact.Marker+quote, false
				}
			}
		}
	}
	return with
}

// uriMarkers keeps a URI one, since some clients reject the whole result otherwise. It has no brackets, and keeps a scheme.
func uriMarkers(text string, hits []hit) []string {
	with := slices.Repeat([]string{strings.Trim(redact.Marker, "[]")}, len(hits))
	if hits[0].start <= strings.IndexByte(text, ':') {
		hits[0].start, with[0] = 0, "about:"+with[0]
	}
	return with
}
