package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/text/visible"
)

// quote makes text one word to a shell, since suggested commands get pasted.
func quote(text string) string { return visible.ShellWord(text) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// colored styles a state, an effect, a verdict or an outcome.
func colored[T ~string](w T) terminal.Styled {
	switch w {
	case "ready", "closed", "served", "active", "ok", "allowed", "approved", "read", "done", "on", "ran", "completed":
		return terminal.Green.Of(w)
	case "starting", "degraded", "half-open", "pending", "write", "depends", "needs_approval", "approval_required", "in_flight", "input_required", "medium", "running", "paused", "current":
		return terminal.Yellow.Of(w)
	case "stopped", "disabled", "not_allowed", "used", "expired", "revoked", "cancelled", "low", "to_come", "ended":
		return terminal.Faint.Of(w)
	}
	return terminal.Red.Of(w)
}

// localTime formats a time in the local zone, or is empty for none.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST")
}

// ago formats a time by its distance from now, or is empty for none.
func ago(t time.Time) string {
	switch distance := time.Since(t); {
	case t.IsZero():
		return ""
	case distance < -time.Second:
		return "in " + roughDuration(-distance)
	default:
		return roughDuration(max(distance, 0)) + " ago"
	}
}

func roughDuration(d time.Duration) string {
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
	return localTime(t) + " by " + cmp.Or(who, "nobody known")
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

func caller(tenant, agent, person string) string {
	return tenant + when(agent != "", "/"+agent) + when(person != "", " ("+person+")")
}

func excerpt(text string) string { return visible.ClipChars(text, 120) }
