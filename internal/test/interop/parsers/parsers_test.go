//go:build interop

package parsers_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/config/destination"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// mutations splices the pieces that parsers are known to quarrel over into trusted destinations.
func mutations(count int) []string {
	bases := []string{"lee@acme.com", "lee.k+x@acme.com", "docs.acme.com", "https://docs.acme.com", "https://docs.acme.com:8443/a?b=c#d"}
	pieces := append(strings.Split(`@ @ / // \ . : , ; % ! ? # & = < > ( ) [ ] " ' + - _ * ~ $ | 。 ＠ ／ %40 %2f %00 =40 =?utf-8?q? ?= x 0 :80 https:// evil.test evil.test eve@evil.test`, " "),
		" ", "\t", "\n", "\r\n", "\x00", "\u200b", "\u00a0")
	random, texts := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for len(texts) < count {
		text := []rune(bases[random.IntN(len(bases))])
		at := []int{0, len(text), random.IntN(len(text))}[random.IntN(3)]
		for range 1 + random.IntN(3) {
			text = slices.Insert(text, at, []rune(pieces[random.IntN(len(pieces))])...)
		}
		texts[string(text)] = true
	}
	return slices.Sorted(maps.Keys(texts))
}

func TestNoOutsideParserReadsATrustedDestinationOtherwise(t *testing.T) {
	set := assert.OK(destination.Parse([]string{"@acme.com", "docs.acme.com"}))(t)
	texts := mutations(30_000)
	for program, script := range map[string]string{"python": "parsers.py", "node": "parsers.ts"} {
		cmd := interop.Command(t, program, interop.Script(t, script))
		cmd.Stdin = bytes.NewReader(wire.MustMarshal(texts))
		var found [][]string
		assert.NoError(t, wire.Unmarshal([]byte(interop.Run(t, cmd)), &found))

		var trusted, misleading int
		for i, text := range texts {
			elsewhere := slices.ContainsFunc(found[i], func(host string) bool {
				host = strings.ToLower(strings.TrimSuffix(host, "."))
				return host != "acme.com" && host != "docs.acme.com" // An address reads as a user at its domain.
			})
			switch isTrusted := set.Trusts(text); {
			case isTrusted && elsewhere:
				t.Errorf("%q is trusted, and %s finds %q", text, program, found[i])
			case isTrusted:
				trusted++
			case elsewhere:
				misleading++
			}
		}
		if t.Logf("%s: %d trusted, and %d refused that lead elsewhere", program, trusted, misleading); trusted < 1000 || misleading < 1000 {
			t.Error("the mutations test too little")
		}
	}
}
