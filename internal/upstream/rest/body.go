package rest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// FileSchema is that of an argument which is sent as a file.
const FileSchema = `{"anyOf":[{"type":"string","description":"The file's text."},{"type":"object","description":"A file with a name, or one that is not text.","properties":{` +
	`"filename":{"type":"string"},"media_type":{"type":"string"},"text":{"type":"string"},` +
	`"base64":{"type":"string","description":"The bytes, in place of text."}},"additionalProperties":false}]}`

const octetStream = "application/octet-stream"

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
	case value.Kind() != '{' || body.Format == FormatJSON && body.Argument != "" && len(o.fixed) == 0:
		r.Body = value.Raw()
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
		if p := &o.Parameters[i]; p.In == InBody && nodeOf(p.fixed).Kind() != 0 {
			fields = append(fields, field{p, nodeOf(p.fixed)})
		}
	}
	return fields, nil
}

func (o *Operation) writeFields(fields []field) (body []byte, contentType string, _ error) {
	if o.Body.Format == FormatJSON {
		object := make(wire.Object, len(fields))
		for i, f := range fields {
			object[i] = wire.Member{Name: f.Name, Value: f.value.Raw()}
		}
		return object.JSON(), o.Body.MediaType, nil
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

// parts are a multipart body (RFC 7578).
type parts struct {
	*multipart.Writer
	body *bytes.Buffer
}

func (o *Operation) writeParts(fields []field) (body []byte, contentType string, _ error) {
	w := parts{body: new(bytes.Buffer)}
	w.Writer = multipart.NewWriter(w.body)
	for _, isFile := range []bool{false, true} { // A server that streams a file needs the other fields first.
		for _, f := range fields {
			if f.File != isFile {
				continue
			}
			if err := w.addField(f, o.mayAdd(f.Parameter)); err != nil {
				return nil, "", f.fault(err)
			}
		}
	}
	err := w.Close()
	return w.body.Bytes(), w.FormDataContentType(), err
}

func (w parts) addField(f field, mayAdd func(string) bool) error {
	switch {
	case f.Style != "":
		return f.form(f.value, func(text string) string { return text }, mayAdd, func(name, text string) error {
			return w.add(name, file{data: []byte(text)})
		})
	case f.value.Kind() != '[' || IsJSON(f.MediaType) && !f.File:
		return w.addValue(f.Parameter, f.value)
	}
	for _, item := range f.value.Items() {
		if err := w.addValue(f.Parameter, item); err != nil {
			return err
		}
	}
	return nil
}

func (w parts) addValue(p *Parameter, value wire.Node) (err error) {
	part := file{data: []byte(p.whole(value)), mediaType: p.MediaType}
	if p.File {
		if part, err = readFile(value, p.Name, p.MediaType); err != nil {
			return err
		}
	} else if value.IsContainer() {
		part.mediaType = cmp.Or(part.mediaType, "application/json")
	}
	return w.add(p.Name, part)
}

// inDisposition escapes a name as browsers do (HTML, "Multipart form data"). Parsers differ on a backslash.
var inDisposition = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, "%5C", "\x00", "%00")

func (w parts) add(name string, f file) error {
	disposition := `form-data; name="` + inDisposition.Replace(name) + `"`
	if f.name != "" {
		disposition += `; filename="` + inDisposition.Replace(f.name) + `"`
	}
	header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
	if f.mediaType != "" {
		header.Set("Content-Type", f.mediaType)
	}
	part, err := w.CreatePart(header)
	if err == nil {
		_, err = part.Write(f.data)
	}
	if w.body.Len() > maxBody {
		return errTooLong
	}
	return err
}

// A file is a body, or a part of one. Only a part that is a file has a name.
type file struct {
	name, mediaType string
	data            []byte
}

// readFile reads a value of FileSchema. offered is the media type in the document, which may be a range or a list.
func readFile(value wire.Node, name, offered string) (f file, err error) {
	if offered == "" || strings.ContainsAny(offered, "*,") {
		offered = octetStream
	}
	if value.Kind() != '{' {
		return file{name, offered, []byte(textOf(value))}, nil
	}
	member := func(name string) string {
		if found := value.Get(name); found.Kind() == '"' {
			return string(found.Text())
		}
		return ""
	}
	f = file{cmp.Or(member("filename"), name), cmp.Or(member("media_type"), offered), []byte(member("text"))}
	mediaType, parameters, err := mime.ParseMediaType(f.mediaType)
	switch {
	case err != nil || !strings.Contains(mediaType, "/"):
		return f, errors.New("has a media_type that is not one, such as image/png")
	case strings.ContainsAny(f.name, `/\`) || strings.Trim(f.name, ".") == "":
		return f, errors.New("has a filename with a directory")
	case (value.Get("text").Kind() == 0) == (value.Get("base64").Kind() == 0):
		return f, errors.New("must have either text or base64")
	}
	if f.mediaType = mime.FormatMediaType(mediaType, parameters); len(f.data) == 0 {
		if f.data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(member("base64"), "=\r\n")); err != nil {
			return f, errors.New("has base64 that is not valid")
		}
	}
	return f, nil
}
