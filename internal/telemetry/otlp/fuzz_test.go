package otlp

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

func FuzzHeadersCanBeSent(f *testing.F) {
	f.Add("Authorization=Bearer%20abc, x-team = a=b ,\n")
	f.Add("a=%0d%0aHost: b")
	f.Fuzz(func(t *testing.T, text string) {
		header, _ := ParseHeaders(text)
		for name := range header {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(header.Get(name)) {
				t.Fatalf("%q gives %q", text, header)
			}
		}
		header, err := ParseHeaders("key=" + url.PathEscape(text))
		if sendable := text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }); sendable != (err == nil) || sendable && header.Get("Key") != text {
			t.Fatalf("%q, escaped, gives %q and %v", text, header, err)
		}
	})
}
