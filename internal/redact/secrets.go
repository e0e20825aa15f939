package redact

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// minSecret is the shortest value that is removed. Removing each "1" or "on"
	// would ruin the data, and the gaps would give the value away.
	minSecret = 4
	// minEmbedded is the shortest value that is also removed from inside a longer word.
	minEmbedded = 8
	// maxLayers bounds how many times JSON inside a JSON string is unwrapped.
	maxLayers = 8
)

// Secrets removes known credentials. A nil *Secrets is valid and removes nothing.
type Secrets struct {
	needles   [][]byte // every encoding of every secret
	numbers   []string // the secrets that a JSON number can give away
	starts    []string // the needles that only begin a secret
	prefilter *prefilter
}

// NewSecrets returns a remover of values, as they are, JSON-escaped, URL-encoded or in base64. Of "Bearer x"
// it removes x, and of a Basic credential or a URL also the password or key inside it. Values under 8 bytes
// are removed only as whole words, and those under 4 not at all.
func NewSecrets(values ...string) *Secrets {
	var all []string
	for _, value := range values {
		for _, part := range secretParts(strings.TrimSpace(value)) {
			all = append(all, encodingsOf(part)...)
		}
	}
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	s := new(Secrets)
	for _, needle := range slices.Compact(all) {
		s.needles = append(s.needles, []byte(needle))
		if len(needle) >= minEmbedded && skip(needle, 0, isDigit) == len(needle) {
			s.numbers = append(s.numbers, needle)
		}
	}
	s.prefilter = newPrefilter(s.needles)
	return s
}

// WithTokensStarting has s, which is not yet shared, remove the whole of any token that begins with start, if that is one of its values.
func (s *Secrets) WithTokensStarting(start string) *Secrets {
	if s != nil {
		s.starts = encodingsOf(start)
	}
	return s
}

// JSON removes the secrets from v's strings and member names. A number stays as it is, unless the whole of it
// is a secret too long to be there by chance: then it becomes null. Valid JSON stays valid, and every other
// byte stays as it is. A clean v is returned itself.
func (s *Secrets) JSON(v jsontext.Value) jsontext.Value {
	if spans := s.inJSON(v); spans != nil {
		return replace(v, spans)
	}
	return v
}

// HasNumber reports whether JSON would make a number in v null, which unlike the Marker does not explain itself.
func (s *Secrets) HasNumber(v jsontext.Value) bool {
	return s != nil && s.numbers != nil && slices.ContainsFunc(s.inJSON(v), func(found span) bool { return found.with != Marker })
}

func (s *Secrets) inJSON(v jsontext.Value) (spans []span) {
	if s == nil || s.provesAbsent(v) {
		return nil
	}
	for at := 0; at < len(v); at++ {
		switch c := v[at]; {
		case c == '"':
			end := endOfString(v, at)
			for _, found := range s.inString(v[at+1 : end]) {
				spans = append(spans, span{at + 1 + found.start, at + 1 + found.end, Marker})
			}
			at = end
		case c == '-' || isDigit(c):
			end := skip(v, at, isNumeric)
			if slices.Contains(s.numbers, string(v[at:end])) {
				spans = append(spans, span{at, end, "null"})
			}
			at = end - 1
		}
	}
	return spans
}

func (s *Secrets) provesAbsent(text []byte) bool {
	return s.prefilter.provesAbsent(text) && !hasNeedlessPercent(text)
}

// inString finds the secrets between a JSON string's quotes, in spans that split no escape.
func (s *Secrets) inString(content []byte) []span {
	if s.provesAbsent(content) {
		return nil
	}
	spans := findInLayers(content, s.occurrences, maxLayers)
	if len(spans) == 0 || bytes.IndexByte(content, '\\') < 0 {
		return spans
	}
	_, origin := unescape(content)
	for i, found := range spans {
		first, exact := slices.BinarySearch(origin, int32(found.start))
		if !exact {
			first--
		}
		last, _ := slices.BinarySearch(origin, int32(found.end))
		spans[i].start, spans[i].end = int(origin[first]), int(origin[last])
	}
	return spans
}

