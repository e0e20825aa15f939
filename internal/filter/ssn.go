package filter

import (
	"iter"
	"strings"

	"mcpgate/internal/redact"
)

// ssnAt takes 123-45-6789 anywhere. Other spellings are too common, and need a label.
func ssnAt(text, name string, start, end int) (from, to int) {
	area, group, serial, gap := start, start+3, start+5, ""
	switch end - start {
	case 9:
	case 3:
		gap = gapAt(text, end)
		group, serial, end = group+len(gap), serial+2*len(gap), start+9+2*len(gap)
		if gap == "" || endOfDigits(text, group) != group+2 || gapAt(text, group+2) != gap || endOfDigits(text, serial) != end {
			return 0, 0
		}
	default:
		return 0, 0
	}
	switch {
	case text[area] == '9', text[area:area+3] == "000", text[area:area+3] == "666", text[group:group+2] == "00", text[serial:end] == "0000": // never assigned
	case !standsAlone(text, start, end), isJoined(text, start, end, '-'):
	case isDash(gap), isSSNLabel(name), isSSNLabel(labelBefore(text, start)):
		return start, end
	}
	return 0, 0
}

const (
	longestLabel = len(`social security number is: "`)
	separators   = "\t|;," // of a table's cells, the least likely within a cell first
)

// labelBefore returns what may be the label of the value at an offset. That is not in a table's row above it.
func labelBefore(text string, at int) string {
	before := text[max(0, at-longestLabel):at]
	if line := strings.LastIndexByte(before, '\n'); line >= 0 && strings.ContainsAny(strings.TrimSpace(before[:line]), separators) {
		return before[line:]
	}
	return before
}

// findSSNColumns finds those under a label in a table, whose header is a line without numbers, and which ends at a blank line.
func findSSNColumns(text, _ string, signs redact.Signs, found func(start, end int)) {
	if !signs.Has('\n') || strings.IndexByte(text, '\n') < 0 {
		return
	}
	var labelled []bool
	separator, offset := byte(','), 0
	for line := range strings.Lines(text) {
		switch _, digits := nextDigits(line, 0); {
		case strings.TrimSpace(line) == "":
			labelled = labelled[:0]
		case digits == 0 && isSSNLabel(line):
			labelled = labelled[:0]
			if at := strings.IndexFunc(separators, func(r rune) bool { return strings.ContainsRune(line, r) }); at >= 0 {
				separator = separators[at]
			}
			for _, cell := range cells(line, separator) {
				labelled = append(labelled, len(cell) <= 2*longestLabel && isSSNLabel(cell))
			}
		case len(labelled) > 0:
			column := 0
			for at, cell := range cells(line, separator) {
				if column < len(labelled) && labelled[column] {
					start, end := nextDigits(cell, 0)
					if from, to := ssnAt(cell, "ssn", start, end); to > 0 && strings.Trim(cell[:from], `"' `) == "" {
						found(offset+at+from, offset+at+to)
					}
				}
				column++
			}
		}
		offset += len(line)
	}
}

// cells yields those of a line with their offsets. A separator between quotes parts none.
func cells(line string, separator byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start, quoted := 0, false
		for at := range len(line) {
			if quoted = quoted != (line[at] == '"'); line[at] == separator && !quoted {
				if !yield(start, line[start:at]) {
					return
				}
				start = at + 1
			}
		}
		yield(start, line[start:])
	}
}

func isSSNLabel(text string) bool {
	for at := 0; at+3 <= len(text); at++ {
		if text[at]|0x20 != 's' {
			continue
		}
		startsWord := at == 0 || !isLetter(text[at-1]) || text[at] == 'S' && text[at-1] >= 'a'
		if startsWord && (hasPrefixFold(text[at:], "ssn") || hasPrefixFold(text[at:], "social") && strings.Contains(strings.ToLower(text[at:]), "sec")) {
			return true
		}
	}
	return false
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}
