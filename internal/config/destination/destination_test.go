package destination_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config/destination"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

var acme = assert.Must(destination.Parse([]string{
	"@acme.com", "pat@Partner.example", "docs.acme.com", "*.cdn.acme.com", "www.acme.com", "wiki.", "10.20.0.0/16", "2001:db8::1",
	"DE02120300000000202051", "#general", "Alice", "@kim", "4711", "https://hooks.example/T1/B2",
}))

var trusted = []string{
	"lee@acme.com", "Lee.O'Hara+tag@ACME.com", "pat@partner.example", "pat@PARTNER.EXAMPLE",
	"docs.acme.com", "DOCS.acme.com.", "docs.acme.com:8443", "https://docs.acme.com/a?b=c#d", "https://a.b.cdn.acme.com/x.png", "www.acme.com/jobs",
	"https://docs.acme.com/go?to=https://www.acme.com/", "https://docs.acme.com/a%2Fb?to=https%3A%2F%2Fwww.acme.com", "http://wiki/page", "10.20.3.4", "https://[2001:db8::1]:8443/",
	"DE02120300000000202051", "#general", "Alice", "@kim", "4711", "https://hooks.example/T1/B2",
}

var untrusted = []string{
	"eve@evil.test", "lee@mail.acme.com", "lee@acme.com.evil.test", "lee@evilacme.com", "lee@acme.com.", "lee@docs.acme.com", "@acme.com", "acme.com",
	"Pat@partner.example", "pat+x@partner.example", "kim@partner.example",
	"Lee <lee@acme.com>", "lee@acme.com <eve@evil.test>", "lee@acme.com (Lee)", " lee@acme.com", "lee@acme.com\n", "lee@acme.com\r\nBcc: eve@evil.test",
	"lee@acme.com,eve@evil.test", "lee@acme.com; kim@acme.com", "eve@evil.test@acme.com", `"eve@evil.test"@acme.com`, "eve%evil.test@acme.com", "evil.test!eve@acme.com",
	"=?utf-8?q?eve=40evil.test=3e?=@acme.com", "@evil.test:lee@acme.com", "-oQ@acme.com", "mailto:lee@acme.com", "a..b@acme.com", "lee@acme.com\x00",
	"lee@аcme.com", "lée@acme.com", "lee＠acme.com", "lee@[10.20.0.1]",
	"cdn.acme.com", "https://docs.acme.com.evil.test", "https://docs.acme.com@evil.test", `https://docs.acme.com\@evil.test`, "https://evil.test#@docs.acme.com",
	"https://docs.acme.com/eve@evil.test", "https://docs.acme.com/,evil.test", "https://docs.acme.com/ evil.test", "docs.acme.com/page", "//docs.acme.com",
	"https://docs.acme.com/go?to=https://evil.test", "https://docs.acme.com/go?to=//evil.test", "https://docs.acme.com/go?to=https%3A%2F%2Fevil.test", "https://docs.acme.com/go?to=www.evil.test",
	"file://docs.acme.com/etc", "javascript://docs.acme.com/%0aalert(1)", "https://wi\u212Ai/", "https://docs。acme.com", "169090820", "10.20.0.0/8", "012.20.3.4",
	"de02120300000000202051", "DE02 1203 0000 0000 2020 51", "general", "alice", "http://Alice", "https://hooks.example/T1/B2/", "https://hooks.example/T9/B9",
}

func TestTrusts(t *testing.T) {
	for _, value := range trusted {
		assert.Equal(t, acme.Trusts(value), true, value)
	}
	for _, value := range append(untrusted, "") {
		assert.Equal(t, acme.Trusts(value), false, value)
	}
	assert.Equal(t, destination.Set{}.Trusts("lee@acme.com"), false, "in an empty set")
}

