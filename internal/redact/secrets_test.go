package redact

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const credential = "wJalrXUtnFEMI/K7MDENG+bPxRfiCY"

// escaped spells the characters of text that pick chooses, in turn, as \uXXXX.
func escaped(text string, pick uint64) string {
	var out strings.Builder
	for i, r := range []rune(text) {
		if pick>>(i%64)&1 == 0 {
			quoted := wire.Quote(string(r))
			out.Write(quoted[1 : len(quoted)-1])
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&out, `\u%04X`, unit)
		}
	}
	return out.String()
}

func TestSecretsJSON(t *testing.T) {
	for _, c := range []struct{ name, secret, in, want string }{
		{"plain", credential, `{"a": "x ` + credential + ` y", "n": 9007199254740993}`, `{"a": "x [REDACTED] y", "n": 9007199254740993}`},
		{"escaped slash", credential, `"` + strings.ReplaceAll(credential, "/", `\/`) + `"`, `"[REDACTED]"`},
		{"all escaped", credential, `"\ud800\u00e9` + escaped(credential, 1<<64-1) + `\/"`, `"\ud800\u00e9[REDACTED]\/"`},
		{"nested", credential, `"{\"k\":\"` + escaped(escaped(credential, 5), 0) + `\"}"`, `"{\"k\":\"[REDACTED]\"}"`},
		{"nested behind an escaped backslash", "abcdefghij", `"\u005cu0061bcdefghij"`, `"[REDACTED]"`},
		{"member name", credential, `{"` + credential + `":1}`, `{"[REDACTED]":1}`},
		{"URL-encoded", credential, `"?k=` + url.QueryEscape(credential) + `"`, `"?k=[REDACTED]"`},
		{"URL-encoded in lower case", "abcd/efgh+", `"abcd%2fefgh%2b"`, `"[REDACTED]"`},
		{"bearer", "Bearer " + credential, `"Bearer ` + credential + `"`, `"Bearer [REDACTED]"`},
		{"basic password", "Basic dXNlcjpodW50ZXIyMg==", `"hunter22 is wrong"`, `"[REDACTED] is wrong"`},
		{"number", "4815162342", `[4815162342,1]`, `[null,1]`},
		{"part of a number", "4815162342", `[14815162342,0.4815162342,"48151623420"]`, `[14815162342,0.4815162342,"48151623420"]`},
		{"short number", "4242", `[4242,19.4242,"19.4242","4242.5","pin 4242."]`, `[4242,19.4242,"19.4242","4242.5","pin [REDACTED]."]`},
		{"basic without its scheme", "dXNlcjpodW50ZXIyMg==", `"user:hunter22, hunter22, user"`, `"[REDACTED], [REDACTED], user"`},
		{"URL", "postgres://app:p%40ssword@db/x?sslmode=require&api_key=k3y-value", `"app p@ssword require k3y-value"`, `"app [REDACTED] require [REDACTED]"`},
		{"short after an escape", "k3yz", `"a%20k3yz%20b"`, `"a%20[REDACTED]%20b"`},
		{"escaped percent sign", credential, `"\u002577` + credential[1:] + `"`, `"[REDACTED]"`},
		{"quotes", `pa"ss\word`, `"pa\"ss\\word"`, `"[REDACTED]"`},
		{"no anchor", "пароль🔑", `"` + escaped("пароль🔑", 1<<64-1) + `"`, `"[REDACTED]"`},
		{"starts inside an escape", "nabcdefgh", `"x\nabcdefgh"`, `"x[REDACTED]"`},
		{"across strings", `aaaa","bbbb`, `["aaaa","bbbb"]`, `["aaaa","bbbb"]`},
		{"short", "true", `[true,"construed","is true"]`, `[true,"construed","is [REDACTED]"]`},
		{"too short", "on", `"on"`, `"on"`},
	} {
		if got := NewSecrets(c.secret).JSON(jsontext.Value(c.in)); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestBase64AtEveryOffset(t *testing.T) {
	for _, before := range []string{"", "a", "ab"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + credential + "tail"))
		if got := NewSecrets(credential).Text(encoded); !strings.Contains(got, Marker) || len(got) > len(Marker)+12 {
			t.Errorf("after %q: %s", before, got)
		}
	}
}

func TestCutText(t *testing.T) {
	s := NewSecrets(credential)
	for _, spelling := range []string{credential, escaped(credential, 0xFF00), escaped(escaped(credential, 0xFF00), 0)} {
		for cut := minSecret; cut <= len(spelling); cut++ {
			got := s.CutText("key " + spelling[:cut])
			if rest, ok := strings.CutPrefix(got, "key "+Marker); !ok || len(rest) > 6 {
				t.Errorf("%s became %s", spelling[:cut], got)
			}
		}
	}
	if got := s.CutText("a new"); got != "a new" {
		t.Errorf("clean text became %s", got)
	}
}

func TestNilSecrets(t *testing.T) {
	s := NewSecrets("", " ")
	if s.Text("a") != "a" || s.CutText("a") != "a" || string(s.JSON(jsontext.Value("1"))) != "1" {
		t.Error("no secrets changed a text")
	}
}

func result(line string) jsontext.Value {
	return wire.Quote(strings.Repeat(line, 100<<10/len(line)))
}

func TestCleanJSONIsNotCopied(t *testing.T) {
	s, v := NewSecrets(credential), result("A line with \"quotes\" and \x01.\n")
	if allocations := testing.AllocsPerRun(5, func() { s.JSON(v) }); allocations != 0 || &s.JSON(v)[0] != &v[0] {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzSecrets(f *testing.F) {
	f.Add(credential, "before\\", "after", uint64(5), uint64(0))
	f.Add("пароль🔑\\u12", "\\u00", "\"", uint64(1<<64-1), uint64(77))
	f.Fuzz(func(t *testing.T, secret, before, after string, inner, outer uint64) {
		s := NewSecrets(secret)
		if raw := jsontext.Value(before); isJSON(raw) && !isJSON(s.JSON(raw)) {
			t.Fatalf("%s became %s", raw, s.JSON(raw))
		}
		s.CutText(before)
		if len(secret) < minEmbedded || !utf8.ValidString(secret) || strings.ContainsAny(secret, "[]") || secretParts(strings.TrimSpace(secret))[0] != secret || secret == "REDACTED" {
			return
		}
		once := `"` + escaped(before+secret+after, inner) + `"`
		for layers, v := range []string{once, `"` + escaped(once, outer) + `"`} {
			got := s.JSON(jsontext.Value(v))
			if !isJSON(got) || !bytes.Contains(got, []byte(Marker)) {
				t.Fatalf("%s became %s", v, got)
			}
			for range layers + 1 {
				if got, _ = unescape(got); bytes.Contains(got[1:len(got)-1], []byte(secret)) && !strings.Contains(secret, `"`) {
					t.Fatalf("%s still reads %s", v, got)
				}
			}
		}
	})
}

func BenchmarkSecretsClean100KB(b *testing.B) {
	s := NewSecrets("Bearer ghp_" + "16C7e42F292c6912E7710c838347Ae178B4a")
	for name, v := range map[string]jsontext.Value{
		"prose":  result("The quick brown fox jumps over the lazy dog, and then does it all once more.\n"),
		"nested": result(`{"id":12,"title":"A title","state":"open"},`),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.JSON(v)
			}
		})
	}
}
