package rest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"mime"
	"strings"

	"mcpgate/internal/mcp/wire"
)

// FileSchema is that of an argument which is sent as a file.
const FileSchema = `{"anyOf":[{"type":"string","description":"The file's text."},{"type":"object","description":"A file with a name, or one that is not text.","properties":{` +
	`"filename":{"type":"string"},"media_type":{"type":"string"},"text":{"type":"string"},` +
	`"base64":{"type":"string","description":"The bytes, in place of text."}},"additionalProperties":false}]}`

const octetStream = "application/octet-stream"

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