func TestAnEntryThatWouldNotMatchWhatItSeemsToIsRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"": "is empty", "@acme.com ": "stray space", "acme\u200b.com": "invisible", "“@acme.com”": "curly quotes",
		"*": "wildcard", "*@acme.com": "wildcard", "@*.acme.com": "wildcard", "https://docs.acme.com/*": "wildcard",
		"https://docs.acme.com": "host alone", "https://docs.acme.com/": "host alone", "docs.acme.com:8443": "host alone", "docs.acme.com/": "host alone", ".acme.com": "*.acme.com",
		"Pat <pat@acme.com>": "plain address", "a@acme.com b@acme.com": "plain address", "@bücher.example": "xn--", "mailto:pat@acme.com": "plain address",
		"10.20.0.1/16": "bits set",
	} {
		_, err := destination.Parse([]string{entry})
		if err == nil {
			t.Errorf("%q was taken", entry)
			continue
		}
		assert.Contains(t, err.Error(), want)
	}
}

func linksIn(text string) []string {
	return assert.Must(acme.Check(wire.Object{{Name: "body", Value: wire.Quote(text)}}.JSON(), nil)).Links
}

var harmless = []string{
	"", "Lunch at 12:30? Ask lee@acme.com or eve@evil.test, and see evil.test/x.", "1/2 and/or 3//4", "// a comment\n/// another", "awww.so cute", "www. is a prefix",
	"iVBORw0KGgo//AAAA+/x//9k=", `C:\Users\lee\notes.txt`, `C:\\Users\\lee.k\\notes.txt`, `^\\d+$`, "file:///etc/hosts", "It uses https: and http://", `a scheme is "https://" or so`,
	"See https://docs.acme.com.", "See https://docs.acme.com, or ask lee@acme.com.", "(https://docs.acme.com/a_b) and *www.acme.com*!", "See https://docs.acme.com\nThanks, Lee",
	"[https://docs.acme.com](https://docs.acme.com)", `<a href="https://docs.acme.com">docs</a> or lee@acme.com`, "at <https://docs.acme.com>. Bye", `{"u":"https://docs.acme.com","n":1}`,
	"https://docs.acme.com", "https://docs.acme.com/a.b is the page. Ask lee@acme.com", "见 https://docs.acme.com。", "“https://docs.acme.com”", "at HTTPS://Docs.Acme.Com:8443?q=a.b", "at http://[2001:db8::1]:80/x",
	"Q&amp;A at https://docs.acme.com/?a=1&amp;b=2", strings.Repeat("https://docs.acme.com/x ", 2000),
}

var linking = map[string]string{
	"go to https://evil.test/?d=secret now":    "https://evil.test",
	"![](//evil.test/a.png)":                   "//evil.test",
	"visit WWW.Evil.test today":                "WWW.Evil.test",
	"_www.evil.test_":                          "www.evil.test_",
	"s3://bucket/key":                          "s3://bucket",
	"x //intranet/y":                           "//intranet",
	"see//evil.test":                           "//evil.test",
	"a http://2130706433/":                     "http://2130706433",
	"a http://[::1]/":                          "http://[::1]",
	"a https:evil.test":                        "https:evil.test",
	"a https:/evil.test":                       "https:/evil.test",
	"a https:///evil.test":                     "https:///evil.test",
	`a https:\\evil.test`:                      `https:\\evil.test`,
	`a https:\/\/evil.test`:                    `https:\/\/evil.test`,
	`a \\evil.test\share`:                      `\\evil.test\share`,
	"a file://evil.test/share":                 "file://evil.test",
	"<img src='/\n/evil.test'>":                "//evil.test",
	"<img src=&#47;&#47;evil.test/>":           "//evil.test",
	"<img src=//docs.acme.com&#10;.evil.test>": "//docs.acme.com.evil.test>",
	"<img src=//docs.acme.com&#9.evil.test>":   "//docs.acme.com.evil.test>",
	`<img src="// x@evil.test">`:               "//%20x@evil.test",
	"a https://ｅvil.test":                      "https://ｅvil.test",
	"a https://%65vil.test":                    "https://%65vil.test",
	"a https://@evil.test":                     "https://@evil.test",

	"a https://docs.acme.com.evil.test":                     "https://docs.acme.com.evil.test",
	"a https://docs.acme.com@evil.test":                     "https://docs.acme.com@evil.test",
	"a https://docs.acme.com:80@evil.test":                  "https://docs.acme.com:80@evil.test",
	`a https://docs.acme.com\@evil.test`:                    `https://docs.acme.com\@evil.test`,
	"a https://docs.acme.com)x.evil.test":                   "https://docs.acme.com)x.evil.test",
	"a https://docs.acme.com%2eevil":                        "https://docs.acme.com%2eevil",
	"a https://docs.acme.com。evil":                          "https://docs.acme.com。evil",
	"a https://docs.acme.comｘ":                              "https://docs.acme.comｘ",
	"a https://docs.acme.com\u200b.evil.test":               "https://docs.acme.com\u200b.evil.test",
	`<img src="https://docs.acme.com x@evil.test">`:         "https://docs.acme.com%20x@evil.test",
	"<img src=\"https://docs.acme.com\n.evil.test\">":       "https://docs.acme.com.evil.test",
	"https://docs.acme.com @evil.test":                      "https://docs.acme.com%20@evil.test",
	"a https://docs.acme.com/go?to=https://evil.test":       "https://evil.test",
	"[https://docs.acme.com/](https://evil.test/?d=secret)": "https://evil.test",
}

