package filter

import "strings"

// colourCode reads a text that was written for a terminal. A colour stands for nothing, and a move of the cursor for a space.
func colourCode(text string, from int) escape {
	for at := from; ; {
		next := strings.IndexByte(text[at:], '[')
		if next < 0 {
			return escape{}
		}
		before, ok := cutESC(text[from : at+next])
		if at += next + 1; !ok {
			continue
		}
		end := at
		for end < len(text) && '0' <= text[end] && text[end] <= '?' { // its parameters (ECMA-48, section 5.4)
			end++
		}
		if end == len(text) || !isLetter(text[end]) {
			continue
		}
		if reset, ok := strings.CutSuffix(before, "(B"); ok { // as tput sgr0 starts
			if reset, ok = cutESC(reset); ok {
				before = reset
			}
		}
		if text[end] == 'm' || text[end] == 'K' {
			return escape{from + len(before), end + 1, nothing}
		}
		return escape{from + len(before), end + 1, ' '}
	}
}

// cutESC removes the escape character that a text ends in: raw, or as JSON at any depth or a program spells it.
func cutESC(text string) (before string, found bool) {
	if before, found = strings.CutSuffix(text, "\x1b"); found {
		return before, true
	}
	for _, spelling := range [...]string{`\u001b`, `\u001B`, `\x1b`, `\x1B`, `\033`, `\e`, "^["} {
		if before, found = strings.CutSuffix(text, spelling); found {
			return strings.TrimRight(before, `\`), true
		}
	}
	return text, false
}
