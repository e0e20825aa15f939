package config

import (
	"cmp"
	"slices"
	"time"
)

// A Filter finds something in what passes between a caller and a server. It has one of Detect, Pattern and URL.
type Filter struct {
	ID      string       `json:"id"`
	Detect  []string     `json:"detect,omitempty"` // of Detectors
	Pattern string       `json:"pattern,omitzero"` // in RE2's syntax
	URL     string       `json:"url,omitzero"`     // of a service; it may be a reference
	Secret  string       `json:"secret,omitzero"`  // a reference to the key that signs the service's requests
	Timeout Duration     `json:"timeout,omitzero"`
	Network Network      `json:"network,omitzero"`
	Action  FilterAction `json:"action,omitzero"`
}

// A FilterAction is what becomes of a message in which a filter finds something.
type FilterAction string

// FilterRedact is the default.
const (
	FilterRedact FilterAction = "redact"
	FilterBlock  FilterAction = "block"
)

// The built-in detectors. Each is also the id of a filter that redacts what it finds.
const (
	DetectSecret = "secret"
	DetectCard   = "card"
	DetectIBAN   = "iban"
	DetectSSN    = "ssn"
	DetectEmail  = "email"
)

// Detectors lists them.
var Detectors = []string{DetectSecret, DetectCard, DetectIBAN, DetectSSN, DetectEmail}

// Wait returns the longest that the filter's service may take, and zero if it has none.
func (f *Filter) Wait() time.Duration {
	if f.URL == "" {
		return 0
	}
	return cmp.Or(f.Timeout.Std(), 5*time.Second)
}

// FiltersOf returns the ids of the filters on what a tool returns, and on what it is sent.
// With "" they are the server's own, which cover its prompts, resources and completions.
func (s *Server) FiltersOf(tool string) (results, arguments []string) {
	entry := s.Tools[tool]
	merge := func(inherited, own []string) (ids []string) {
		for i, id := range slices.Concat(inherited, own) {
			if !slices.Contains(ids, id) && (i >= len(inherited) || !slices.Contains(entry.SkipFilters, id)) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	return merge(s.Filters, entry.Filters), merge(s.ArgumentFilters, entry.ArgumentFilters)
}

// NamedFilters is FiltersOf for the server and all of its tools together. An id may come more than once.
func (s *Server) NamedFilters() (results, arguments []string) {
	results, arguments = slices.Clone(s.Filters), slices.Clone(s.ArgumentFilters)
	for _, tool := range s.Tools {
		results, arguments = append(results, tool.Filters...), append(arguments, tool.ArgumentFilters...)
	}
	return results, arguments
}
