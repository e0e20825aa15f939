// Package charset turns the bytes of a saved file into text.
package charset

import (
	"bytes"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 decodes UTF-8, or UTF-16 that starts with a byte order mark, as Windows
// PowerShell saves it, and drops the mark. Its error quotes none of the data.
func ToUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, fmt.Errorf("line %d: this is not UTF-8 text; save the file as UTF-8", 1+bytes.Count(text, []byte("\n")))
	}
	return text, nil
}
