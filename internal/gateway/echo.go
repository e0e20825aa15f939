package gateway

import (
	"strings"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// hideEchoes removes from a record's text the values that were masked in its arguments. An
// upstream may repeat a password in a sentence, where nothing else shows it to be one.
func (c *call) hideEchoes(record *audit.Record) {
	if !record.ArgumentsMasked {
		return
	}
	const longest, most = 4096, 64 // These bound the work that a caller can cause.
	masked, _ := redact.Mask(c.arguments)
	kept := map[string]int{}
	wire.MapStrings(masked, func(text string) string { kept[text]++; return text })
	var hidden []string
	wire.MapStrings(c.arguments, func(text string) string {
		if kept[text]--; kept[text] < 0 && len(text) <= longest && len(hidden) < most {
			hidden = append(hidden, text)
		}
		return text
	})
	secrets := redact.NewSecrets(hidden...)
	for _, text := range []*string{&record.Error, &record.Summary} {
		if start, cut := strings.CutSuffix(*text, cutMark); cut {
			*text = secrets.CutText(start) + cutMark
		} else {
			*text = secrets.Text(*text)
		}
	}
}
