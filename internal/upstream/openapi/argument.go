package openapi

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// inputSchema returns the schema of a tool's arguments. It adds the body to the operation's inputs, and names each one's argument.
func (d *document) inputSchema(o *operation) (jsontext.Value, error) {
	whole, err := d.addBody(o)
	if err != nil {
		return nil, err
	}
	var arguments []*input
	for i := range o.inputs {
		in := &o.inputs[i]
		types := d.possibleTypes(in.schema, 0)
		in.Integer = in.In != rest.InBody && slices.Contains(types, "integer") && !slices.Contains(types, "number")
		if d.setKeys(in); in.In != rest.InBody || whole == nil {
			arguments = append(arguments, in)
		} else {
			in.Required = false // The body's own schema says when.
		}
	}
	if whole != nil {
		arguments = append(arguments, whole)
	}
	nameArguments(arguments)
	if whole != nil {
		o.body.Argument = whole.argument()
	}

	schemas, defs, err := d.translate(arguments, o.body.Format == rest.FormatMultipart || o.body.Format == rest.FormatFile)
	if err != nil {
		return nil, err
	}
	properties, required := make(wire.Object, len(arguments)), []string{}
	for i, in := range arguments {
		if properties[i] = (wire.Member{Name: in.argument(), Value: in.withPlace(schemas[i]).JSON()}); in.Required {
			required = append(required, in.argument())
		}
	}
	schema := wire.Object{{Name: "type", Value: wire.Quote("object")}, {Name: "properties", Value: properties.JSON()}}
	if len(required) > 0 {
		schema = schema.With("required", wire.MustMarshal(required))
	}
	if schema = schema.With("additionalProperties", jsontext.Value("false")); len(defs) > 0 {
		schema = schema.With("$defs", defs.JSON())
	}
	return schema.JSON(), nil
}

func (in *input) argument() string {
	if in.Argument != "" {
		return in.Argument
	}
	return in.Name
}

// nameArguments leaves a shared name to the first location here that has it, and calls the others query_id and so on.
func nameArguments(arguments []*input) {
	taken, given := map[string]bool{}, map[string]bool{}
	for _, in := range arguments {
		taken[in.Name] = true
	}
	for _, location := range []rest.Location{rest.InPath, rest.InQuery, rest.InHeader, rest.InCookie, rest.InBody} {
		for _, in := range arguments {
			if in.In != location {
				continue
			}
			if given[in.Name] {
				for in.Argument = string(location) + "_" + in.Name; taken[in.Argument]; {
					in.Argument += "_"
				}
			}
			taken[in.argument()], given[in.argument()] = true, true
		}
	}
}

// withPlace tells a model what an argument that was renamed stands for.
func (in *input) withPlace(schema wire.Object) wire.Object {
	if in.Argument == "" {
		return schema
	}
	return schema.With("description", wire.Quote(strings.TrimSpace("The "+in.Name+" that is sent in the "+string(in.In)+". "+schema.Text("description"))))
}

// setKeys limits an exploded object, whose members become parameters, to those that its schema names.
func (d *document) setKeys(in *input) {
	if !in.Explode || in.Style == rest.DeepObject || in.In == rest.InPath || in.In == rest.InHeader {
		return
	}
	if f, err := d.fieldsOf(in.schema); err == nil && !f.open { // The translation reports an error.
		for _, property := range f.properties {
			in.Keys = append(in.Keys, property.Name)
		}
		slices.Sort(in.Keys)
	}
}
