// Command evaluate measures package search beside plain BM25.
//
//	go run ./internal/test/evaluate CATALOG QUERIES
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/gateway/search"
	"mcpgate/internal/mcp/wire"
)

type query struct {
	text     string
	relevant []string // tool names, any of which answers the query
}

type result struct {
	ranker         string
	mrr, at1, at12 float64
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: evaluate CATALOG QUERIES")
		os.Exit(2)
	}
	results, err := evaluate(os.Args[1], os.Args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	for _, r := range results {
		fmt.Printf("%-22s MRR %.3f  recall@1 %.3f  recall@12 %.3f\n", r.ranker, r.mrr, r.at1, r.at12)
	}
}

// evaluate returns package search's result, then the baselines'.
func evaluate(catalogPath, queriesPath string) ([]result, error) {
	docs, err := readCatalog(catalogPath)
	if err != nil {
		return nil, err
	}
	queries, err := readQueries(queriesPath, docs)
	if err != nil {
		return nil, err
	}
	index := search.New(docs)
	return []result{
		measure("mcpgate", docs, queries, func(text string) []int { return index.Search(text, nil) }),
		measure("BM25", docs, queries, bm25(docs, plainWords)),
		measure("BM25, words split", docs, queries, bm25(docs, splitWords)),
	}, nil
}

func measure(ranker string, docs []search.Document, queries []query, rank func(string) []int) result {
	r := result{ranker: ranker}
	share := 1 / float64(len(queries))
	for _, q := range queries {
		place := slices.IndexFunc(rank(q.text), func(doc int) bool { return slices.Contains(q.relevant, docs[doc].Name) })
		if place < 0 {
			continue
		}
		r.mrr += share / float64(place+1)
		if place == 0 {
			r.at1 += share
		}
		if place < 12 {
			r.at12 += share
		}
	}
	return r
}

func readCatalog(path string) ([]search.Document, error) {
	servers, err := scan.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var docs []search.Document
	for _, server := range servers {
		for _, raw := range server.Tools {
			tool, err := wire.ParseObject(raw)
			if err != nil {
				return nil, fmt.Errorf("%s: a tool of %q: %w", path, server.ID, err)
			}
			docs = append(docs, search.Document{Server: server.ID, Name: tool.Text("name"), Title: tool.Text("title"),
				Description: tool.Text("description"), Schema: tool.Get("inputSchema")})
		}
	}
	return docs, nil
}

// readQueries reads lines of the form "query => tool, tool". # starts a comment line.
func readQueries(path string, docs []search.Document) ([]query, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var queries []query
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		text, names, _ := strings.Cut(line, " => ")
		q := query{text, strings.Split(names, ", ")}
		for _, name := range q.relevant {
			if !slices.ContainsFunc(docs, func(doc search.Document) bool { return doc.Name == name }) {
				return nil, fmt.Errorf(`%s:%d: the catalog has no tool %q; write "query => tool, tool"`, path, i+1, name)
			}
		}
		queries = append(queries, q)
	}
	if len(queries) == 0 {
		return nil, errors.New(path + " holds no queries")
	}
	return queries, nil
}
