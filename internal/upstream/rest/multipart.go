package rest

import (
	"bytes"
	"cmp"
	"mime/multipart"
	"net/textproto"
	"strings"

	"mcpgate/internal/mcp/wire"
)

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
