package charset

import (
	"bytes"
	"encoding/binary"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func FuzzEachEncodingGivesTheSameText(f *testing.F) {
	for _, seed := range []string{"é😀\r\n", "\xff\xfea\x00", "\xef\xbb\xbf\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := ToUTF8(data); err == nil && !utf8.Valid(text) {
			t.Fatalf("%q became %q", data, text)
		}
		if !utf8.Valid(data) {
			return
		}
		marked := "\ufeff" + string(data)
		units := utf16.Encode([]rune(marked))
		little, _ := binary.Append(nil, binary.LittleEndian, units)
		big, _ := binary.Append(nil, binary.BigEndian, units)
		for _, saved := range [][]byte{[]byte(marked), little, big} {
			if text, err := ToUTF8(saved); err != nil || !bytes.Equal(text, data) {
				t.Fatalf("%q, saved as %q, became %q: %v", data, saved, text, err)
			}
		}
	})
}
