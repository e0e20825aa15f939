package content

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// OwnPrefix starts the keys under which only this gateway speaks.
const OwnPrefix = "mcpgate/"

// WithoutOwnKeys returns an upstream's message less the keys that a client would take for the gateway's: those of
// any _meta, of an error's data and of inputRequests. A tool's structured content and schemas are its data, and
// stay whole. A message that has no such key, or is not JSON, is returned itself.
func WithoutOwnKeys(message []byte) []byte {
	if !mayHaveOwnKey(message) {
		return message
	}
	s := stripper{input: message}
	s.decoder = jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(message)), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if s.value("", "") != nil || s.copied == 0 {
		return message
	}
	return append(s.out, message[s.copied:]...)
}

// mayHaveOwnKey looks for the prefix, or for an escape that could hide part of it. None of its letters has a case outside ASCII.
func mayHaveOwnKey(message []byte) bool {
	name := []byte(strings.TrimSuffix(OwnPrefix, "/"))
	for at := 0; ; at++ {
		next := bytes.IndexByte(message[at:], '/')
		if next < 0 {
			break
		}
		at += next
		if before := bytes.TrimSuffix(message[:at], []byte(`\`)); len(before) >= len(name) && bytes.EqualFold(before[len(before)-len(name):], name) {
			return true
		}
	}
	for rest := message; ; {
		var found bool
		if _, rest, found = bytes.Cut(rest, []byte(`\u00`)); !found || len(rest) < 2 {
			return false
		}
		if c, err := strconv.ParseUint(string(rest[:2]), 16, 8); err == nil && strings.Contains(OwnPrefix, strings.ToLower(string(rune(c)))) {
			return true
		}
	}
}

// A stripper reads a message once, and copies it around the members that it drops.
type stripper struct {
	decoder *jsontext.Decoder
	input   []byte
	out     []byte
	copied  int
}

// value reads the value of the member name, in the object that is the value of parent. Both names are folded,
// since some clients match them without regard to case.
func (s *stripper) value(parent, name string) error {
	switch s.decoder.PeekKind() {
	case '{':
		return s.object(name, name == "_meta" || name == "inputrequests" || parent == "error" && name == "data")
	case '[':
		_, err := s.decoder.ReadToken()
		for err == nil && s.decoder.PeekKind() != ']' {
			err = s.value("", "")
		}
		if err != nil {
			return err
		}
	}
	_, err := s.decoder.ReadToken()
	return err
}

func (s *stripper) object(parent string, shared bool) error {
	_, err := s.decoder.ReadToken()
	for kept, dropped := false, false; err == nil && s.decoder.PeekKind() != '}'; {
		previousEnd := s.offset()
		var quoted jsontext.Value
		if quoted, err = s.decoder.ReadValue(); err != nil {
			break
		}
		name, _ := wire.Unquote(quoted)
		if name = wire.FoldName(name); shared && strings.HasPrefix(name, OwnPrefix) {
			if err, dropped = s.decoder.SkipValue(), true; err == nil {
				s.drop(previousEnd, s.offset())
			}
			continue
		}
		if dropped && !kept { // This member is now the first, and loses its comma.
			s.drop(previousEnd, s.offset()-len(quoted))
		}
		if kept = true; !shared && (name == "structuredcontent" || name == "inputschema" || name == "outputschema") {
			err = s.decoder.SkipValue()
		} else {
			err = s.value(parent, name)
		}
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	return err
}

func (s *stripper) offset() int { return int(s.decoder.InputOffset()) }

func (s *stripper) drop(start, end int) {
	s.out, s.copied = append(s.out, s.input[s.copied:start]...), end
}
