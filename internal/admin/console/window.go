package console

import (
	"slices"
	"strconv"
	"strings"
)

// A window is the part of a long list that a page shows.
type window[T any] struct {
	Rows []T
	// All counts the list's rows, and Matching those that the page's search finds.
	All, Matching int
	// First and Last are the places of Rows among those, from 1.
	First, Last int
	// Back and More are the addresses of the rows before and after.
	Back, More string
}

// windowOf returns the rows whose text has every word of the field find, from the place in the field <name>_from.
// name is also the id of the page's element for the list.
func windowOf[T any](r *request, name string, size int, rows []T, text func(T) string) window[T] {
	w := window[T]{All: len(rows)}
	if words := strings.Fields(strings.ToLower(r.field("find"))); len(words) > 0 {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row T) bool {
			within := strings.ToLower(text(row))
			return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(within, word) })
		})
	}
	from, _ := strconv.Atoi(r.field(name + "_from")) // Anything else is the start.
	if from = max(from, 0); from >= len(rows) {      // The list has become shorter.
		from = max(len(rows)-size, 0)
	}
	w.Matching, w.First, w.Last = len(rows), from+1, min(from+size, len(rows))
	w.Rows = rows[from:w.Last]
	startingAt := func(first int) string { return r.hereWith(name+"_from", strconv.Itoa(first)) + "#" + name }
	if from > 0 {
		w.Back = startingAt(max(from-size, 0))
	}
	if w.Last < len(rows) {
		w.More = startingAt(w.Last)
	}
	return w
}

// Searchable reports whether the list is long enough for a search, or is being searched.
func (w window[T]) Searchable() bool { return w.All > 10 || w.Matching < w.All }