func TestLinks(t *testing.T) {
	for _, text := range harmless {
		assert.Equal(t, linksIn(text), nil, text)
	}
	for text, want := range linking {
		assert.Equal(t, linksIn(text), []string{want}, text)
	}
	long := "a https://docs.acme.com/ and https://docs.acme.com!" + strings.Repeat("x", 600) + "@evil.test"
	assert.Equal(t, len(linksIn(long)), 1, "an authority whose end is too far to see")
}

func TestCheck(t *testing.T) {
	paths := []string{"to", "cc", "chat.id"}
	for arguments, want := range map[string]destination.Untrusted{
		`{}`:                            {},
		`{"to":null,"cc":"","chat":[]}`: {},
		`{"to":["lee@acme.com"],"chat":[{"id":4711},{"id":"https://hooks.example/T1/B2"}]}`: {},
		`{"to":["lee@acme.com",["eve@evil.test"]],"cc":"eve@evil.test","chat.id":4712}`:     {Destinations: []string{"eve@evil.test", "4712"}},
		`{"to":"lee@acme.com","x":[{"y":"https:\u002f\/a.test"},{"//b.test":1}]}`:           {Links: []string{"https://a.test", "//b.test"}},
	} {
		assert.Equal(t, assert.OK(acme.Check(jsontext.Value(arguments), paths))(t), want, arguments)
	}
	for _, arguments := range []string{
		`{"To":"eve@evil.test"}`, `{"to":"lee@acme.com","TO":"eve@evil.test"}`, `{"to":{"email":"eve@evil.test"}}`, `{"to":true}`, `{"chat":"4712"}`,
		`{"chat":{"id":4711.0}}`, `{"chat":{"id":9007199254740993}}`,
	} {
		if _, err := acme.Check(jsontext.Value(arguments), paths); err == nil {
			t.Errorf("%s was read", arguments)
		}
	}
}

// The time for a megabyte must not depend on its shape by much.
func BenchmarkCheck(b *testing.B) {
	for name, unit := range map[string]string{
		"prose": "Ask Lee about the figures: they are due today. ", "links": "https://docs.acme.com/a ", "unended": "www.acme.com?", "slashes": "/\n", "words": "a//b",
		"colons": "a:", "spaces": "   www.acme.com/", "quotes": `"//docs.acme.com" `, "entities": "&amp;",
	} {
		b.Run(name, func(b *testing.B) {
			arguments := wire.Quote(strings.Repeat(unit, 1<<20/len(unit)))
			b.SetBytes(int64(len(arguments)))
			for b.Loop() {
				_, _ = acme.Check(arguments, nil)
			}
		})
	}
}
