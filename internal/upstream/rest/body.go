package rest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// IsJSON reports whether a media type, with or without parameters, is JSON's or one built on it.
func IsJSON(mediaType string) bool {
	essence := Essence(mediaType)
	return strings.HasSuffix(essence, "/json") || strings.HasSuffix(essence, "+json")
}

// Essence returns a media type in lower case, without its parameters.
func Essence(mediaType string) string {
	essence, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(essence))
}

// A field is a member of a body.
type field struct {
	*Parameter
	value wire.Node
}

func (o *Operation) addBody(r *Request, arguments wire.Node) (err error) {
	body, whole := o.Body, &Parameter{Name: o.Body.Argument, hidden: o.fixedBody != nil, fixed: o.fixedBody}
	value := arguments
	if body.Argument != "" {
		value = whole.value(arguments)
	}
	if body.Format == "" || value.Kind() == 0 || value.Kind() == 'n' && (body.Format != FormatJSON || !body.Required) {
		return nil
	}
	contentType := body.MediaType
	switch {
	case body.Format == FormatText:
		r.Body = []byte(textOf(value))
	case body.Format == FormatFile:
		var f file
		if f, err = readFile(value, whole.Name, contentType); err != nil {
			return whole.fault(err)
		}
		r.Body, contentType = f.data, f.mediaType
	case value.Get(MethodOverride).Kind() != 0 && !whole.hidden:
		return errors.New("the body cannot have " + MethodOverride + ", which could make the request another operation's")
	case value.Kind() != '{' && body.Format != FormatJSON:
		return whole.fault(errors.New("must be an object"))
	case !value.IsContainer() || body.Format == FormatJSON && body.Argument != "" && !o.fixesField():
		r.Body = value.Raw()
	case value.Kind() == '[':
		if r.Body, err = o.writeItems(value); err != nil {
			return whole.fault(err)
		}
	default:
		fields, err := o.fields(value)
		if err != nil || len(fields) == 0 && !body.Required && body.Argument == "" {
			return err
		}
		if r.Body, contentType, err = o.writeFields(fields); err != nil {
			return err
		}
	}
	r.Header.Set("Content-Type", contentType)
	return nil
}

func (o *Operation) fixesField() bool {
	return slices.ContainsFunc(o.Parameters, func(p Parameter) bool { return p.In == InBody && p.hidden })
}

// writeItems gives each object of a list the fixed values, so that a bulk operation is no way around them.
func (o *Operation) writeItems(list wire.Node) ([]byte, error) {
	body := []byte{'['}
	for i, item := range list.Items() {
		written := []byte(item.Raw())
		if item.Kind() == '{' {
			fields, err := o.fields(item)
			if err != nil {
				return nil, errTooLong
			}
			written = jsonObject(fields)
		}
		if i > 0 {
			body = append(body, ',')
		}
		if body = append(body, written...); len(body) > maxBody {
			return nil, errTooLong
		}
	}
	return append(body, ']'), nil
}

func jsonObject(fields []field) []byte {
	object := make(wire.Object, len(fields))
	for i, f := range fields {
		object[i] = wire.Member{Name: f.Name, Value: f.value.Raw()}
	}
	return object.JSON()
}

const maxFields = 10_000

// fields returns the members of the body in the caller's order, and then those that the entry fixes.
func (o *Operation) fields(object wire.Node) (fields []field, _ error) {
	mayAdd := o.mayAdd(&Parameter{In: InBody}) // Frameworks read a form's fields and the query as one set.
	for key, value := range object.Members() {
		name := string(key.Text())
		at := slices.IndexFunc(o.Parameters, func(p Parameter) bool {
			// A decoder that ignores case would take Owner for a fixed owner.
			return p.In == InBody && (p.argument() == name || p.hidden && !o.isArgument(&p) && wire.FoldName(p.Name) == wire.FoldName(name))
		})
		switch {
		case len(fields) == maxFields:
			return nil, fmt.Errorf("the body has more than %d fields", maxFields)
		case at >= 0 && !o.Parameters[at].hidden:
			fields = append(fields, field{&o.Parameters[at], value})
		case at >= 0 || o.Body.Argument == "":
		case o.Body.Format != FormatJSON && o.fixedBody == nil && !mayAdd(name):
			return nil, fmt.Errorf("the body cannot have the field %q, which could stand in for another, or for a credential", visible.Clip(name, 100))
		default:
			fields = append(fields, field{&Parameter{Name: name, In: InBody, Explode: true}, value})
		}
	}
	for i := range o.Parameters {
		if p := &o.Parameters[i]; p.In == InBody {
			if value := nodeOf(p.fixed); value.Kind() != 0 {
				fields = append(fields, field{p, value})
			}
		}
	}
	return fields, nil
}

func (o *Operation) writeFields(fields []field) (body []byte, contentType string, _ error) {
	if o.Body.Format == FormatJSON {
		return jsonObject(fields), o.Body.MediaType, nil
	}
	fields = slices.DeleteFunc(fields, func(f field) bool { return f.value.Kind() == 'n' })
	if o.Body.Format == FormatMultipart {
		return o.writeParts(fields)
	}
	form := &pairs{limit: maxBody}
	for _, f := range fields {
		if err := f.writeForm(form, f.value, o.mayAdd(f.Parameter)); err != nil {
			return nil, "", f.fault(err)
		}
	}
	return []byte(form.String()), o.Body.MediaType, nil
}
