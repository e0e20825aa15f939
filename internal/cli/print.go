package cli

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// show prints an operation's result: as JSON if that was asked for, and otherwise with text.
func (c *cli) show(result any, err error, text func()) error {
	switch {
	case err != nil:
		return err
	case c.json:
		return c.printJSON(result)
	}
	text()
	return nil
}

// list prints items as a table, or says what to do if there are none.
func list[T any](c *cli, items []T, err error, empty, headings string, row func(T) []any) error {
	return c.show(items, err, func() {
		if len(items) == 0 {
			c.notes.Line("%s", empty)
			return
		}
		table := c.out.Table(strings.Split(headings, ", ")...).Prose()
		for _, item := range items {
			table.Row(row(item)...)
		}
		table.Flush()
	})
}

func (c *cli) printJSON(value any) error {
	data, err := wire.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(c.out, indentJSON(data))
	}
	return err
}

// indentJSON keeps the value exactly, and writes hidden characters, and no others, as JSON escapes.
func indentJSON(value jsontext.Value) string {
	value = value.Clone()
	_ = value.Indent(jsontext.WithIndent("  ")) // What cannot be indented stays as it came.
	var out strings.Builder
	for _, r := range visible.JSON(string(value)) {
		if r <= '~' || visible.Line(string(r)) == string(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func (c *cli) warn(format string, args ...any) {
	c.notes.Line("%s "+format, append([]any{terminal.Yellow.Of("warning:")}, args...)...)
}

// warnOfEach prints a warning once, though an edit and the discovery after it may both give it.
func (c *cli) warnOfEach(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(c.warned, warning) {
			c.warned = append(c.warned, warning)
			c.warn("%s", warning)
		}
	}
}

// next suggests a command. Pass outside text through quote.
func (c *cli) next(purpose, format string, args ...any) {
	c.notes.Line("\n%s:\n  %s", purpose, terminal.Bold.Of("mcpgate "+fmt.Sprintf(format, args...)+c.target.flags()))
}

// printYAML escapes only for a terminal: a file must read back the same.
func (c *cli) printYAML(text string) {
	if c.out.Columns > 0 {
		c.out.Block("", text)
	} else {
		fmt.Fprint(c.out, text)
	}
}
