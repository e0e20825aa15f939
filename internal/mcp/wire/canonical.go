package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns v with members sorted, no white space and one spelling of
// each string. Unlike RFC 8785 it leaves numbers alone: two integers that round
// to one float must not share a digest.
func Canonical(v jsontext.Value) (jsontext.Value, error) {
	s := newScanner(v, verbatim)
	defer s.release()
	out, err := s.canonical(make([]byte, 0, len(v)))
	if err != nil {
		return nil, err
	}
	return out, s.end()
}

func (s *scanner) canonical(dst []byte) (_ []byte, err error) {
	switch s.decoder.PeekKind() {
	case '{':
		var object Object
		err = s.members(func(m Member) (err error) {
			m.quoted = appendCanonicalString(nil, m.quoted)
			m.Value, err = s.canonical(nil)
			object = append(object, m)
			return err
		})
		slices.SortStableFunc(object, func(a, b Member) int {
			if order := strings.Compare(a.Name, b.Name); order != 0 {
				return order
			}
			return bytes.Compare(a.quoted, b.quoted)
		})
		return object.Append(dst), err
	case '[':
		_, err = s.decoder.ReadToken()
		dst = append(dst, '[')
		for first := true; err == nil && s.decoder.PeekKind() != ']'; first = false {
			if !first {
				dst = append(dst, ',')
			}
			dst, err = s.canonical(dst)
		}
		if err == nil {
			_, err = s.decoder.ReadToken()
		}
		return append(dst, ']'), err
	}
	value, err := s.value()
	if value.Kind() == '"' {
		return appendCanonicalString(dst, value), err
	}
	return append(dst, value...), err
}

func appendCanonicalString(dst, quoted []byte) []byte {
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		return append(dst, quoted...) // Decoding would merge different lone surrogates.
	}
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// Digest returns the SHA-256 of data, as "sha256:" and hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Digest returns the Digest and the length of the encoded object, without building it.
func (o Object) Digest() (digest string, size int) {
	hash := sha256.New()
	write := func(data []byte) {
		size += len(data)
		hash.Write(data)
	}
	var name []byte
	write([]byte{'{'})
	for i, m := range o {
		if name = name[:0]; i > 0 {
			name = append(name, ',')
		}
		name = append(m.appendName(name), ':')
		write(name)
		write(m.Value)
	}
	write([]byte{'}'})
	return "sha256:" + hex.EncodeToString(hash.Sum(nil)), size
}
