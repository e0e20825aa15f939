package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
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

// indentJSON keeps the value exactly, and spells hidden characters, and no others, as JSON escapes.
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

func (c *cli) warnOfEach(warnings []string) {
	for _, warning := range warnings {
		c.warn("%s", warning)
	}
}

// next suggests a command. Pass outside text through quote.
func (c *cli) next(purpose, format string, args ...any) {
	c.notes.Line("\n%s:\n  %s", purpose, terminal.Bold.Of("mcpgate "+fmt.Sprintf(format, args...)+c.target.flags()))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote makes text one word to a shell, since suggested commands get pasted.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// word colours a state, an effect, a verdict or an outcome.
func word[T ~string](w T) terminal.Styled {
	switch w {
	case "ready", "closed", "served", "active", "ok", "allowed", "approved", "read", "done", "on":
		return terminal.Green.Of(w)
	case "starting", "degraded", "half-open", "pending", "write", "depends", "needs_approval", "approval_required", "in_flight", "input_required", "medium":
		return terminal.Yellow.Of(w)
	case "stopped", "disabled", "not_allowed", "used", "expired", "revoked", "cancelled", "low":
		return terminal.Faint.Of(w)
	}
	return terminal.Red.Of(w)
}

// clock spells a time in the local zone, or is empty for none.
func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}

// ago spells a time by its distance from now, or is empty for none.
func ago(t time.Time) string {
	switch distance := time.Since(t); {
	case t.IsZero():
		return ""
	case distance < -time.Second:
		return "in " + rough(-distance)
	default:
		return rough(max(distance, 0)) + " ago"
	}
}

func rough(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 90*time.Second:
		return fmt.Sprintf("%.0fs", d.Seconds())
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 2*day:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0fd", d.Hours()/24)
}

func milliseconds(ms float64) string {
	switch {
	case ms == 0:
		return ""
	case ms < 10:
		return fmt.Sprintf("%.1fms", ms)
	}
	return fmt.Sprintf("%.0fms", ms)
}

// byWhom says when something was done and who did it, or is empty if it was not.
func byWhom(t time.Time, who string) string {
	if t.IsZero() {
		return ""
	}
	return clock(t) + " by " + cmp.Or(who, "nobody known")
}

// when returns text if condition holds, for a cell or a field that is otherwise empty.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// oneLine folds a description's own line breaks, which in a table would show as escapes.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func commas(words []string) string { return strings.Join(words, ", ") }
