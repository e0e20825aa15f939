package gateway

import (
	"cmp"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
)

// Bounds on a record's text. A typical record then fits the one kilobyte that a store write is billed by.
const (
	maxNameInRecord = 256
	maxSummary      = 200
	maxDestinations = 8
	maxError        = 500
)

func label(text string) string { return masked(text, maxNameInRecord) }

// masked returns text as a record may hold it. It masks before it cuts, so that
// no secret is cut out of recognition, but reads only as far as it needs.
func masked(text string, limit int) string {
	const longestSecret = 4096
	return visible.ClipWithin(redact.MaskText(visible.ClipWithin(text, limit+longestSecret)), limit)
}

// quoteWithin returns the start of a JSON text as a JSON string of at most limit bytes.
func quoteWithin(text jsontext.Value, limit int) jsontext.Value {
	for keep := limit; ; {
		quoted := wire.Quote(visible.ClipWithin(string(text[:min(len(text), keep+1)]), keep))
		if len(quoted) <= limit {
			return quoted
		}
		keep = min(keep-1, keep*limit/len(quoted))
	}
}

// summarize returns the masked start of a result, without reading all of a large one.
func summarize(result wire.Object) string {
	const enough = 2048
	for _, field := range [...]string{"content", "structuredContent", "contents", "messages", "completion", "inputRequests"} {
		start := result.Get(field)
		if len(start) > enough {
			start, _ = wire.Repair(start[:enough])
		}
		if len(start) <= len("[]") {
			continue
		}
		start, _ = redact.Mask(start)
		if field == "content" {
			if text := content.ResultText(wire.Object{{Name: field, Value: start}}); text != "" {
				return visible.ClipWithin(text, maxSummary)
			}
		}
		return visible.ClipWithin(string(start), maxSummary)
	}
	return ""
}

// describe fills in a record's summary and error. The error is cleaned whole and then shortened, so that no secret is cut out of recognition.
func (c *call) describe(record *audit.Record, p plan, answer *Answer) {
	echoes, secrets := echoesOf(record, c.recordedOf(p), c.notSecret(p.target)), p.secrets()
	clean := func(text string) string { return echoes.Text(secrets.Text(text)) }
	var ours, theirs string
	switch refused := answer.refusal; {
	case refused != nil && refused.Cause == nil:
		ours = refused.Message
	case refused != nil:
		ours = refused.Cause.Error()
		if failure, ok := errors.AsType[*upstream.Failure](refused.Cause); ok {
			theirs = p.filters.errorBody(echoes.CutText(secrets.CutText(failure.Body())))
		}
	case answer.Error != nil:
		ours = answer.Error.Error()
	default:
		if start, cut := strings.CutSuffix(summarize(answer.Result), visible.Ellipsis); cut {
			record.Summary = echoes.CutText(start) + visible.Ellipsis
		} else {
			record.Summary = echoes.Text(start)
		}
		if answer.code == audit.OutcomeToolError {
			theirs = echoes.Text(cmp.Or(content.ResultText(answer.Result), string(answer.Result.Get("structuredContent")), record.Summary))
		}
	}
	if theirs = unwrapError(theirs); theirs != "" && ours != "" {
		ours += ": "
	}
	record.Error = keepCause(maskError(clean(ours))+maskError(clean(theirs)), maxError)
}

// maskError masks JSON by its members' names too.
func maskError(text string) string {
	if value := jsontext.Value(text); (value.Kind() == '{' || value.Kind() == '[') && value.IsValid() {
		value, _ = redact.Mask(value)
		return string(value)
	}
	return strings.ToValidUTF8(redact.MaskText(text), "")
}

// echoesOf returns a remover of the values that were masked in a record's arguments. An
// upstream may repeat a password in a sentence, where nothing else shows it to be one.
func echoesOf(record *audit.Record, arguments jsontext.Value, notSecret []string) *redact.Secrets {
	if !record.ArgumentsMasked {
		return nil
	}
	const longest, most = 4096, 64 // These bound the work that a caller can cause.
	masked, _ := redact.Mask(arguments, notSecret...)
	kept := map[string]int{}
	wire.MapStrings(masked, func(text string) string { kept[text]++; return text })
	var hidden []string
	wire.MapStrings(arguments, func(text string) string {
		if kept[text]--; kept[text] < 0 && len(text) <= longest && len(hidden) < most {
			hidden = append(hidden, text)
		}
		return text
	})
	return redact.NewSecrets(hidden...)
}
