package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"mcpgate/internal/redact"
)

// A Problem is one thing that is wrong with a configuration. It never quotes a credential.
type Problem struct {
	File       string `json:"file,omitzero"`
	Line       int    `json:"line,omitzero"`
	Column     int    `json:"column,omitzero"`
	Path       string `json:"path,omitzero"` // such as servers[github].allow_tools[2]
	Message    string `json:"message"`
	Suggestion string `json:"suggestion,omitzero"`
	// Nearest is the value that Suggestion offers in place of a misspelt one, if it offers any.
	Nearest string `json:"-"`
}

// String returns the problem on one line, in the form that editors jump to.
func (p Problem) String() string {
	place := p.File
	for _, n := range []int{p.Line, p.Column} {
		if n > 0 {
			place = join(":", place, strconv.Itoa(n))
		}
	}
	return join("; ", join(": ", place, p.Path, p.Message), p.Suggestion)
}

// Problems is the error of Validate and of reading a file: everything that is wrong, in the file's order.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// A Finding is a Problem that has not been given its line.
type Finding struct {
	At                           Path
	Message, Suggestion, Nearest string
}

// A hint is a Problem's Suggestion and Nearest.
type hint struct{ suggestion, nearest string }

type findings []Finding

func (f *findings) add(at Path, message, suggestion string) {
	f.addHint(at, message, hint{suggestion: suggestion})
}

func (f *findings) addHint(at Path, message string, h hint) {
	*f = append(*f, Finding{at, message, h.suggestion, h.nearest})
}

// addError adds another package's error, if there is one. The error may quote its input, so it is masked.
func (f *findings) addError(at Path, err error) {
	if err == nil {
		return
	}
	f.add(at, strings.Join(strings.FieldsFunc(redact.MaskText(err.Error()), unicode.IsControl), " "), "")
}

// isShowable reports text that is short and does not look like a credential.
func isShowable(text string) bool { return len(text) <= 128 && !redact.SecretValue(text) }

// quote returns a name for use in a message, unless it may be a credential in the wrong place.
func quote(name string) string {
	if !isShowable(name) {
		return "(not shown)"
	}
	return strconv.Quote(name)
}

// didYouMean suggests the candidate that name was probably meant to be, or else gives fallback.
func didYouMean(name string, candidates []string, fallback string) hint {
	if best := Closest(name, candidates); best != "" {
		return hint{fmt.Sprintf("did you mean %s?", quote(best)), best}
	}
	return hint{suggestion: fallback}
}

// Closest returns the candidate that name is most likely a misspelling of, or "" if none is near.
func Closest(name string, candidates []string) (best string) {
	if len(name) > 256 {
		return ""
	}
	name = fold(name)
	limit := min(3, 1+len(name)/4)
	for _, candidate := range candidates {
		if folded := fold(candidate); max(len(folded)-len(name), len(name)-len(folded)) <= limit {
			if distance := editDistance(name, folded); distance <= limit && distance < len(name) {
				best, limit = candidate, distance-1
			}
		}
	}
	return best
}

// editDistance counts two neighbours that have changed places as one slip, which is the commonest.
func editDistance(a, b string) int {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] && a[:i]+a[i+1:i+2]+a[i:i+1]+a[i+2:] == b {
			return 1
		}
	}
	return levenshtein.ComputeDistance(a, b)
}

// fold drops the differences between the ways in which people spell one word: Streamable_HTTP, streamable-http.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || unicode.IsSpace(r) || unicode.In(r, unicode.Dash, unicode.Cf) {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}
