package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"mcpgate/internal/text/visible"
)

// A Status is how a check came out.
type Status string

// The statuses. With a warning some clients work, and with a failure those concerned do not.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failure Status = "failure"
	Skipped Status = "skipped"
)

// A Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`          // what was found, or is missing
	Remedy string `json:"remedy,omitzero"` // how to mend it
}

// A Report lists findings in the order in which a client would meet them.
type Report []Finding

// Failed reports whether any check failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r, func(f Finding) bool { return f.Status == Failure })
}

// WriteText writes the report for a terminal.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, f := range r {
		fmt.Fprintf(&text, "%-8s %-13s %s\n", f.Status, f.Check, visible.Line(f.Detail))
		if f.Remedy != "" {
			fmt.Fprintf(&text, "%22s %s\n", "to mend:", visible.Line(f.Remedy))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