// Text removes the secrets from any text.
func (s *Secrets) Text(text string) string {
	if s == nil || s.provesAbsent([]byte(text)) {
		return text
	}
	return string(replace(text, findInLayers([]byte(text), s.occurrences, maxLayers)))
}

// CutText is Text for a text, or raw JSON, whose end was cut off. It also
// removes the start of a secret from the end, if four bytes or more are there.
func (s *Secrets) CutText(text string) string {
	if s == nil {
		return text
	}
	find := func(layer []byte) []span { return append(s.occurrences(layer), s.trailingPrefixes(layer)...) }
	return string(replace(text, findInLayers([]byte(text), find, maxLayers)))
}

// findInLayers applies find to text and to each layer under its escapes, and returns spans of text.
func findInLayers(text []byte, find func([]byte) []span, layers int) []span {
	spans := find(text)
	if layers == 0 || bytes.IndexByte(text, '\\') < 0 {
		return spans
	}
	whole := trimOpenEscape(text)
	plain, origin := unescape(whole)
	if len(plain) == len(text) {
		return spans
	}
	for _, found := range findInLayers(plain, find, layers-1) {
		spans = append(spans, span{int(origin[found.start]), int(origin[found.end]), Marker})
	}
	if len(whole) < len(text) { // What looks like an open escape may be the end of a secret.
		plain, origin = unescape(text)
		for _, found := range find(plain) {
			spans = append(spans, span{int(origin[found.start]), int(origin[found.end]), Marker})
		}
	}
	return spans
}

func (s *Secrets) occurrences(text []byte) (spans []span) {
	hasPercent, hasPlus := bytes.IndexByte(text, '%') >= 0, bytes.IndexByte(text, '+') >= 0
	for _, needle := range s.needles {
		find := indexExact
		if hasPercent || hasPlus && bytes.IndexByte(needle, ' ') >= 0 {
			find = indexEncoded
		}
		for at := 0; ; {
			start, end := find(text, at, needle)
			if start < 0 {
				break
			}
			if at = start + 1; standsAlone(text, start, end, needle) {
				if slices.Contains(s.starts, string(needle)) {
					end = skip(text, end, func(c byte) bool { return isToken68(c) || c == '-' || c == '%' })
				}
				spans, at = append(spans, span{start, end, Marker}), end
			}
		}
	}
	return spans
}

// indexExact and indexEncoded return the first range from at on that spells needle. Its start is -1 if there is none.
func indexExact(text []byte, at int, needle []byte) (start, end int) {
	if start = bytes.Index(text[at:], needle); start < 0 {
		return -1, 0
	}
	return at + start, at + start + len(needle)
}

func indexEncoded(text []byte, at int, needle []byte) (start, end int) {
	for ; at < len(text); at++ {
		if c := text[at]; c != needle[0] && c != '%' && c != '+' {
			continue
		}
		if read, matched := matchEncoded(text[at:], needle); matched == len(needle) {
			return at, at + read
		}
	}
	return -1, 0
}

// standsAlone reports that text[start:end] is neither digits inside a longer number, nor a short secret inside a longer word.
func standsAlone(text []byte, start, end int, needle []byte) bool {
	var after, afterNext byte
	if end < len(text) {
		after = text[end]
	}
	if end+1 < len(text) {
		afterNext = text[end+1]
	}
	before := byteBefore(text, start)
	inNumber := isDigit(before) || isDigit(after) || after == '.' && isDigit(afterNext) || before == '.' && isDigit(byteBefore(text, start-1))
	if inNumber && skip(needle, 0, isDigit) == len(needle) {
		return false
	}
	return len(needle) >= minEmbedded || !isAlnum(before) && !isAlnum(after)
}

// trailingPrefixes finds the starts of secrets that text ends in.
func (s *Secrets) trailingPrefixes(text []byte) (spans []span) {
	const longestEscape = len("%25XX")
	for _, needle := range s.needles {
		for at := max(0, len(text)-len(needle)*longestEscape); at < len(text); at++ {
			read, matched := matchEncoded(text[at:], needle)
			rest := text[at+read:]
			if matched >= minSecret && matched < len(needle) && (len(rest) == 0 || rest[0] == '%' && len(rest) < longestEscape) {
				spans = append(spans, span{at, len(text), Marker})
				break
			}
		}
	}
	return spans
}
