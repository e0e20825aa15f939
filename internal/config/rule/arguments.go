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
	if found.Kind() == 0 {
		return nil, errAbsent(path)
	}
	return e.convert(found)
}

func errAbsent(path []string) error {
	return fmt.Errorf("argument %q is absent", strings.Join(path, "."))
}

// find returns the value at a path, or the zero Node if its last step is absent.
func (e *evaluation) find(path []string) (found wire.Node, err error) {
	if found, err = e.arguments(); err != nil {
		return found, err
	}
	for depth, name := range path {
		switch kind := found.Kind(); {
		case kind == 0:
			return found, errAbsent(path[:depth])
		case kind != '{' && e.unknown(found.Raw()):
			return found, ErrUnknown
		case kind != '{':
			return found, errType
		}
		if found, err = argument.Member(found, name); err != nil {
			return found, err
		}
	}
	return found, nil
}

func (e *evaluation) arguments() (_ wire.Node, err error) {
	if e.unknown(nil) {
		return wire.Node{}, ErrUnknown
	}
	if e.top.Kind() != 0 {
		return e.top, nil
	}
	raw := e.request.Arguments
	if len(raw) == 0 || raw.Kind() == 'n' {
		raw = jsontext.Value("{}")
	}
	if e.top, err = wire.ParseNode(raw); err != nil {
		return e.top, errType
	}
	return e.top, nil
}

func (e *evaluation) unknown(v jsontext.Value) bool {
	return e.request.Unknown != nil && e.request.Unknown(v)
}

// convert returns a value for Cedar, or a summary if it is a large list or object.
func (e *evaluation) convert(v wire.Node) (types.Value, error) {
	if e.unknown(v.Raw()) {
		return nil, ErrUnknown
	}
	switch kind := v.Kind(); {
	case kind == '"':
		return types.String(v.Text()), nil
	case kind == '0':
		return e.number(string(v.Raw()))
	case kind == 't', kind == 'f':
		return types.Boolean(kind == 't'), nil
	case v.IsContainer() && len(v.Raw()) > maxConverted:
		return e.summarize(v)
	case kind == '[':
		return e.convertList(v)
	case kind == '{':
		return e.convertObject(v)
	}
	return uid("Null", ""), nil // Only in a list. It equals nothing that a rule can write.
}

func (e *evaluation) convertList(v wire.Node) (types.Value, error) {
	var values []types.Value
	for _, item := range v.Items() {
		value, err := e.convert(item)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return types.NewSet(values...), nil
}

func (e *evaluation) convertObject(v wire.Node) (types.Value, error) {
	record := types.RecordMap{}
	err := e.eachAttribute(v, func(name types.String, value wire.Node) (err error) {
		record[name], err = e.convert(value)
		return err
	})
	if err != nil {
		return nil, err
	}
	return types.NewRecord(record), nil
}

// eachAttribute visits the members of an object that are not null.
func (e *evaluation) eachAttribute(v wire.Node, visit func(types.String, wire.Node) error) error {
	for _, name := range e.rule.fields {
		if _, err := argument.Member(v, name); err != nil {
			return err
		}
	}
	for name, value := range v.Members() {
		if value.Kind() == 'n' {
			continue
		}
		if err := visit(types.String(name.Text()), value); err != nil {
			return err
		}
	}
	return nil
}
