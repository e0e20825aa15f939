package scan

import (
	"errors"
	"strings"
	"testing"
)

func TestWriters(t *testing.T) {
	findings := []Finding{{"r", High, "s", "t", "tool", "/name", "Says [a](b).", "Fix."}}
	var text, list, sarif, empty strings.Builder
	if err := errors.Join(WriteText(&text, findings), WriteJSON(&list, findings), WriteSARIF(&sarif, findings, "my tools.json"),
		WriteText(&empty, nil), WriteJSON(&empty, nil), WriteSARIF(&empty, nil, "")); err != nil {
		t.Fatal(err)
	}
	for output, wants := range map[string][]string{
		text.String():  {"high    r  s/t  /name\n", "Fix.", "1 high, 0 medium, 0 low."},
		list.String():  {`"severity": "high"`, `"place": "/name"`},
		sarif.String(): {`"version": "2.1.0"`, `"level": "error"`, `"uri": "my%20tools.json"`, `"s/t/name"`, `\\[a\\](b)`},
		empty.String(): {"No findings.\n[]\n", `"results": []`},
	} {
		for _, want := range wants {
			if !strings.Contains(output, want) {
				t.Errorf("no %q in:\n%s", want, output)
			}
		}
	}
}
