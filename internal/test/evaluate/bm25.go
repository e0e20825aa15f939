package main

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mcpgate/internal/gateway/search"
	"mcpgate/internal/mcp/wire"
)

var (
	hump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	han  = regexp.MustCompile(`\p{Han}`)
)

func plainWords(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// splitWords makes the stronger baseline: it splits camelCase and Chinese too.
func splitWords(text string) []string {
	return plainWords(han.ReplaceAllString(hump.ReplaceAllString(text, "$1 $2"), " $0 "))
}

// bm25 returns a textbook Okapi BM25 ranker over all of each tool's text.
func bm25(docs []search.Document, words func(string) []string) func(query string) []int {
	const k1, b = 1.2, 0.75
	n := float64(len(docs))
	counts := map[string]map[int]float64{}
	lengths := make([]float64, len(docs))
	average := 0.0
	for i, doc := range docs {
		for _, word := range words(allText(doc)) {
			if counts[word] == nil {
				counts[word] = map[int]float64{}
			}
			counts[word][i]++
			lengths[i]++
		}
		average += lengths[i] / n
	}
	return func(query string) []int {
		scores := make([]float64, len(docs))
		var found []int
		for _, word := range words(query) {
			matches := float64(len(counts[word]))
			rarity := math.Log(1 + (n-matches+0.5)/(matches+0.5))
			for doc, count := range counts[word] {
				if scores[doc] == 0 {
					found = append(found, doc)
				}
				scores[doc] += rarity * count * (k1 + 1) / (count + k1*(1-b+b*lengths[doc]/average))
			}
		}
		slices.SortFunc(found, func(x, y int) int { return cmp.Or(cmp.Compare(scores[y], scores[x]), x-y) })
		return found
	}
}

func allText(doc search.Document) string {
	texts := []string{doc.Server, doc.Name, doc.Title, doc.Description}
	schema, _ := wire.ParseObject(doc.Schema) // a tool without one has no parameters
	for _, property := range schema.Object("properties") {
		details, _ := wire.ParseObject(property.Value)
		texts = append(texts, property.Name, details.Text("description"))
	}
	return strings.Join(texts, " ")
}
