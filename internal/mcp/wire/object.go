package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object is one level of a JSON object: its members in order, with their
// values raw. With and Without return copies, so an Object can be shared.
type Object []Member

// A Member is a name and its raw value.
type Member struct {
	Name  string
	Value jsontext.Value
	// quoted is the name as it came, which Name cannot hold if it has a lone surrogate.
	quoted jsontext.Value
}

// ParseObject splits v into members. The values alias v.
func ParseObject(v []byte) (Object, error) {
	s := newScanner(v, verbatim)
	defer s.release()
	object, err := s.object()
	if err != nil {
		return nil, err
	}
	return object, s.end()
}

// ParseArray splits v into elements. They alias v.
func ParseArray(v []byte) ([]jsontext.Value, error) { return ParseArrayStart(v, len(v)) }

// ParseArrayStart is ParseArray, but stops after limit elements and does not validate the rest.
func ParseArrayStart(v []byte, limit int) ([]jsontext.Value, error) {
	s := newScanner(v, verbatim)
	defer s.release()
	if err := s.open('[', errNotArray); err != nil {
		return nil, err
	}
	elements := []jsontext.Value{}
	for s.decoder.PeekKind() != ']' {
		if len(elements) == limit {
			return elements, nil
		}
		element, err := s.value()
		if err != nil {
			return nil, err
		}
		elements = append(elements, element)
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return nil, err
	}
	return elements, s.end()
}

// Get returns the named value, or nil. Of duplicates it takes the last, as JavaScript does.
func (o Object) Get(name string) jsontext.Value {
	for i := len(o) - 1; i >= 0; i-- {
		if o[i].Name == name {
			return o[i].Value
		}
	}
	return nil
}

// Text returns the named string, or "" if it is absent or not a string.
func (o Object) Text(name string) string {
	text, _ := Unquote(o.Get(name))
	return text
}

// True reports whether the named value is true.
func (o Object) True(name string) bool { return o.Get(name).Kind() == 't' }

// Object returns the named object, or nil if it is absent or not an object.
func (o Object) Object(name string) Object {
	value := o.Get(name)
	if value.Kind() != '{' {
		return nil
	}
	object, _ := ParseObject(value)
	return object
}

// With returns o with the member set, in its old place if it had one.
func (o Object) With(name string, value jsontext.Value) Object {
	out := append(make(Object, 0, len(o)+1), o...)
	found := false
	for i := range out {
		if out[i].Name == name {
			out[i].Value, found = value, true
		}
	}
	if found {
		return out
	}
	return append(out, Member{Name: name, Value: value})
}

// Without returns o less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// JSON returns the encoded object.
func (o Object) JSON() jsontext.Value { return o.Append(make([]byte, 0, o.Size())) }

// Size estimates the encoded length. It is exact to a byte unless a name needs escapes.
func (o Object) Size() int {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + 4
	}
	return size
}

// Append appends the encoded object to dst.
func (o Object) Append(dst []byte) []byte {
	return append(o.appendMembers(append(dst, '{')), '}')
}

func (o Object) appendMembers(dst []byte) []byte {
	for i, m := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(m.appendName(dst), ':'), m.Value...)
	}
	return dst
}

func (m Member) appendName(dst []byte) []byte {
	if m.quoted != nil {
		return append(dst, m.quoted...)
	}
	return appendQuoted(dst, m.Name)
}

var (
	errNotObject = errors.New("not a JSON object")
	errNotArray  = errors.New("not a JSON array")
	errTrailing  = errors.New("text follows the JSON value")
)

// A scanner validates JSON and hands out slices of its input, without copying.
type scanner struct {
	input   []byte
	buffer  bytes.Buffer
	decoder jsontext.Decoder
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(input []byte, options ...jsontext.Options) *scanner {
	s, _ := scanners.Get().(*scanner)
	s.input = input
	// The decoder reads a bytes.Buffer in place. Clipping keeps it from writing past the input.
	s.buffer = *bytes.NewBuffer(slices.Clip(input))
	s.decoder.Reset(&s.buffer, options...)
	return s
}

func (s *scanner) release() {
	s.input, s.buffer = nil, bytes.Buffer{}
	s.decoder.Reset(&s.buffer)
	scanners.Put(s)
}

func (s *scanner) open(kind jsontext.Kind, errWrongKind error) error {
	token, err := s.decoder.ReadToken()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err == nil && token.Kind() != kind {
		return errWrongKind
	}
	return err
}

func (s *scanner) value() (jsontext.Value, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(s.decoder.InputOffset())
	return s.input[end-len(value) : end : end], nil
}

// members reads an object, calling read when the decoder is at each member's value.
func (s *scanner) members(read func(Member) error) error {
	if err := s.open('{', errNotObject); err != nil {
		return err
	}
	for s.decoder.PeekKind() != '}' {
		quoted, err := s.value()
		if err != nil {
			return err
		}
		name, _ := Unquote(quoted)
		if err := read(Member{Name: name, quoted: quoted}); err != nil {
			return err
		}
	}
	_, err := s.decoder.ReadToken()
	return err
}

func (s *scanner) object() (Object, error) {
	object := make(Object, 0, 4)
	err := s.members(func(m Member) (err error) {
		m.Value, err = s.value()
		object = append(object, m)
		return err
	})
	return object, err
}

func (s *scanner) end() error {
	if len(bytes.TrimLeft(s.input[s.decoder.InputOffset():], " \t\r\n")) > 0 {
		return errTrailing
	}
	return nil
}
