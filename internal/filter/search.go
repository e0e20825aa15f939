package filter

import (
	"strings"

	"mcpgate/internal/redact"
)

// A hit is a range of a text that holds a value.
type hit struct {
	start, end int
	source     *source
}

// A source is the filter that found a value, and the value's kind.
type source struct {
	filter *filter
	finder
}

// A search runs the local filters over one text after another.
type search struct {
	readers, numbers []*source // by which of its functions a finder has
	shortest         int

	text    string
	current *source
	hits    []hit
	found   func(start, end int)
}

func newSearch(filters []*filter) *search {
	s := &search{shortest: shortestValue}
	for _, f := range filters {
		for _, finder := range f.finders {
			source := &source{f, finder}
			if finder.atDigits != nil {
				s.numbers = append(s.numbers, source)
			}
			if finder.find != nil {
				s.readers = append(s.readers, source)
			}
			if finder.kind == patternKind {
				s.shortest = 1
			}
		}
	}
	s.found = func(start, end int) {
		if start < end && len(s.hits) <= maxHits && !inMarker(s.text, start, end) {
			s.hits = append(s.hits, hit{start, end, s.current})
		}
	}
	return s
}

// in returns the hits in a text, which are valid until the next call. It reads the text as a terminal shows it.
func (s *search) in(text, name string) []hit {
	s.hits = s.hits[:0]
	if signs := redact.SignsOf(text); !signs.Has('[') && !signs.Has('\\') && !signs.Has('%') { // It has nothing to undo.
		s.read(text, name, signs)
		return s.hits
	}
	shown := undo(text, colourCode)
	if s.readTwice(shown, name); len(shown) < len(text) {
		locate(text, colourCode, s.hits)
	}
	return s.hits
}

// readTwice reads a text as it is, and then with the escapes undone that it has from being JSON or a URL itself.
func (s *search) readTwice(text, name string) {
	s.read(text, name, redact.SignsOf(text))
	plain := decode(text, nestedEscape)
	if len(plain) == len(text) || len(s.hits) > maxHits {
		return
	}
	kept := s.hits[:0]
	for _, h := range s.hits {
		if h.start = pastEscape(text, h.start); h.start < h.end {
			kept = append(kept, h)
		}
	}
	s.hits = kept
	s.read(plain, name, redact.SignsOf(plain))
	locate(text, nestedEscape, s.hits[len(kept):])
}

func (s *search) read(text, name string, signs redact.Signs) {
	s.text = text
	for _, s.current = range s.readers {
		s.current.find(text, name, signs, s.found)
	}
	if len(text) < shortestNumber || s.numbers == nil {
		return
	}
	for start, end := nextDigits(text, 0); start < end; start, end = nextDigits(text, end) {
		if !mayStartNumber(text, start, end) {
			continue
		}
		for _, number := range s.numbers {
			if from, to := number.atDigits(text, name, start, end); to > 0 {
				s.current = number
				s.found(from, to)
			}
		}
	}
}

// inMarker reports whether a range has been redacted already, as in a workflow's input by the time that a step has it.
func inMarker(text string, start, end int) bool {
	size := len(redact.Marker)
	return end-start <= size && strings.Contains(text[max(0, end-size):min(len(text), start+size)], redact.Marker)
}

// pastEscape moves an offset out of the escape that it is in: the n of \n is not the start of a value.
func pastEscape(text string, offset int) int {
	from := max(0, offset-len(`\u004`))
	if slash := strings.LastIndexByte(text[from:offset], '\\'); slash >= 0 {
		if e := slashEscape(text, from+slash); e.end > offset {
			return e.end
		}
	}
	return offset
}
