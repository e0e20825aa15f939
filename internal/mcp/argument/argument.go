// Package argument finds the parts of a call's arguments that a check inspects,
// and refuses arguments that an upstream might read differently.
package argument

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// ErrAmbiguous marks a name that is given twice, or in another case. Go
// upstreams match names whatever their case, and would act on what no check saw.
var ErrAmbiguous = errors.New("must be given once, with its name spelled in exactly that case")

var errShape = errors.New("must be a string or a list of strings")

// Member returns the named value of an object, or nil. A null counts as absent.
func Member(object wire.Object, name string) (jsontext.Value, error) {
	var found jsontext.Value
	folded := wire.FoldName(name)
	for _, m := range object {
		if wire.FoldName(m.Name) != folded {
			continue
		}
		if m.Name != name || found != nil {
			return nil, fmt.Errorf("argument %q %w", name, ErrAmbiguous)
		}
		found = m.Value
	}
	if found.Kind() == 'n' {
		return nil, nil
	}
	return found, nil
}

// Rewrite returns arguments with each string at a dotted path replaced by what
// change returns for it. Lists are entered at every level, and what is absent
// or null is left out. An error names the path, and never quotes a value.
func Rewrite(arguments jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	if len(arguments) == 0 {
		return arguments, nil
	}
	out, err := rewrite(arguments, path, change)
	if err != nil {
		return nil, fmt.Errorf("argument %q %w", path, err)
	}
	return out, nil
}

// rewrite follows what is left of the path, which is "" at its end.
func rewrite(v jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	switch kind := v.Kind(); {
	case kind == 'n':
		return v, nil
	case kind == '[':
		return rewriteList(v, path, change)
	case kind == '{' && path != "":
		return rewriteObject(v, path, change)
	case kind == '"' && path == "":
		text, _ := wire.Unquote(v)
		changed, err := change(text)
		if err != nil || changed == text {
			return v, err
		}
		return wire.Quote(changed), nil
	}
	return nil, errShape
}

func rewriteList(v jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	elements, err := wire.ParseArray(v)
	if err != nil {
		return nil, errShape
	}
	for i := range elements {
		if elements[i], err = rewrite(elements[i], path, change); err != nil {
			return nil, err
		}
	}
	return wire.Array(elements), nil
}

func rewriteObject(v jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	object, err := wire.ParseObject(v)
	if err != nil {
		return nil, errShape
	}
	// A name may itself hold dots, so a.b is sought both as b within a and as "a.b".
	for end := range len(path) + 1 {
		if end < len(path) && path[end] != '.' {
			continue
		}
		name := path[:end]
		value, err := Member(object, name)
		if err != nil {
			return nil, ErrAmbiguous
		}
		if value == nil {
			continue
		}
		if value, err = rewrite(value, strings.TrimPrefix(path[end:], "."), change); err != nil {
			return nil, err
		}
		object = object.With(name, value)
	}
	return object.JSON(), nil
}
