package broker

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// arguments are those of all three tools.
type arguments struct {
	Server    string         `json:"server"`
	Tool      string         `json:"tool"`
	Query     string         `json:"query"`
	Offset    jsontext.Value `json:"offset"`
	Arguments jsontext.Value `json:"arguments"`
}

// A form is how one of the three tools is called.
type form struct {
	tool    string
	takes   []string
	example string
}

var forms = map[string]form{
	toolList:   {toolList, []string{"server", "query", "offset"}, `{"query": "WHAT YOU WANT TO DO", "server": "SERVER", "offset": 0}, where each is optional`},
	toolSchema: {toolSchema, []string{"server", "tool"}, `{"server": "SERVER", "tool": "TOOL"}`},
	toolCall:   {toolCall, []string{"server", "tool", "arguments"}, `{"server": "SERVER", "tool": "TOOL", "arguments": {"NAME": VALUE}}, with all of the tool's own arguments inside "arguments"`},
}

func (f form) invalid(why string) error {
	return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: %s. Nothing was sent. Call %s with %s.", why, f.tool, f.example)
}

// read returns a call's arguments, and refuses a call of which some part would go unused.
func (f form) read(raw jsontext.Value, maxDepth int) (given arguments, _ error) {
	if raw != nil && wire.Unmarshal(raw, &given) != nil {
		return given, f.invalid("they must be an object in which server, tool and query are strings")
	}
	// Small models often send the arguments as a string of JSON. It gets the same strict parse.
	if text, ok := wire.Unquote(given.Arguments); ok && f.tool == toolCall {
		if given.Arguments = jsontext.Value(strings.TrimSpace(text)); !wire.IsStrict(given.Arguments, maxDepth) {
			return given, f.invalid("arguments must be a JSON object")
		}
	}
	if kind := given.Arguments.Kind(); f.tool == toolCall && kind != 0 && kind != 'n' && kind != '{' {
		return given, f.invalid("arguments must be a JSON object")
	}
	if unused := f.unused(raw, given); len(unused) > 0 {
		return given, f.invalid(f.tool + " does not take " + strings.Join(unused, ", "))
	}
	if f.tool != toolList && (given.Server == "" || given.Tool == "") {
		return given, f.invalid("server and tool are required; find them with " + toolList)
	}
	return given, nil
}

// unused quotes the first few names whose values the tool would lose.
func (f form) unused(raw jsontext.Value, given arguments) (names []string) {
	const few = 5
	root, _ := wire.ParseNode(raw)
	passed := 0
	for key, value := range root.Members() {
		name := string(key.Text())
		if slices.Contains(f.takes, name) {
			continue
		}
		// Each comparison reads the arguments again, so their number is bounded.
		if passed < maxSpare && f.losesNothing(name, value, given) {
			passed++
		} else if names = append(names, fmt.Sprintf("%.64q", name)); len(names) == few {
			break
		}
	}
	return names
}

// maxSpare is how many empty or repeated members a call may have beside those that it needs.
const maxSpare = 32

// otherWords are what callers write for "arguments".
var otherWords = []string{"arguments", "args", "params", "parameters", "input", "kwargs", "tool_args", "tool_arguments", "tool_input"}

// losesNothing reports whether a member that the tool does not take is empty, or repeats what it does take.
// Beside a call, an empty value under any other name may be meant for the tool, as a title to be cleared is.
func (f form) losesNothing(name string, value wire.Node, given arguments) bool {
	switch {
	case f.tool != toolCall:
		return isEmpty(value)
	case slices.Contains(otherWords, strings.ToLower(name)) && (isEmpty(value) || sameJSON(value.Raw(), given.Arguments)):
		return true
	case slices.Contains(forms[toolList].takes, name) && isEmpty(value) && given.Arguments != nil:
		return true // from a client that has one type for the arguments of all three tools
	}
	inner, _ := wire.ParseNode(given.Arguments)
	return sameJSON(value.Raw(), inner.Get(name).Raw())
}

func isEmpty(value wire.Node) bool {
	return value.IsContainer() && value.Len() == 0 || slices.Contains([]string{`null`, `""`, `"{}"`, `0`}, string(value.Raw()))
}

func sameJSON(a, b jsontext.Value) bool {
	a, errA := wire.Canonical(a)
	b, errB := wire.Canonical(b)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
