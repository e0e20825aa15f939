package rule

import (
	"fmt"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/wire"
)

// argument returns the value at a path, which must be present.
func (e *evaluation) argument(path []string) (types.Value, error) {
	found, err := e.find(path)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, errAbsent(path)
	}
	return e.convert(found)
}

func errAbsent(path []string) error {
	return fmt.Errorf("argument %q is absent", strings.Join(path, "."))
}

// find returns the raw value at a path, or nil if its last step is absent.
func (e *evaluation) find(path []string) (jsontext.Value, error) {
	if e.unknown(nil) {
		return nil, ErrUnknown
	}
	found := e.request.Arguments
	if len(found) == 0 || found.Kind() == 'n' {
		found = jsontext.Value("{}")
	}
	for depth, name := range path {
		if found == nil {
			return nil, errAbsent(path[:depth])
		}
		object, err := e.object(found, depth == 0)
		if err != nil {
			return nil, err
		}
		if found, err = argument.Member(object, name); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (e *evaluation) object(v jsontext.Value, top bool) (wire.Object, error) {
	if top && e.top != nil {
		return e.top, nil
	}
	object, err := wire.ParseObject(v)
	switch {
	case err != nil && e.unknown(v):
		return nil, ErrUnknown
	case err != nil:
		return nil, errType
	case top:
		e.top = object
	}
	return object, nil
}

func (e *evaluation) unknown(v jsontext.Value) bool {
	return e.request.Unknown != nil && e.request.Unknown(v)
}

func (e *evaluation) convert(v jsontext.Value) (types.Value, error) {
	if e.unknown(v) {
		return nil, ErrUnknown
	}
	switch v.Kind() {
	case '"':
		text, _ := wire.Unquote(v)
		return types.String(text), nil
	case '0':
		return e.number(string(v))
	case 't', 'f':
		return types.Boolean(v.Kind() == 't'), nil
	case '[':
		return e.convertList(v)
	case '{':
		return e.convertObject(v)
	}
	return uid("Null", ""), nil // Only in a list. It equals nothing that a rule can write.
}

func (e *evaluation) convertList(v jsontext.Value) (types.Value, error) {
	elements, err := wire.ParseArray(v)
	if err != nil {
		return nil, errValue
	}
	values := make([]types.Value, len(elements))
	for i, element := range elements {
		if values[i], err = e.convert(element); err != nil {
			return nil, err
		}
	}
	return types.NewSet(values...), nil
}

func (e *evaluation) convertObject(v jsontext.Value) (types.Value, error) {
	object, err := wire.ParseObject(v)
	if err != nil {
		return nil, errValue
	}
	for _, name := range e.rule.fields {
		if _, err := argument.Member(object, name); err != nil {
			return nil, err
		}
	}
	record := make(types.RecordMap, len(object))
	for _, m := range object {
		if m.Value.Kind() == 'n' {
			continue
		}
		if record[types.String(m.Name)], err = e.convert(m.Value); err != nil {
			return nil, err
		}
	}
	return types.NewRecord(record), nil
}
