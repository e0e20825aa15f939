package wire

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Repair makes valid JSON from the start of a JSON text. It keeps every value
// that is whole and the start of a string value that is not, and closes the
// rest. open is how many objects and arrays it had to close. The result is nil
// if nothing can be kept.
func Repair(prefix []byte) (repaired jsontext.Value, open int) {
	s := newScanner(prefix, verbatim)
	defer s.release()
	var closers, kept []byte
	end, atValue := 0, true
	for {
		token, err := s.decoder.ReadToken()
		offset := int(s.decoder.InputOffset())
		if err != nil || token.Kind() == '0' && offset == len(prefix) { // A number at the very end may have lost digits.
			break
		}
		switch token.Kind() {
		case '{':
			closers = append(closers, '}')
		case '[':
			closers = append(closers, ']')
		case '}', ']':
			closers = closers[:len(closers)-1]
		}
		if len(closers) == 0 {
			return bytes.Clone(prefix[:offset]), 0
		}
		kind, length := s.decoder.StackIndex(s.decoder.StackDepth())
		afterName := kind == '{' && length%2 == 1
		if atValue = afterName || kind == '['; !afterName {
			end = offset
		}
		kept = prefix[:offset]
	}
	if end == 0 {
		return nil, 0
	}
	slices.Reverse(closers)
	if text := partialString(prefix[len(kept):]); atValue && text != nil {
		if closed := slices.Concat(kept, text, closers); jsontext.Value(closed).IsValid(verbatim) {
			return closed, len(closers)
		}
	}
	return slices.Concat(prefix[:end], closers), len(closers)
}

// partialString closes the string that rest opens, less any half of an escape or a character.
func partialString(rest []byte) []byte {
	quote := bytes.IndexByte(rest, '"')
	if quote < 0 {
		return nil
	}
	const longestEscape = len(`\ud83d\ude00`)
	for end := len(rest); end > quote && len(rest)-end <= longestEscape; end-- {
		closed := append(slices.Clip(rest[quote:end]), '"')
		if !jsontext.Value(closed).IsValid(verbatim) {
			continue
		}
		if text, _ := Unquote(closed); text == "" || !strings.HasSuffix(strings.ToValidUTF8(text, "\uFFFD"), "\uFFFD") {
			return slices.Concat(rest[:quote], closed)
		}
	}
	return nil
}
