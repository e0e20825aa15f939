package audit

import (
	"fmt"
	"strings"
)

// These start the rule of a call that a filter has stopped, by its verdict or by failing. The filter's id follows.
const (
	RuleFilter       = "filter:"
	RuleFilterFailed = "filter_failed:"
)

// A Finding counts the values of one kind that a filter found. It holds none of them.
type Finding struct {
	Filter string `json:"filter"`
	Kind   string `json:"kind"`
	Count  int    `json:"count"`
	In     string `json:"in"` // result or arguments
}

// Findings returns the record's on one line, each as in:filter:kind:count.
func (r Record) Findings() string {
	words := make([]string, len(r.Filtered))
	for i, f := range r.Filtered {
		words[i] = fmt.Sprintf("%s:%s:%s:%d", f.In, f.Filter, f.Kind, f.Count)
	}
	return strings.Join(words, " ")
}
