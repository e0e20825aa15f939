package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestSearch(t *testing.T) {
	index := New([]Document{
		{Server: "git", Name: "createIssue", Description: "Opens a ticket."},
		{Server: "git", Name: "list_issues", Description: "Lists tickets in a repository."},
		{Server: "rail", Name: "seats", Description: "查询火车余票"},
		{Server: "web", Name: "parseHTTPHeaders", Title: "YouTube", Schema: []byte(`{"type":"object","properties":
			{"timeZone":{"type":"string","description":"Olson","enum":["utc"]}}}`)},
		{Server: "web", Name: "++", Schema: []byte(`{"properties":{"broken`)},
	})
	for query, want := range map[string][]int{
		"creating issues": {0, 1}, "git__list_issues": {1, 0}, "repo": {1}, "火车票": {2}, "票": {2},
		"ＨＴＴＰ": {3}, "youtube": {3}, "zone": {3}, "olson": {3}, "utc": {3}, "++": {4},
		"string": nil, "\xff?": nil, " ": {0, 1, 2, 3, 4},
	} {
		if got := index.Search(query, nil); !slices.Equal(got, want) {
			t.Errorf("Search(%q) = %v, want %v", query, got, want)
		}
	}
	if got := New(nil).Search("x", nil); len(got) != 0 {
		t.Errorf("an empty index gave %v", got)
	}
}

func TestHiddenDocumentsAreNeitherShownNorCounted(t *testing.T) {
	index := New([]Document{{Name: "alpha"}, {Name: "beta"}, {Name: "alpha"}, {Name: "alpha"}})
	if got := index.Search("alpha beta", func(doc int) bool { return doc < 2 }); !slices.Equal(got, []int{0, 1}) {
		t.Errorf("got %v, want a tie between 0 and 1", got)
	}
}

// generate makes tools whose words follow Zipf's law, as real text does.
func generate(n int) []Document {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 20000)
	words := func(n int, separator string) string {
		list := make([]string, n)
		for i := range list {
			list[i] = fmt.Sprintf("word%d", zipf.Uint64())
		}
		return strings.Join(list, separator)
	}
	docs := make([]Document, n)
	for i := range docs {
		docs[i] = Document{Server: fmt.Sprint("server", i/50), Name: words(3, "_"), Description: words(40, " "),
			Schema: fmt.Appendf(nil, `{"type":"object","properties":{%q:{"type":"string","description":%q}}}`, words(2, "_"), words(20, " "))}
	}
	return docs
}

func BenchmarkNew(b *testing.B) {
	docs := generate(10000)
	for b.Loop() {
		New(docs)
	}
}

// The query holds the commonest words, so nearly every tool matches and is sorted.
func BenchmarkSearch(b *testing.B) {
	index := New(generate(10000))
	for b.Loop() {
		index.Search("word0 word1 word7 word52 word300 word4000", func(int) bool { return true })
	}
}
