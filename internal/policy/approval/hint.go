package approval

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// similarRequestHint points out the latest open request that the call seems to be a rewording of, an approved one first.
func (l *lookup) similarRequestHint(ctx context.Context, own *record) string {
	earlier := l.index.Entries[:max(0, slices.IndexFunc(l.index.Entries, func(other indexEntry) bool { return other.ID == own.Request.ID }))]
	tool := l.call.toolKey()
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(other indexEntry) bool { return other.Tool != tool })
	var nearest *record
	for _, other := range earlier[max(0, len(earlier)-maxRelatedReads):] {
		r, err := l.load(ctx, other.ID)
		if err != nil { // The answer is right without a hint.
			continue
		}
		status := r.Request.statusAt(l.now)
		if (status == Approved || status == Pending && (nearest == nil || nearest.Request.Status != Approved)) && l.call.rewords(r) {
			nearest = r
		}
	}
	if nearest == nil {
		return ""
	}
	return l.explainMismatch(nearest) + " "
}

// rewords reports whether the call plausibly means the same as a request. Each argument in which they
// differ must be spelled another way or, beside one that agrees, be a remark or an option that one leaves out.
func (c *boundCall) rewords(r *record) bool {
	names, total := c.differences(r)
	asked, _ := wire.ParseObject(r.Request.Arguments)
	return !slices.ContainsFunc(names, func(name string) bool {
		a, b := asked.Get(name), c.canonical.Get(name)
		if a == nil && b == nil { // Its name is masked or cut.
			return true
		}
		if a != nil && b != nil && sameButForSpelling(a, b) {
			return false
		}
		return len(names) == total || !isRemark(name) && (a != nil || !isOption(b)) && (b != nil || !isOption(a))
	})
}

// sameButForSpelling holds for 5, 5.0 and "5", and for texts that differ in case or white space.
func sameButForSpelling(a, b jsontext.Value) bool {
	plain := func(v jsontext.Value) string {
		text, isText := wire.Unquote(v)
		if !isText {
			text = string(v)
		}
		if whole, fraction, _ := strings.Cut(text, "."); v.Kind() == '0' && strings.Trim(fraction, "0") == "" {
			return whole
		}
		return strings.Join(strings.Fields(text), " ")
	}
	return strings.EqualFold(plain(a), plain(b))
}

// isRemark reports the arguments that a model words afresh each time, and that do not say what is acted on.
func isRemark(name string) bool {
	return slices.ContainsFunc([]string{"note", "reason", "comment", "message", "description", "summary", "explanation", "justification"},
		func(word string) bool { return strings.HasSuffix(strings.ToLower(name), word) })
}

func isOption(v jsontext.Value) bool {
	return slices.Contains([]string{"true", "false", "null", `""`, "[]", "{}"}, string(v))
}

const maxNamed = 10

// explainMismatch says why another request of the caller's does not cover the call.
func (l *lookup) explainMismatch(r *record) string {
	about := fmt.Sprintf("Your %s request %s", r.Request.Status, r.Request.ID)
	if r.Request.Execution != "" {
		return fmt.Sprintf("%s is for step %s of workflow %s (execution %s), and serves no other call.", about, r.Request.Step, r.Request.Workflow, r.Request.Execution)
	}
	if r.Request.Server != l.call.Server || r.Tool != "" && r.Tool != l.call.toolKey() {
		return fmt.Sprintf("%s is for another tool, %s.", about, r.Request.Tool)
	}
	names, _ := l.call.differences(r)
	if len(names) == 0 && (r.Request.Answers != nil || l.call.Answers != nil) {
		return about + " differs from this one in the answer that the server is to be given."
	}
	if len(names) == 0 && r.Request.Run != l.call.maskText(l.call.Run, maxRunName) {
		return about + " was made in another run, and does not apply in this one."
	}
	if len(names) == 0 {
		return about + " no longer applies, because the tool's definition or its server has changed since."
	}
	listed := make([]string, 0, maxNamed+1)
	for _, name := range names[:min(len(names), maxNamed)] {
		listed = append(listed, strconv.Quote(name))
	}
	if len(names) > maxNamed {
		listed = append(listed, fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	return fmt.Sprintf("%s differs from this call in %s. If you meant that call, repeat it with exactly its arguments.", about, strings.Join(listed, ", "))
}
