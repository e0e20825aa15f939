package charset

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"mcpgate/internal/test/assert"
)

// padding puts what follows beyond the start of a file, which is all that some decoders look at.
var padding = strings.Repeat("plain\r\n", 2000)

func TestSavedTextReadsBack(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, want := range []string{"", "a", padding + strings.Repeat("é日😀\ufffd", 2000)} {
			saved, err := e.NewEncoder().Bytes([]byte(want))
			assert.NoError(t, err)
			if got, err := ToUTF8(saved); err != nil || string(got) != want {
				t.Errorf("%v: %d bytes came back as %d, %v", e, len(want), len(got), err)
			}
		}
	}
}

func TestInvalidUTF8IsRefusedWithItsLine(t *testing.T) {
	for data, want := range map[string]string{
		"caf\xe9":                     "line 1: ",
		"\ufeffa\ncaf\xe9\nb\n":       "line 2: ",
		padding + "caf\xe9" + padding: "line 2001: ",
		"a\n\ncut \xe6\x97":           "line 3: ",
	} {
		if _, err := ToUTF8([]byte(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", data, err, want)
		}
	}
}
