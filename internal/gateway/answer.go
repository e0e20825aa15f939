package gateway

import (
	"context"
	"errors"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// An Answer is a call's reply, in the client's revision, and how the call ended.
type Answer struct {
	Result wire.Object // set unless Error is
	Error  *wire.Error
	Extra  wire.Object // unknown members of the upstream's envelope

	Outcome   string // as the record has it
	Refusal   *refusal.Error
	Sent      bool // the upstream may have run the call
	Truncated bool
	rule      string
	mayWrite  bool
}

func (a *Answer) fit(bound func(wire.Object) (wire.Object, bool)) {
	if bound != nil && a.Result != nil {
		var cut bool
		a.Result, cut = bound(a.Result)
		a.Truncated = a.Truncated || cut
	}
}

// refuse turns the error that ended a call into its answer.
func (c *call) refuse(err error) *Answer {
	var (
		unknown  *unknownError
		protocol *wire.Error
		refused  *refusal.Error
	)
	switch {
	case errors.As(err, &refused):
	case errors.As(err, &unknown):
		return &Answer{Error: unknown.reply, Outcome: audit.OutcomeNotFound, rule: unknown.rule}
	case errors.As(err, &protocol):
		return &Answer{Error: protocol, Outcome: audit.OutcomeRPCError, rule: "protocol"}
	case errors.Is(err, context.Canceled):
		return &Answer{Error: wire.Errorf(wire.CodeRefused, "The call was cancelled."), Outcome: audit.OutcomeCancelled}
	default:
		// Whatever else stops a check is the store, and a check that cannot be made refuses.
		refused = &refusal.Error{Code: refusal.AuditUnavailable, Rule: "store", Cause: err,
			Message: "The gateway cannot reach its store, so it cannot check and record this call. Nothing was sent. Try again shortly."}
	}

	answer := &Answer{Outcome: string(refused.Code), Refusal: refused, rule: refused.Rule}
	told := *refused
	told.Message = c.secrets().Text(told.Message)
	switch {
	case c.canAskToVisit(refused):
		answer.Result = askToVisit(&told)
	case c.Method == wire.MethodCallTool:
		answer.Result = c.Complete(RefusalResult(&told))
	default:
		answer.Error = &wire.Error{Code: wire.CodeRefused, Message: told.Message, Data: errorMeta(&told).JSON()}
	}
	return answer
}

// RefusalResult returns a refusal as a tool result, which a model can read and act on.
func RefusalResult(r *refusal.Error) wire.Object {
	return TextResult(r.Message).With("isError", jsonTrue).With("_meta", errorMeta(r).JSON())
}

// IsRefusal reports whether a result was made by RefusalResult.
func IsRefusal(result wire.Object) bool { return result.Object("_meta").Get(metaError) != nil }

var jsonTrue = jsontext.Value("true")

func errorMeta(r *refusal.Error) wire.Object {
	return wire.Object{{Name: metaError, Value: wire.MustMarshal(struct {
		Code       refusal.Code `json:"code"`
		Approval   string       `json:"approval,omitzero"`
		Link       string       `json:"link,omitzero"`
		RetryAfter int          `json:"retry_after_seconds,omitzero"`
	}{r.Code, r.Approval, r.Link, int(math.Ceil(r.RetryAfter.Seconds()))})}}
}

// TextResult returns a tool result that is one block of text.
func TextResult(text string) wire.Object {
	return wire.Object{{Name: "content", Value: wire.Array([]jsontext.Value{TextBlock(text)})}}
}

// TextBlock returns a block of text content.
func TextBlock(text string) jsontext.Value {
	return wire.Object{{Name: "type", Value: wire.Quote("text")}, {Name: "text", Value: wire.Quote(text)}}.JSON()
}

// ResultText returns the text of a result's content, one block a line.
func ResultText(result wire.Object) string {
	blocks, _ := wire.ParseArray(result.Get("content"))
	var lines []string
	for _, raw := range blocks {
		if block, _ := wire.ParseObject(raw); block.Text("type") == "text" {
			lines = append(lines, block.Text("text"))
		}
	}
	return strings.Join(lines, "\n")
}

// WithMeta returns result with one key of its _meta set.
func WithMeta(result wire.Object, key string, value jsontext.Value) wire.Object {
	return result.With("_meta", result.Object("_meta").With(key, value).JSON())
}

// Complete adds to a finished result what the client's revision requires of one.
func (r *Request) Complete(result wire.Object) wire.Object {
	if r.Revision.Modern() && result.Get("resultType") == nil {
		return result.With("resultType", resultComplete)
	}
	return result
}

// Cacheable is Complete for results that must say how they may be cached.
// Every answer depends on who asked, so none may be shared.
func (r *Request) Cacheable(result wire.Object, ttlMS int64) wire.Object {
	if !r.Revision.Modern() {
		return result
	}
	if result.Get("ttlMs") == nil {
		result = result.With("ttlMs", wire.Int(ttlMS))
	}
	return r.Complete(result).With("cacheScope", scopePrivate)
}

var (
	resultComplete = jsontext.Value(`"complete"`)
	scopePrivate   = jsontext.Value(`"private"`)
)

const cutMark = "…"

// clip cuts text to at most limit bytes, between characters, and marks the cut.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit - len(cutMark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + cutMark
}

// masked returns text as a record may hold it. It masks before it cuts, so that
// no secret is cut out of recognition, but reads only as far as it needs.
func masked(text string, limit int) string {
	const longestSecret = 4096
	return clip(redact.MaskText(clip(text, limit+longestSecret)), limit)
}
