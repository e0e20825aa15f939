// Package search ranks tools for a query, with no model or outside service.
// It is BM25F over each tool's name, title, server, description and parameters.
package search

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Document is one tool.
type Document struct {
	Server, Name, Title, Description string
	Schema                           jsontext.Value
}

// An Index finds documents by their position in the slice given to New.
// It is safe for concurrent use.
type Index struct {
	terms    []string // sorted, for look-up by prefix
	postings [][]posting
	names    []string
	servers  []string
}

type posting struct {
	doc    int32
	weight float32
}

const (
	fieldName = iota
	fieldTitle
	fieldServer
	fieldDescription
	fieldParameters
	fieldCount
)

// BM25's usual constants.
const k1, b = 1.2, 0.75

var fieldWeights = [fieldCount]float32{fieldName: 4, fieldTitle: 2, fieldServer: 1.5, fieldDescription: 1, fieldParameters: 0.4}

// New indexes docs. It keeps their names, and none of their other text.
func New(docs []Document) *Index {
	c := corpus{spellings: map[string]int32{}, ids: map[string]int32{}}
	index := &Index{names: make([]string, len(docs)), servers: make([]string, len(docs))}
	for i, doc := range docs {
		index.names[i], index.servers[i] = doc.Name, doc.Server
		c.add(doc)
	}
	postings := c.invert()
	for term := range c.ids {
		index.terms = append(index.terms, term)
	}
	slices.Sort(index.terms)
	index.postings = make([][]posting, len(postings))
	for i, term := range index.terms {
		index.postings[i] = slices.Clone(postings[c.ids[term]])
	}
	return index
}

// Size is about how many bytes the index takes.
func (x *Index) Size() int {
	const perDocument, perTerm, perPosting = 32, 56, 8
	size := perDocument*len(x.names) + perTerm*len(x.terms)
	for _, list := range x.postings {
		size += perPosting * len(list)
	}
	return size
}

// A corpus holds every document's terms until the fields' average lengths are known.
type corpus struct {
	spellings map[string]int32 // so that each spelling is stemmed once
	ids       map[string]int32
	terms     []int32 // of every field of every document, end to end
	lengths   [][fieldCount]int
	decoder   jsontext.Decoder
}

func (c *corpus) add(doc Document) {
	var lengths [fieldCount]int
	texts := [fieldCount]string{doc.Name, doc.Title, doc.Server, doc.Description, c.parameters(doc.Schema)}
	for field, text := range texts {
		before := len(c.terms)
		eachWord(text, c.addWord)
		lengths[field] = len(c.terms) - before
	}
	c.lengths = append(c.lengths, lengths)
}

func (c *corpus) addWord(word string) {
	id, ok := c.spellings[word]
	if !ok {
		term := stem(word)
		if id, ok = c.ids[term]; !ok {
			id = int32(len(c.ids))
			c.ids[strings.Clone(term)] = id
		}
		c.spellings[word] = id
	}
	c.terms = append(c.terms, id)
}

// parameters returns a schema's property names, descriptions and enum values,
// as far as it can be read.
func (c *corpus) parameters(schema jsontext.Value) string {
	c.decoder.Reset(bytes.NewBuffer(schema), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var text strings.Builder
	keys := []string{""} // the latest member name at each depth
	for {
		token, err := c.decoder.ReadToken()
		if err != nil {
			return text.String()
		}
		depth := c.decoder.StackDepth()
		if kind := token.Kind(); kind == '{' || kind == '[' {
			keys = append(keys[:depth], "")
		}
		if token.Kind() != '"' || depth == 0 {
			continue
		}
		kind, count := c.decoder.StackIndex(depth)
		isName := kind == '{' && count%2 == 1
		if isName {
			keys[depth] = token.String()
		}
		if isName && keys[depth-1] == "properties" || !isName && (keys[depth] == "description" || keys[depth-1] == "enum") {
			text.WriteString(token.String())
			text.WriteByte(' ')
		}
	}
}

// invert returns each term's documents, weighted by saturated frequency.
func (c *corpus) invert() [][]posting {
	averages := c.averageLengths()
	postings := make([][]posting, len(c.ids))
	terms := c.terms
	for doc, lengths := range c.lengths {
		for field, length := range lengths {
			weight := fieldWeights[field] / (1 - b + b*float32(length)/averages[field])
			for _, id := range terms[:length] {
				if list := postings[id]; len(list) > 0 && int(list[len(list)-1].doc) == doc {
					list[len(list)-1].weight += weight
				} else {
					postings[id] = append(list, posting{int32(doc), weight})
				}
			}
			terms = terms[length:]
		}
	}
	for _, list := range postings {
		for i, p := range list {
			list[i].weight = p.weight / (k1 + p.weight)
		}
	}
	return postings
}

// averageLengths averages each field over the documents that have it.
func (c *corpus) averageLengths() (averages [fieldCount]float32) {
	for field := range averages {
		total, count := 0, 0
		for _, lengths := range c.lengths {
			total += lengths[field]
			count += min(lengths[field], 1)
		}
		averages[field] = float32(max(total, 1)) / float32(max(count, 1))
	}
	return averages
}

// rarity is BM25's inverse document frequency.
func rarity(matches, docs int) float32 {
	return float32(math.Log(1 + (float64(docs-matches)+0.5)/(float64(matches)+0.5)))
}
