package openapi

import (
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// A body is one of the forms in which an operation takes its request's body.
type body struct {
	rest.Body
	schema          jsontext.Value
	encoding, about wire.Object
	// listed is set if the fields are among the operation's inputs already, as Swagger's are.
	listed bool
}

// preferred are the formats, from the one that a schema says most about.
var preferred = []rest.Format{rest.FormatJSON, rest.FormatForm, rest.FormatMultipart, rest.FormatText, rest.FormatFile}

func (d *document) chooseBody(offered []body) (body, error) {
	var names []string
	for i := range offered {
		b := &offered[i]
		names = append(names, quote(b.MediaType))
		if err := d.setFormat(b); err != nil {
			return body{}, err
		}
	}
	for _, format := range preferred {
		// Of several kinds of JSON, the plain one is most likely what the schema describes.
		for _, plain := range []bool{true, false} {
			if at := slices.IndexFunc(offered, func(b body) bool {
				return b.Format == format && (!plain || rest.Essence(b.MediaType) == "application/json")
			}); at >= 0 {
				return offered[at], nil
			}
		}
	}
	return body{}, fmt.Errorf("its body is %s, and the gateway writes only JSON, forms, multipart/form-data, text and files", strings.Join(names, " or "))
}

// setFormat leaves the format empty if the body cannot be written.
func (d *document) setFormat(b *body) error {
	fields, err := d.fieldsOf(b.schema)
	if _, _, malformed := mime.ParseMediaType(b.MediaType); err != nil || malformed != nil {
		return err
	}
	members, err := d.resolve(b.schema)
	if err != nil {
		return err
	}
	essence, isFile := rest.Essence(b.MediaType), d.isFile(b.schema, 0)
	isText := len(fields.properties) == 0 && (members.Get("type") == nil || slices.Contains(typesOf(members), "string"))
	switch {
	case strings.Contains(essence, "*") && !isFile && (essence == "*/*" || essence == "application/*" || rest.IsJSON(essence)):
		b.Format, b.MediaType = rest.FormatJSON, "application/json"
	case rest.IsJSON(essence) && !strings.Contains(essence, "*"):
		b.Format = rest.FormatJSON
	case essence == formType:
		b.Format = rest.FormatForm
	case essence == multipartType:
		b.Format = rest.FormatMultipart
	case strings.HasPrefix(essence, "multipart/") || !isText && !isFile:
	case !isFile && !strings.Contains(essence, "*") && (strings.HasPrefix(essence, "text/") || members.Get("type") != nil):
		b.Format, b.schema = rest.FormatText, members.With("type", wire.Quote("string")).JSON()
	default:
		b.Format, b.schema = rest.FormatFile, fileSchema
	}
	return nil
}

var fileSchema = jsontext.Value(`{"type":"file"}`)

// fields are the properties that an object's schema names, wherever in its allOf, anyOf and oneOf. Those of a list are its items'.
type fields struct {
	properties wire.Object
	required   []string
	// irregular is set if the schema says more than a list of fields can.
	irregular bool
	// open is set if it says that there may be others.
	open bool
}

// maxFields bounds those of one object.
const maxFields = 2000

func (d *document) fieldsOf(schema jsontext.Value) (f fields, err error) {
	err = d.addFields(&f, schema, 0, false)
	return f, err
}

func (d *document) addFields(f *fields, schema jsontext.Value, depth int, inList bool) error {
	if depth > maxHops {
		return errSelfReference
	}
	members, err := d.resolve(schema)
	if err != nil {
		return err
	}
	// resolve lets a keyword beside a reference replace its target's, where both must hold.
	if own := object(schema); own.Get("$ref") != nil && (own.Get("properties") != nil || own.Get("required") != nil || own.Get("allOf") != nil) {
		f.irregular = true
	}
	for _, m := range members {
		switch m.Name {
		case "properties":
			for _, property := range object(m.Value) {
				if len(f.properties) == maxFields {
					return fmt.Errorf("an object has more than %d properties", maxFields)
				}
				f.add(property)
			}
		case "required":
			f.required = append(f.required, texts(m.Value)...)
		case "type":
			f.irregular = f.irregular || !slices.Contains(typesOf(members), "object")
		case "additionalProperties", "unevaluatedProperties", "patternProperties":
			f.open = f.open || m.Value.Kind() != 'f'
		case "allOf", "anyOf", "oneOf":
			f.irregular = f.irregular || m.Name != "allOf"
			for _, branch := range array(m.Value) {
				if err := d.addFields(f, branch, depth+1, inList); err != nil {
					return err
				}
			}
		case "items":
			if f.irregular = true; !inList {
				if err := d.addFields(f, m.Value, depth+1, true); err != nil {
					return err
				}
			}
		case "not", "if", "enum", "const", "discriminator", "minProperties", "maxProperties", "propertyNames", "dependentRequired", "dependentSchemas":
			f.irregular = true
		}
	}
	return nil
}

// add makes a property that two branches describe fit both.
func (f *fields) add(property wire.Member) {
	at := slices.IndexFunc(f.properties, func(m wire.Member) bool { return m.Name == property.Name })
	if at < 0 {
		f.properties = append(f.properties, property)
		return
	}
	f.properties[at].Value = wire.Object{{Name: "allOf", Value: wire.Array([]jsontext.Value{f.properties[at].Value, property.Value})}}.JSON()
}

// addBody adds the body's fields to the operation's inputs. They are arguments by themselves if that says all that the
// schema does. Otherwise the body is one argument, which is returned.
func (d *document) addBody(o *operation) (whole *input, _ error) {
	b := &o.body
	if b.Format == "" || b.listed {
		return nil, nil
	}
	f, err := d.fieldsOf(b.schema)
	if err != nil {
		return nil, err
	}
	anyRequired := false
	for _, property := range f.properties {
		if d.isReadOnly(property.Value, 0) {
			continue
		}
		in := input{Parameter: rest.Parameter{Name: property.Name, In: rest.InBody, Required: slices.Contains(f.required, property.Name)}, schema: property.Value}
		if err := d.setEncoding(&in, b); err != nil {
			return nil, fmt.Errorf("the field %s: %w", quote(in.Name), err)
		}
		o.inputs, anyRequired = append(o.inputs, in), anyRequired || in.Required
	}
	undescribed := slices.ContainsFunc(f.required, func(name string) bool { return f.properties.Get(name) == nil })
	if len(f.properties) > 0 && f.properties.Get("") == nil && !f.irregular && !f.open && !undescribed && (b.Required || !anyRequired) {
		return nil, nil
	}
	return &input{rest.Parameter{Name: "body", In: rest.InBody, Required: b.Required}, b.schema, b.about}, nil
}

// setEncoding says how a field of a form is written (OpenAPI 3.1, "Encoding Object").
func (d *document) setEncoding(in *input, b *body) error {
	if b.Format != rest.FormatForm && b.Format != rest.FormatMultipart {
		return nil
	}
	encoding, err := decode[openapi3.Encoding](b.encoding.Object(in.Name), "contentType", "style", "explode", "allowReserved")
	if err != nil {
		return err
	}
	isStyled := encoding.Style != "" || encoding.Explode != nil || encoding.AllowReserved
	if b.Format == rest.FormatMultipart {
		// Before 3.1, a style applies only to a form in the URL's encoding.
		in.File, isStyled = d.isFile(in.schema, 0), isStyled && !d.legacy
	}
	_, _, malformed := mime.ParseMediaType(encoding.ContentType)
	switch {
	case in.File || b.Format == rest.FormatMultipart && !isStyled:
		if malformed == nil && (in.File || !strings.Contains(encoding.ContentType, "*")) {
			in.MediaType = encoding.ContentType
		}
		return nil
	case !isStyled && rest.IsJSON(encoding.ContentType):
		in.MediaType = encoding.ContentType
		return nil
	}
	in.AllowReserved = encoding.AllowReserved
	return in.setStyle(encoding.SerializationMethod())
}
