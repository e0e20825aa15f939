package catalog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A validator checks a value against MCP's schema as strict clients do, and returns it without its null
// optional members. One malformed entry makes such a client reject a whole list.
type validator func(jsontext.Value) (jsontext.Value, error)

// fieldValidators holds a validator for each of an object's known members. Others pass as they are.
type fieldValidators map[string]validator

func (f fieldValidators) require(names ...string) validator {
	return func(v jsontext.Value) (jsontext.Value, error) {
		members, err := wire.ParseObject(v)
		if err != nil {
			return nil, errors.New("must be an object")
		}
		out := members[:0]
		for _, m := range members {
			if check := f[m.Name]; check != nil {
				if m.Value.Kind() == 'n' {
					continue
				}
				if m.Value, err = check(m.Value); err != nil {
					return nil, fmt.Errorf("%s %w", m.Name, err)
				}
			}
			out = append(out, m)
		}
		for _, name := range names {
			if out.Get(name) == nil {
				return nil, fmt.Errorf("%s is missing", name)
			}
		}
		return out.JSON(), nil
	}
}

func listOf(element validator) validator {
	return func(v jsontext.Value) (jsontext.Value, error) {
		elements, err := wire.ParseArray(v)
		if err != nil {
			return nil, errors.New("must be an array")
		}
		for i := range elements {
			if elements[i], err = element(elements[i]); err != nil {
				return nil, fmt.Errorf("[%d] %w", i, err)
			}
		}
		return wire.Array(elements), nil
	}
}

func satisfying(expected string, valid func(jsontext.Value) bool) validator {
	return func(v jsontext.Value) (jsontext.Value, error) {
		if !valid(v) {
			return nil, errors.New("must be " + expected)
		}
		return v, nil
	}
}

func ofKind(expected string, kinds ...jsontext.Kind) validator {
	return satisfying(expected, func(v jsontext.Value) bool { return slices.Contains(kinds, v.Kind()) })
}

func oneOf(words ...string) validator {
	return satisfying(fmt.Sprintf("one of %q", words), func(v jsontext.Value) bool {
		word, _ := wire.Unquote(v)
		return slices.Contains(words, word)
	})
}

func text() validator    { return ofKind("a string", '"') }
func boolean() validator { return ofKind("true or false", 't', 'f') }
func object() validator  { return ofKind("an object", '{') }

// commonFields returns the members that all four kinds of entry share.
func commonFields() fieldValidators {
	icon := fieldValidators{"src": text(), "mimeType": text(), "sizes": listOf(text()), "theme": oneOf("light", "dark")}
	return fieldValidators{"name": text(), "title": text(), "description": text(), "icons": listOf(icon.require("src")), "_meta": object()}
}

func toolValidator() validator {
	f := commonFields()
	// MCP 2026-07-28, Schema Reference, "Tool".
	f["inputSchema"] = satisfying(`a schema with "type": "object"`, func(v jsontext.Value) bool {
		members, _ := wire.ParseObject(v)
		return members.Text("type") == "object"
	})
	f["outputSchema"] = object()
	f["annotations"] = fieldValidators{
		"title": text(), "readOnlyHint": boolean(), "destructiveHint": boolean(), "idempotentHint": boolean(), "openWorldHint": boolean(),
	}.require()
	f["execution"] = fieldValidators{"taskSupport": oneOf(TaskForbidden, TaskOptional, TaskRequired)}.require()
	return f.require("name", "inputSchema")
}

func promptValidator() validator {
	f := commonFields()
	f["arguments"] = listOf(fieldValidators{"name": text(), "title": text(), "description": text(), "required": boolean()}.require("name"))
	return f.require("name")
}

// resourceValidator validates a resource if key is "uri", and a template if it is "uriTemplate".
func resourceValidator(key string) validator {
	f := commonFields()
	f[key], f["mimeType"], f["size"] = text(), text(), ofKind("a number", '0')
	f["annotations"] = fieldValidators{
		"audience": listOf(oneOf("user", "assistant")),
		"priority": satisfying("a number from 0 to 1", func(v jsontext.Value) bool {
			var priority float64
			return wire.Unmarshal(v, &priority) == nil && priority >= 0 && priority <= 1
		}),
		"lastModified": satisfying("a time such as 2026-01-02T15:04:05Z", func(v jsontext.Value) bool {
			return wire.Unmarshal(v, new(time.Time)) == nil
		}),
	}.require()
	return f.require("name", key)
}
