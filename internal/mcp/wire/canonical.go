package wire

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns v with members sorted, no white space and one spelling of
// each string. Unlike RFC 8785 it leaves numbers alone: two integers that round
// to one float must not share a digest.
func Canonical(v jsontext.Value) (jsontext.Value, error) {
	root, err := ParseNode(v)
	if err != nil {
		return nil, err
	}
	return appendCanonical(make([]byte, 0, len(v)), root), nil
}

func appendCanonical(dst []byte, n Node) []byte {
	switch n.Kind() {
	case '{':
		return appendCanonicalObject(dst, n)
	case '[':
		dst = append(dst, '[')
		for i, item := range n.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendCanonical(dst, item)
		}
		return append(dst, ']')
	case '"':
		return appendCanonicalString(dst, n.Raw())
	}
	return append(dst, n.Raw()...)
}

func appendCanonicalObject(dst []byte, object Node) []byte {
	// A member is where its name's text lies in texts, and where the name lies in the object.
	type member struct{ from, to, start, ordinal uint32 }
	members, texts := make([]member, 0, 8), make([]byte, 0, 128)
	if count := object.Len(); count > cap(members) {
		members = make([]member, 0, count)
	}
	for name := range object.Members() {
		from := len(texts)
		texts = append(texts, name.Text()...)
		members = append(members, member{uint32(from), uint32(len(texts)), name.start, name.ordinal})
	}
	nameOf := func(m member) Node { return object.index.read(m.start, m.ordinal) }
	slices.SortFunc(members, func(a, b member) int {
		if order := bytes.Compare(texts[a.from:a.to], texts[b.from:b.to]); order != 0 {
			return order
		}
		spelling := bytes.Compare(appendCanonicalString(nil, nameOf(a).Raw()), appendCanonicalString(nil, nameOf(b).Raw()))
		return cmp.Or(spelling, cmp.Compare(a.start, b.start))
	})
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		name := nameOf(m)
		dst = appendCanonical(append(appendCanonicalString(dst, name.Raw()), ':'), name.next())
	}
	return append(dst, '}')
}

func appendCanonicalString(dst, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return append(dst, quoted...)
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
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
