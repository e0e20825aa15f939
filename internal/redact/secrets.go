package redact

import (
	"bytes"
	"encoding/base64"
	"net/url"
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
	prefilter *prefilter
}

// NewSecrets returns a remover of values, as they are, JSON-escaped, URL-encoded
// or in base64. Of "Bearer x" it removes x, and of a Basic credential also the
// password. Values under 8 bytes are removed only as whole words, and those under 4 not at all.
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
	}
	s.prefilter = newPrefilter(s.needles)
	return s
}

func secretParts(value string) []string {
	scheme, token, _ := strings.Cut(value, " ")
	token = strings.TrimSpace(token)
	if !isScheme(scheme) || len(token) < minSecret {
		return []string{value}
	}
	pair, ok := basicPair(token)
	if !ok {
		return []string{token}
	}
	user, password, _ := strings.Cut(pair, ":")
	if len(password) < minSecret { // Some services take their key as the user.
		return []string{token, user}
	}
	return []string{token, password}
}

func encodingsOf(secret string) []string {
	if len(secret) < minSecret {
		return nil
	}
	query := url.QueryEscape(secret)
	all := []string{secret, query, lowerEscapes(query), strings.ReplaceAll(query, "+", "%20"),
		strings.ReplaceAll(query, "%2F", "/"), url.PathEscape(secret)}
	if len(secret) < minEmbedded {
		return all
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		all = append(all, encoding.EncodeToString([]byte(secret)))
		// Inside a longer text it may start at any of three offsets, and shares its outer characters with its neighbours.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			all = append(all, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
		}
	}
	return all
}

func lowerEscapes(encoded string) string {
	parts := strings.Split(encoded, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToLower(parts[i][:2]) + parts[i][2:]
	}
	return strings.Join(parts, "%")
}

// JSON removes the secrets from v's strings, member names and numbers. Valid
// JSON stays valid, and every other byte stays as it is. A clean v is returned itself.
func (s *Secrets) JSON(v jsontext.Value) jsontext.Value {
	if s == nil || s.prefilter.provesAbsent(v) {
		return v
	}
	var spans []span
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
			if len(s.occurrences(v[at:end])) > 0 {
				spans = append(spans, span{at, end, quotedMarker})
			}
			at = end - 1
		}
	}
	if spans == nil {
		return v
	}
	return replace(v, spans)
}

// inString finds the secrets between a JSON string's quotes, in spans that split no escape.
func (s *Secrets) inString(content []byte) []span {
	if s.prefilter.provesAbsent(content) {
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
	if s == nil || s.prefilter.provesAbsent([]byte(text)) {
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
	for _, needle := range s.needles {
		for at := 0; ; {
			next := bytes.Index(text[at:], needle)
			if next < 0 {
				break
			}
			start, end := at+next, at+next+len(needle)
			at = start + 1
			inWord := start > 0 && isAlnum(text[start-1]) || end < len(text) && isAlnum(text[end])
			if len(needle) >= minEmbedded || !inWord {
				spans, at = append(spans, span{start, end, Marker}), end
			}
		}
	}
	return spans
}

// trailingPrefixes finds the starts of secrets that text ends in.
func (s *Secrets) trailingPrefixes(text []byte) (spans []span) {
	for _, needle := range s.needles {
		for size := min(len(needle)-1, len(text)); size >= minSecret; size-- {
			if bytes.HasSuffix(text, needle[:size]) {
				spans = append(spans, span{len(text) - size, len(text), Marker})
				break
			}
		}
	}
	return spans
}
