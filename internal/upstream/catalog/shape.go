package catalog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A shape checks a value as strict clients do, and returns it less its null
// optional members. One misshapen entry makes such a client reject a whole list.
type shape func(jsontext.Value) (jsontext.Value, error)

// fields gives the shapes of an object's known members. Others pass as they are.
type fields map[string]shape

func (f fields) require(names ...string) shape {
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

func listOf(element shape) shape {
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

func must(be string, holds func(jsontext.Value) bool) shape {
	return func(v jsontext.Value) (jsontext.Value, error) {
		if !holds(v) {
			return nil, errors.New("must be " + be)
		}
		return v, nil
	}
}

func kind(be string, kinds ...jsontext.Kind) shape {
	return must(be, func(v jsontext.Value) bool { return slices.Contains(kinds, v.Kind()) })
}

func oneOf(words ...string) shape {
	return must(fmt.Sprintf("one of %q", words), func(v jsontext.Value) bool {
		word, _ := wire.Unquote(v)
		return slices.Contains(words, word)
	})
}

func text() shape    { return kind("a string", '"') }
func boolean() shape { return kind("true or false", 't', 'f') }
func object() shape  { return kind("an object", '{') }

// described returns the members that all four kinds of entry share.
func described() fields {
	icon := fields{"src": text(), "mimeType": text(), "sizes": listOf(text()), "theme": oneOf("light", "dark")}
	return fields{"name": text(), "title": text(), "description": text(), "icons": listOf(icon.require("src")), "_meta": object()}
}

func toolShape() shape {
	f := described()
	f["inputSchema"] = must(`a schema with "type": "object"`, func(v jsontext.Value) bool {
		members, _ := wire.ParseObject(v)
		return members.Text("type") == "object"
	})
	f["outputSchema"] = object()
	f["annotations"] = fields{
		"title": text(), "readOnlyHint": boolean(), "destructiveHint": boolean(), "idempotentHint": boolean(), "openWorldHint": boolean(),
	}.require()
	f["execution"] = fields{"taskSupport": oneOf("forbidden", "optional", "required")}.require()
	return f.require("name", "inputSchema")
}

func promptShape() shape {
	f := described()
	f["arguments"] = listOf(fields{"name": text(), "title": text(), "description": text(), "required": boolean()}.require("name"))
	return f.require("name")
}

// resourceShape is that of a resource or a template, which key tells apart.
func resourceShape(key string) shape {
	f := described()
	f[key], f["mimeType"], f["size"] = text(), text(), kind("a number", '0')
	f["annotations"] = fields{
		"audience": listOf(oneOf("user", "assistant")),
		"priority": must("a number from 0 to 1", func(v jsontext.Value) bool {
			var priority float64
			return wire.Unmarshal(v, &priority) == nil && priority >= 0 && priority <= 1
		}),
		"lastModified": must("a time such as 2026-01-02T15:04:05Z", func(v jsontext.Value) bool {
			return wire.Unmarshal(v, new(time.Time)) == nil
		}),
	}.require()
	return f.require("name", key)
}
