// Package terminal writes for people. Every value passes through package
// visible on its way out, so no command has to remember which text is untrusted.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"mcpgate/internal/text/visible"
)

// A Style is an ANSI graphic rendition.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Styled is a value and how it looks where there is colour.
type Styled struct {
	Style Style
	Value any
}

// Of returns value in the style.
func (s Style) Of(value any) Styled { return Styled{s, value} }

// A Writer is standard output or standard error.
type Writer struct {
	Out io.Writer
	// Columns is the terminal's width, or zero for a file or a pipe.
	Columns int
	Color   bool

	mu       sync.Mutex
	progress bool // a progress line is on the screen
	err      error
}

// New returns a Writer for file, with colour if that is a terminal and the user has not declined it.
func New(file *os.File) *Writer {
	w := &Writer{Out: file}
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && os.Getenv("TERM") != "dumb" && enableEscapes(file) {
		w.Columns, w.Color = columns, os.Getenv("NO_COLOR") == ""
	}
	return w
}

const eraseLine = "\r\x1b[K"

// Write passes on text that is already safe to show.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.progress {
		w.progress = false
		fmt.Fprint(w.Out, eraseLine)
	}
	n, err := w.Out.Write(p)
	if w.err == nil {
		w.err = err
	}
	return n, err
}

// Err returns the first failure to write, such as a full disk.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Line writes one line. The format is trusted, and its arguments are not.
func (w *Writer) Line(format string, args ...any) {
	fmt.Fprintln(w, w.sprintf(format, args))
}

func (w *Writer) sprintf(format string, args []any) string {
	shown := make([]any, len(args))
	for i, arg := range args {
		shown[i] = argument{w, arg}
	}
	return fmt.Sprintf(format, shown...)
}

type argument struct {
	w     *Writer
	value any
}

func (a argument) Format(state fmt.State, verb rune) {
	style, value := split(a.value)
	fmt.Fprint(state, a.w.paint(style, visible.Line(fmt.Sprintf(fmt.FormatString(state, verb), value))))
}

func split(value any) (Style, any) {
	if styled, ok := value.(Styled); ok {
		return styled.Style, styled.Value
	}
	return Plain, value
}

func (w *Writer) paint(style Style, text string) string {
	if !w.Color || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Heading starts a section.
func (w *Writer) Heading(title string) { w.Line("\n%s", Bold.Of(title)) }

// Block writes text of several lines, each after an indent.
func (w *Writer) Block(indent, text string) {
	for line := range strings.Lines(visible.Text(text)) {
		fmt.Fprintln(w, strings.TrimRight(indent+line, " \n"))
	}
}

// Diff writes a unified diff.
func (w *Writer) Diff(diff string) {
	styles := map[byte]Style{'+': Green, '-': Red, '@': Faint}
	for line := range strings.Lines(visible.Text(diff)) {
		fmt.Fprintln(w, w.paint(styles[line[0]], strings.TrimSuffix(line, "\n")))
	}
}

// Progress shows a line until the next write, on a terminal only.
func (w *Writer) Progress(format string, args ...any) {
	if w.Columns == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress = true
	fmt.Fprint(w.Out, eraseLine+screen.Truncate(visible.Line(fmt.Sprintf(format, args...)), w.Columns-1, visible.Ellipsis))
}

// EndProgress takes the line of Progress away.
func (w *Writer) EndProgress() { fmt.Fprint(w) }
