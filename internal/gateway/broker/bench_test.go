package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// BenchmarkSearch is a whole warm request over loopback HTTP, with its key check and its record
// in SQLite. The query holds the commonest words, so nearly all of the 10,000 tools match.
func BenchmarkSearch(b *testing.B) {
	vocabulary := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 5000)
	words := func(n int) string {
		picked := make([]string, n)
		for i := range picked {
			picked[i] = fmt.Sprint("word", vocabulary.Uint64())
		}
		return strings.Join(picked, " ")
	}
	catalogs := make([][]string, 21) // The caller has twenty of them.
	for i := range catalogs {
		for j := range 500 {
			name := fmt.Sprint(strings.ReplaceAll(words(2), " ", "_"), "_", j)
			catalogs[i] = append(catalogs[i], described(name, words(30), fmt.Sprintf(`"a":{"description":%q}`, words(10))))
		}
	}
	_, client := serve(b, catalogs...)
	if last, next := find(b, client, `{"offset":9999}`); len(last) != 1 || next != "null" {
		b.Fatalf("the catalog does not end at 10,000: %v, %s", last, next)
	}
	const query = `{"query":"word0 word1 word7 word52 word300 word4000"}`
	find(b, client, query)
	for b.Loop() {
		client.Call("list_mcp_tools", query).Want(b, "ok")
	}
}
