package file

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// toUTF8 decodes a configuration file, which may also be Windows-1252, or UTF-16 without a byte order mark.
// Package charset reads neither, and no library will do. x/text needs the mark, and cannot tell Windows-1252 from UTF-8.
// x/net/html/charset looks at the first 1,024 bytes only, and misreads UTF-8 that starts later. wlynxg/chardet reads a
// short UTF-8 "Café" as "Caf√©", and gogs/chardet misreads some Windows-1252.
func toUTF8(data []byte) ([]byte, error) {
	if wide := wideEncoding(data); wide != nil {
		return wide.NewDecoder().Bytes(data)
	}
	return fromWindows1252(data), nil
}

// wideEncoding recognizes UTF-16 and UTF-32 by their mark, or else by the zero bytes of ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case len(data) < 2:
		return nil
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// fromWindows1252 decodes each byte that is not part of valid UTF-8, so that a file which mixes the two reads too.
func fromWindows1252(data []byte) []byte {
	if utf8.Valid(data) {
		return data
	}
	var out bytes.Buffer
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		out.WriteRune(r)
		data = data[size:]
	}
	return out.Bytes()
}
