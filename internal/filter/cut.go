package filter

import (
	"slices"
	"strings"
)

// cutMargin is the longest start of a value that is too short to be recognised.
const cutMargin = 256

// BeforeCut shortens the start of a JSON text, so that it does not end in a part of a value, which no filter would know.
func (s Set) BeforeCut(start []byte) []byte {
	if s.Empty() {
		return start
	}
	json := string(start)
	var last field
	for f := range fields(json, Data) {
		last = f
	}
	if last.end < len(json) {
		return start
	}
	raw := json[last.start:]
	end := []hit{{end: s.EndBeforeCut(decode(raw, jsonEscape))}}
	locate(raw, jsonEscape, end)
	return start[:last.start+end[0].end]
}

// EndBeforeCut returns how much to keep of a text that was cut. A value that the cut fell in lies within
// the margin, and one that reaches into the margin is whole, and so can be found.
func (s Set) EndBeforeCut(text string) int {
	end := runeStart(text, max(0, len(text)-cutMargin))
	if len(s.services) > 0 { // They have not seen it, so it ends where a value is least likely to be.
		if line := strings.LastIndexByte(text[:end], '\n'); line >= 0 {
			end = line
		} else {
			end = max(0, strings.LastIndexAny(text[:end], " ,"))
		}
	}
	hits := newSearch(s.local).in(text, "")
	slices.SortFunc(hits, func(a, b hit) int { return b.start - a.start })
	for _, h := range hits {
		if h.start < end && end < h.end {
			end = h.start
		}
	}
	return end
}
