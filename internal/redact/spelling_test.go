package redact

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
)

func randomText(random *rand.Rand, alphabet string, length int) string {
	runes := []rune(alphabet)
	text := make([]rune, length)
	for i := range text {
		text[i] = runes[random.IntN(len(runes))]
	}
	return string(text)
}

// urlEncoded escapes each % and a random share of the other bytes, in either case, and may write a space as +.
func urlEncoded(random *rand.Rand, text string) string {
	var out strings.Builder
	share := random.IntN(4)
	for _, c := range []byte(text) {
		switch {
		case c == ' ' && random.IntN(2) == 0:
			out.WriteByte('+')
		case c == '%' || c >= 0x80 || random.IntN(3) < share:
			fmt.Fprintf(&out, []string{"%%%02x", "%%%02X"}[random.IntN(2)], c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

func TestEverySpellingOfEveryPartIsRemoved(t *testing.T) {
	encodings := []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding}
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 1))
		password := "p" + randomText(random, `abcdefXYZ0123456789 /+=&?%:@"\~>é🔑`, 6+random.IntN(24)) + "Q"
		pair := "deploy:" + password
		known := [][]string{ // what is configured, and then what may be echoed
			{password, password},
			{"Bearer " + password, password},
			{"Basic " + base64.StdEncoding.EncodeToString([]byte(pair)), password, pair},
			{base64.RawStdEncoding.EncodeToString([]byte(pair)), password, pair},
			{"https://" + url.UserPassword("deploy", password).String() + "@db.test/x", password, pair},
			{"https://db.test/x?mode=fast&key=" + url.QueryEscape(password), password},
		}[random.IntN(6)]
		echo, allowed := known[1+random.IntN(len(known)-1)], 0
		if random.IntN(2) == 0 {
			before, after := random.IntN(3), random.IntN(3)
			echo = encodings[random.IntN(4)].EncodeToString([]byte("xy"[:before] + echo + "zw"[:after]))
			allowed = 10 // the neighbours, the characters shared with them, and padding
		}
		if random.IntN(2) == 0 {
			echo, allowed = urlEncoded(random, echo), allowed*3
			if random.IntN(4) == 0 {
				echo, allowed = url.QueryEscape(echo), allowed*2
			}
		}
		quoted, layers := "« "+echo+" »", 1+random.IntN(2)
		for range layers {
			quoted = `"` + escaped(quoted, random.Uint64()*random.Uint64N(2)) + `"`
		}

		got := string(NewSecrets(known[0]).JSON([]byte(quoted)))
		for range layers {
			got, _ = wire.Unquote([]byte(got))
		}
		left, framed := strings.CutPrefix(got, "« ")
		left, closed := strings.CutSuffix(left, " »")
		if !framed || !closed || !strings.Contains(left, Marker) || len(strings.ReplaceAll(left, Marker, "")) > allowed {
			t.Fatalf("seed %d: of %q, the echo %q became %q", seed, known[0], echo, got)
		}
	}
}

func TestCutTextKnowsTheStartOfAnEncodedSecret(t *testing.T) {
	spelling := "wJal%72XUtnFEMI%2fK7MDENG%252BbPxRfiCY"
	for cut := minSecret; cut <= len(spelling); cut++ {
		if got := NewSecrets(credential).CutText("key " + spelling[:cut]); got != "key "+Marker {
			t.Errorf("%s became %s", spelling[:cut], got)
		}
	}
}

func TestPlain(t *testing.T) {
	for value, want := range map[string]bool{
		"production": true, "4242": true, "111122223333": true, "eu-west-1": true, "v2": true, "Acme Corp": true, "2026-01-02": true, "EU": true,
		"hunter22": false, "kQzXwPlm": false, "a1b2c3d4": false, "abcdefghijklmnop": false, "4815162342481516": false, "p@ss": false,
		"application/json": true, "America/New_York": true, "acme/web": true, "ops@example.com": true,
		"correct-horse-battery-staple": false, "wJalrXUt/K7MDENG": false, "x9Kq2@example.com": false,
	} {
		if Plain(value) != want {
			t.Errorf("Plain(%q) is %t", value, !want)
		}
	}
}

func TestAPasswordThatIsNoSecretStays(t *testing.T) {
	const key, text = "1971800d4d82861d8f2c1651fea4d212", "DROP DATABASE postgres; see api_token"
	for pair, want := range map[string]string{
		"postgres:postgres": text,
		key + ":api_token":  text,
		"app:postgres":      "DROP DATABASE " + Marker + "; see api_token",
	} {
		secrets := NewSecrets("Basic " + base64.StdEncoding.EncodeToString([]byte(pair)))
		if got := secrets.Text(text); got != want || secrets.Text(pair) != Marker {
			t.Errorf("with %s, the text became %q and the pair %q", pair, got, secrets.Text(pair))
		}
	}
}
