package config

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// newIDLength leaves half of a public name to the tool.
const newIDLength = 32

// NewServerID makes a valid id, as close to name as possible, for a server that was
// found elsewhere. The id is not in v, and not in taken, to which it is added in lower case.
func (v *View) NewServerID(name string, taken map[string]bool) string {
	dash := "-"
	if strings.Trim(v.Settings.ToolSeparator, "-") == "" {
		dash = "_"
	}
	stem := name
	if !madeOf(name, "_-") || !isAlphanumeric(rune(name[0])) || strings.Contains(name, v.Settings.ToolSeparator) {
		stem = strings.Join(asciiWords(name), dash)
	}
	stem = cmp.Or(strings.TrimRight(stem[:min(len(stem), newIDLength)], "_-"), "server")
	for _, s := range v.Servers {
		if hasPrefixFold(s.ID, stem) {
			taken[strings.ToLower(s.ID)] = true
		}
	}
	id := stem
	for n := 2; taken[strings.ToLower(id)] || strings.EqualFold(id, Self); n++ {
		id = stem + dash + strconv.Itoa(n)
	}
	taken[strings.ToLower(id)] = true
	return id
}

// asciiWords returns the words of text in lower case, without their accents.
func asciiWords(text string) []string {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(text))
	return strings.FieldsFunc(plain, func(r rune) bool { return !isAlphanumeric(r) })
}
