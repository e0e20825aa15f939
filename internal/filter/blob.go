package filter

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// readBlob returns a blob's text, or "" if it is none. One that is declared to be text, and is not UTF-8,
// is read as Latin-1, which has ASCII right for most encodings and can give every byte back.
func readBlob(blob string, declared bool) (text string, latin1 bool) {
	const sample = 64 // spares most files their decoding
	start, _ := base64.StdEncoding.DecodeString(blob[:min(len(blob), sample)])
	if !declared && strings.ContainsRune(string(start), 0) {
		return "", false
	}
	switch file, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(blob, "=\r\n")); {
	case err != nil:
	case utf8.Valid(file):
		return string(file), false
	case declared:
		wide := make([]byte, 0, len(file)+len(file)/8)
		for _, c := range file {
			wide = utf8.AppendRune(wide, rune(c))
		}
		return string(wide), true
	}
	return "", false
}

func writeBlob(text []byte, latin1 bool) string {
	if latin1 {
		narrow := make([]byte, 0, len(text))
		for _, r := range string(text) {
			narrow = append(narrow, byte(r))
		}
		text = narrow
	}
	return base64.StdEncoding.EncodeToString(text)
}

// declaresText reports whether the object that a JSON text starts with has a textual mimeType.
func declaresText(json string) bool {
	d := jsontext.NewDecoder(strings.NewReader(json), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for _, err := d.ReadToken(); err == nil && d.PeekKind() == '"'; err = d.SkipValue() {
		if name, err := d.ReadToken(); err == nil && name.String() == "mimeType" {
			value, err := d.ReadToken()
			return err == nil && isTextual(value.String())
		}
	}
	return false
}

func isTextual(mimeType string) bool {
	mimeType, _, _ = strings.Cut(strings.ToLower(mimeType), ";")
	switch strings.TrimSpace(mimeType[strings.LastIndexAny(mimeType, "/+-")+1:]) {
	case "json", "ndjson", "xml", "yaml", "csv", "sql", "javascript", "rfc822":
		return true
	}
	return strings.HasPrefix(mimeType, "text/")
}
