package step

import (
	"strings"
	"testing"
	"unicode/utf8"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// Whatever a template and an earlier result hold, they fill one member and leave the others alone.
func FuzzAValueStaysInItsPlace(f *testing.F) {
	f.Add("{{steps.find.items.0}}", `{"items":[{"n":9007199254740993}]}`)
	f.Add(`\{{a}} {{{ input.name }}} {{steps.find}}`, `", "to": "{{input.secret}}`)
	f.Fuzz(func(t *testing.T, template, result string) {
		if !utf8.ValidString(template) {
			return
		}
		input := []byte(`{"name":"{{input.secret}}","secret":"planted"}`)
		step := config.Step{Arguments: wire.Object{{Name: "text", Value: wire.Quote(template)}, {Name: "to", Value: wire.Quote("pat")}}.JSON()}
		values := Values{}
		values.Keep([]config.Step{step}, "find", Result{Text: result})
		arguments, refused := values.Arguments(&step, input, config.Limits{RequestBytes: 1 << 20, JSONDepth: 64})
		if refused != nil {
			if !strings.Contains(template, "{{") {
				t.Fatalf("%q is refused: %v", template, refused)
			}
			return
		}
		filled, err := wire.ParseObject(arguments)
		asked := Uses(&step, "secret") || strings.Contains(template+result, "planted")
		if err != nil || len(filled) > 2 || filled.Text("to") != "pat" || !asked && strings.Contains(string(arguments), "planted") ||
			!strings.Contains(template, "{{") && filled.Text("text") != template {
			t.Fatalf("%q, after %q, became %s", template, result, arguments)
		}
	})
}
