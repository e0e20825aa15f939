// Package argument finds the parts of a call's arguments that a check inspects,
// and refuses arguments that an upstream might read differently.
package argument

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// ErrAmbiguous marks a name that is given twice, or in another case. Go
// upstreams match names whatever their case, and would act on what no check saw.
var ErrAmbiguous = errors.New("must be given once, with its name spelled in exactly that case")

// maxGrowth bounds what Rewrite adds. A million paths of one letter would each gain a whole directory.
const maxGrowth = 4 << 20

// ErrTooLong marks arguments that Rewrite would lengthen by more than it may.
var ErrTooLong = fmt.Errorf("would grow by more than %d MiB", maxGrowth>>20)

var errShape = errors.New("must be a string or a list of strings")

// Member returns the named value of an object, or the zero Node. A null counts as absent.
func Member(object wire.Node, name string) (found wire.Node, err error) {
	folded := wire.FoldName(name)
	for other, value := range object.Members() {
		text := other.Text()
		if len(text) > utf8.UTFMax*len(name) || wire.FoldName(string(text)) != folded {
			continue
		}
		if string(text) != name || found.Kind() != 0 {
			return wire.Node{}, fmt.Errorf("argument %q %w", name, ErrAmbiguous)
		}
		found = value
	}
	if found.Kind() == 'n' {
		return wire.Node{}, nil
	}
	return found, nil
}

// Rewrite returns arguments with each string at a dotted path replaced by what
// change returns for it. Lists are entered at every level, and what is absent
// or null is left out. An error names the path, and never quotes a value.
func Rewrite(arguments jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	return rewriter{change: change}.run(arguments, path)
}

// RewriteIDs is Rewrite for a path that may also hold integers. They are given to change in digits.
func RewriteIDs(arguments jsontext.Value, path string, change func(string) (string, error)) (jsontext.Value, error) {
	return rewriter{change: change, integers: true}.run(arguments, path)
}

func (w rewriter) run(arguments jsontext.Value, path string) (jsontext.Value, error) {
	if len(arguments) == 0 {
		return arguments, nil
	}
	w.text = bytes.TrimSpace(arguments)
	root, err := wire.ParseNode(w.text)
	if err != nil {
		err = errShape
	} else {
		err = w.value(root, path)
	}
	if err != nil {
		return nil, fmt.Errorf("argument %q %w", path, err)
	}
	if w.out == nil {
		return arguments, nil
	}
	return append(w.out, w.text[w.copied:]...), nil
}

// A rewriter copies text to out as far as the last string that it changed.
type rewriter struct {
	text, out []byte
	copied    int
	change    func(string) (string, error)
	integers  bool
}

// value follows what is left of the path, which is "" at its end.
func (w *rewriter) value(v wire.Node, path string) error {
	switch kind := v.Kind(); {
	case kind == 'n':
		return nil
	case kind == '[':
		for _, item := range v.Items() {
			if err := w.value(item, path); err != nil {
				return err
			}
		}
		return nil
	case kind == '{' && path != "":
		return w.object(v, path)
	case kind == '"' && path == "":
		return w.replace(v, string(v.Text()))
	case kind == '0' && path == "" && w.integers && isExactInteger(v.Raw()):
		return w.replace(v, string(v.Raw()))
	}
	return errShape
}

// isExactInteger holds for a number in plain digits that a parser with only 64-bit floats reads the same.
func isExactInteger(number jsontext.Value) bool {
	n, err := strconv.ParseInt(string(number), 10, 64)
	return err == nil && -1<<53 < n && n < 1<<53
}

func (w *rewriter) replace(v wire.Node, text string) error {
	changed, err := w.change(text)
	if err != nil || changed == text {
		return err
	}
	w.out = append(append(w.out, w.text[w.copied:v.Offset()]...), wire.Quote(changed)...)
	if w.copied = v.Offset() + len(v.Raw()); len(w.out)-w.copied > maxGrowth {
		return ErrTooLong
	}
	return nil
}

func (w *rewriter) object(v wire.Node, path string) error {
	type match struct {
		value wire.Node
		rest  string
	}
	matches := make([]match, 0, 2)
	// A name may itself hold dots, so a.b is sought both as b within a and as "a.b".
	for end := range len(path) + 1 {
		if end < len(path) && path[end] != '.' {
			continue
		}
		value, err := Member(v, path[:end])
		if err != nil {
			return ErrAmbiguous
		}
		if value.Kind() != 0 {
			matches = append(matches, match{value, strings.TrimPrefix(path[end:], ".")})
		}
	}
	slices.SortFunc(matches, func(a, b match) int { return a.value.Offset() - b.value.Offset() })
	for _, m := range matches {
		if err := w.value(m.value, m.rest); err != nil {
			return err
		}
	}
	return nil
}
