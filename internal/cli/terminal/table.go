package terminal

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mattn/go-runewidth"

	"mcpgate/internal/text/visible"
)

const (
	gap = 2
	// minLastColumn keeps a narrow terminal from cutting the last column to nothing.
	minLastColumn = 24
)

// screen measures text in columns. The library's own default would follow the locale.
var screen = &runewidth.Condition{StrictEmojiNeutral: true}

// A Table aligns rows. Unlike text/tabwriter it measures neither colours nor bytes, but columns on the screen.
type Table struct {
	w      *Writer
	rows   [][]cell
	widths []int
	prose  bool
}

type cell struct {
	style Style
	text  string
}

// Table starts a table, with headings if any are given.
func (w *Writer) Table(headings ...string) *Table {
	t := &Table{w: w}
	if len(headings) > 0 {
		row := make([]any, len(headings))
		for i, heading := range headings {
			row[i] = Bold.Of(heading)
		}
		t.Row(row...)
	}
	return t
}

// Prose says that the last column may be cut to fit a terminal.
func (t *Table) Prose() *Table {
	t.prose = true
	return t
}

// Row adds a row. A list of strings is joined with commas.
func (t *Table) Row(values ...any) {
	row := make([]cell, len(values))
	for i, value := range values {
		if row[i] = newCell(value); i == len(t.widths) {
			t.widths = append(t.widths, 1)
		}
		t.widths[i] = max(t.widths[i], screen.StringWidth(row[i].text))
	}
	t.rows = append(t.rows, row)
}

// Field adds a label and its value, unless that is empty.
func (t *Table) Field(label string, value any) {
	if newCell(value).text != "" {
		t.Row(Faint.Of(label), value)
	}
}

func newCell(value any) cell {
	style, value := split(value)
	if list, ok := value.([]string); ok {
		value = strings.Join(list, ", ")
	}
	return cell{style, visible.Line(fmt.Sprint(value))}
}

// Flush writes the rows so far. Later rows keep to at least the same widths.
func (t *Table) Flush() {
	var out strings.Builder
	for _, row := range t.rows {
		var line strings.Builder
		used := 0
		for i, c := range row[:len(row)-1] {
			text := cmp.Or(c.text, "-") // so that tools such as awk count the same columns in each row
			line.WriteString(t.w.paint(c.style, text) + strings.Repeat(" ", t.widths[i]-screen.StringWidth(text)+gap))
			used += t.widths[i] + gap
		}
		last := row[len(row)-1]
		if t.prose && t.w.Columns > 0 {
			last.text = screen.Truncate(last.text, max(t.w.Columns-used, minLastColumn), visible.Ellipsis)
		}
		out.WriteString(strings.TrimRight(line.String()+t.w.paint(last.style, last.text), " ") + "\n")
	}
	t.rows = nil
	fmt.Fprint(t.w, out.String())
}
