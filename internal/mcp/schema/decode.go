package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const (
	maxDepth = 512

	// The compiler's time grows with the square of the subschemas, and it keeps the whole path of each.
	maxSubschemas = 10_000
	maxPathBytes  = 4 << 20

	// The compiler reads a schema's numbers as fractions, whose size follows from these.
	maxDigits   = 400
	maxExponent = 400
)

// A reader builds the values that the compiler takes, with numbers as their digits.
type reader struct {
	buffer  bytes.Buffer
	decoder jsontext.Decoder
	// The possible subschemas, and the length of their paths.
	subschemas, pathBytes int
}

// These stand for the decoder's own words, which may quote a value.
var (
	errDuplicate = errors.New("an object has the same name twice")
	errSyntax    = errors.New("not valid JSON")
)

var readers = sync.Pool{New: func() any { return new(reader) }}

func decodeSchema(raw jsontext.Value) (any, error) {
	document, err := decode(raw)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be read: %w", err)
	}
	return document, nil
}

func decode(raw jsontext.Value) (any, error) {
	r, _ := readers.Get().(*reader)
	defer func() {
		r.buffer = bytes.Buffer{}
		r.decoder.Reset(&r.buffer)
		readers.Put(r)
	}()
	r.buffer, r.subschemas, r.pathBytes = *bytes.NewBuffer(raw[:len(raw):len(raw)]), 0, 0
	r.decoder.Reset(&r.buffer, jsontext.AllowInvalidUTF8(true))
	value, err := r.value(0)
	if err == nil && len(bytes.TrimSpace(raw[r.decoder.InputOffset():])) > 0 {
		err = io.ErrUnexpectedEOF
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, errDuplicate
	}
	if _, bad := errors.AsType[*jsontext.SyntacticError](err); bad || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errSyntax
	}
	return value, err
}

// value reads the next value. path is the length in bytes of its location.
func (r *reader) value(path int) (any, error) {
	kind := r.decoder.PeekKind()
	if kind != '"' && kind != '0' && kind != '[' {
		r.subschemas, r.pathBytes = r.subschemas+1, r.pathBytes+path
		if r.subschemas > maxSubschemas || r.pathBytes > maxPathBytes {
			return nil, fmt.Errorf("it is too complex: keep it under %d subschemas, with short names and little nesting", maxSubschemas)
		}
	}
	if kind == '{' || kind == '[' {
		return r.container(kind, path)
	}
	raw, err := r.decoder.ReadValue()
	switch {
	case err != nil || kind == 'n':
		return nil, err
	case kind == '0':
		return r.number(string(raw))
	case kind == '"':
		text, _ := wire.Unquote(raw)
		return text, nil
	}
	return kind == 't', nil
}

func (r *reader) container(kind jsontext.Kind, path int) (any, error) {
	if _, err := r.decoder.ReadToken(); err != nil {
		return nil, err
	}
	if r.decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	if kind == '[' {
		array := []any{}
		for r.decoder.PeekKind() != ']' {
			element, err := r.value(path + 2)
			if err != nil {
				return nil, err
			}
			array = append(array, element)
		}
		_, err := r.decoder.ReadToken()
		return array, err
	}
	object := map[string]any{}
	for r.decoder.PeekKind() != '}' {
		quoted, err := r.decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		name, _ := wire.Unquote(quoted)
		if object[name], err = r.value(path + len(name) + 1); err != nil {
			return nil, err
		}
	}
	_, err := r.decoder.ReadToken()
	return object, err
}

func (r *reader) number(text string) (any, error) {
	var exponent int64
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, _ = strconv.ParseInt(text[at+1:], 10, 32) // Out of range gives the nearest.
	}
	if len(text) > maxDigits || max(exponent, -exponent) > maxExponent {
		return nil, fmt.Errorf("the number at %q has more than %d digits", excerpt(string(r.decoder.StackPointer())), maxDigits)
	}
	return json.Number(text), nil
}
