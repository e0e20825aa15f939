package main

import (
	"math"
	"testing"

	"mcpgate/internal/gateway/search"
	"mcpgate/internal/test/assert"
)

func TestSearchIsAtLeastAsGoodAsBM25(t *testing.T) {
	results, err := evaluate("testdata/catalog.json", "testdata/queries.txt")
	assert.NoError(t, err)
	ours := results[0]
	for _, baseline := range results[1:] {
		if baseline.mrr < 0.3 || ours.mrr < baseline.mrr || ours.at1 < baseline.at1 || ours.at12 < baseline.at12 {
			t.Errorf("%+v against %+v", ours, baseline)
		}
	}
}

func TestMeasure(t *testing.T) {
	docs := []search.Document{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	queries := []query{{"", []string{"a"}}, {"", []string{"b"}}, {"", []string{"c"}}}
	got := measure("", docs, queries, func(string) []int { return []int{0, 1} })
	if math.Abs(got.mrr-0.5)+math.Abs(got.at1-1.0/3)+math.Abs(got.at12-2.0/3) > 1e-9 {
		t.Errorf("got %+v", got)
	}
}

func TestUnknownLabelIsRefused(t *testing.T) {
	if _, err := readQueries("testdata/queries.txt", nil); err == nil {
		t.Error("labels that name no tool were accepted")
	}
}
