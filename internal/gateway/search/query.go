package search

import (
	"math"
	"slices"
	"strings"
)

const (
	maxQueryBytes = 2048
	maxTerms      = 64
	minPrefix     = 4 // bytes that a term needs before longer terms match it
	maxExpansions = 16
	prefixWeight  = 0.4
	fillerWeight  = 0.2
	exactBonus    = 1e4 // above any sum of terms
)

// Search returns every document that matches query and that keep accepts, best
// first, with ties in the order given to New. A nil keep accepts all, and a blank
// query matches all. Rarity is counted among accepted documents only.
func (x *Index) Search(query string, keep func(doc int) bool) []int {
	docs := make([]int, 0, len(x.names))
	kept := make([]bool, len(x.names))
	for doc := range kept {
		if kept[doc] = keep == nil || keep(doc); kept[doc] {
			docs = append(docs, doc)
		}
	}
	query = strings.TrimSpace(query[:min(len(query), maxQueryBytes)])
	if query == "" {
		return docs
	}
	scores := make([]float32, len(kept))
	for _, term := range queryTerms(query) {
		x.score(term, kept, len(docs), scores)
	}
	for _, doc := range docs {
		if x.isNamed(doc, query) {
			scores[doc] += exactBonus
		}
	}
	docs = slices.DeleteFunc(docs, func(doc int) bool { return scores[doc] == 0 })
	sortBestFirst(docs, scores)
	return docs
}

// sortBestFirst orders docs by score, and ties by position. Positive floats order as their
// bits do, and sorting plain integers is several times as fast as calling a comparison.
func sortBestFirst(docs []int, scores []float32) {
	keys := make([]uint64, len(docs))
	for i, doc := range docs {
		keys[i] = uint64(^math.Float32bits(scores[doc]))<<32 | uint64(doc)
	}
	slices.Sort(keys)
	for i, key := range keys {
		docs[i] = int(uint32(key))
	}
}

// isNamed reports whether query is the document's name, alone or after its server's.
func (x *Index) isNamed(doc int, query string) bool {
	if rest, ok := strings.CutPrefix(query, x.servers[doc]); ok && strings.TrimLeft(rest, "_-./: ") == x.names[doc] {
		return true
	}
	return strings.EqualFold(query, x.names[doc])
}

func queryTerms(query string) []string {
	var terms []string
	eachWord(query, func(word string) {
		if term := stem(word); len(terms) < maxTerms && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	})
	return terms
}

// score adds to each kept document its best match for term: the term itself, or
// a longer one that starts with it.
func (x *Index) score(term string, kept []bool, total int, scores []float32) {
	best := make([]float32, len(kept))
	matches := 0
	first, _ := slices.BinarySearch(x.terms, term)
	for i := first; i < min(len(x.terms), first+maxExpansions) && strings.HasPrefix(x.terms[i], term); i++ {
		weight := float32(1)
		if x.terms[i] != term {
			if len(term) < minPrefix {
				break
			}
			weight = prefixWeight
		}
		for _, p := range x.postings[i] {
			if !kept[p.doc] {
				continue
			}
			if best[p.doc] == 0 {
				matches++
			}
			best[p.doc] = max(best[p.doc], weight*p.weight)
		}
	}
	weight := rarity(matches, total)
	if filler(term) {
		weight *= fillerWeight
	}
	for doc, match := range best {
		scores[doc] += weight * match
	}
}
