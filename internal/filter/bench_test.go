package filter_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// fill joins pieces until they have size bytes as a JSON string.
func fill(size int, piece func(*rand.Rand) string) string {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); size > 0; {
		next := piece(random)
		text.WriteString(next)
		size -= len(wire.Quote(next)) - len(`""`)
	}
	return text.String()
}

var words = strings.Fields(`The gateway sees every call, so it can limit what an agent may do once it has read what outsiders wrote. In 2026 the
	committee's recommendation: review internationalization (see https://example.com/docs/page?id=42) before Thursday, at 14:30 or so.`)

func prose(r *rand.Rand) string {
	return words[r.IntN(len(words))] + [...]string{" ", "\n"}[r.IntN(20)/19]
}

func row(r *rand.Rand) string {
	return fmt.Sprintf(`{"id":%d,"uuid":"%08x-%04x-4%03x-a%03x-%012x","title":"%s%s%s","state":"open","created_at":"2026-12-%02dT08:%02d:00Z","price":%.2f,`+
		`"labels":["bug","help wanted"],"url":"https://example.com/items/%d","done":false},`,
		r.IntN(1e9), r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48), words[r.IntN(9)], " ", words[r.IntN(9)], 1+r.IntN(28), r.IntN(60), r.Float64()*100, r.IntN(1e6))
}

func textResult(piece func(*rand.Rand) string) func(int) []byte {
	return func(size int) []byte { return content.TextResult(fill(size, piece)).JSON() }
}

func repeated(text string) func(int) []byte {
	return textResult(func(*rand.Rand) string { return text })
}

var results = []struct {
	name string
	make func(size int) []byte
}{
	{"prose", textResult(prose)},
	{"prose-with-values", textResult(func(r *rand.Rand) string {
		if r.IntN(150) == 0 {
			return [...]string{"pat@example.com ", "4111 1111 1111 1111 ", githubToken + " "}[r.IntN(3)]
		}
		return prose(r)
	})},
	{"structured", func(size int) []byte {
		return []byte(`{"content":[],"structuredContent":{"rows":[` + fill(size*118/100, row) + `null]}}`)
	}},
	{"json-in-text", func(size int) []byte { return content.TextResult("[" + fill(size, row) + "null]").JSON() }},
	{"digits", textResult(func(r *rand.Rand) string {
		return fmt.Sprintf("%d,%d,%.4f,%d\n", 1767225600000+r.Int64N(1e9), r.IntN(10000), r.Float64()*1000, r.IntN(1e9))
	})},
	{"hostile-groups", repeated("4111 ")},
	{"hostile-ibans", repeated("DE00 ")},
	{"hostile-signs", repeated("a@a.")},
	{"hostile-names", repeated("token=")},
	{"hostile-quotes", repeated(`token:\\'`)},
	{"hostile-urls", repeated("token=a://")},
	{"hostile-escapes", repeated(`\n%41`)},
	{"hostile-symbols", repeated("token=)")},
	{"hostile-values", repeated("a@b.cd ")},
}

func benchmark(b *testing.B, result []byte) {
	all := builtIn.Set(config.Detectors)
	b.SetBytes(int64(len(result)))
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := all.Apply(b.Context(), result, filter.Result, filter.Subject{}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(result)), "bytes")
}

func BenchmarkBuiltIn100KB(b *testing.B) {
	for _, r := range results {
		b.Run(r.name, func(b *testing.B) { benchmark(b, r.make(100<<10)) })
	}
}

func BenchmarkBuiltInBySize(b *testing.B) {
	for _, r := range results[1:4] {
		for _, megabytes := range []int{1, 4} {
			b.Run(fmt.Sprintf("%s/%dMB", r.name, megabytes), func(b *testing.B) { benchmark(b, r.make(megabytes<<20)) })
		}
	}
}
