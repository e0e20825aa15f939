//go:build interop

package differential_test

import (
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A pair is what one step gave directly and through the gateway.
type pair struct {
	step            step
	direct, through observation

	allowed      []string // the tools that the entry allows
	modernServer bool
	// eras is whether the client speaks 2026-07-28 to the gateway, and an older revision to the server itself.
	eras bool
}

// A difference is a row of the table in docs/protocol.md. Its erase takes it out of a pair, and reports
// whether it was there. It leaves alone what is not just as the row says, which then fails the test.
type difference struct {
	name  string
	erase func(*pair) bool
}

var differences = []difference{
	{"Server name", serverName},
	{"Revision", revision},
	{"Capabilities", capabilities},
	{"Cache hints", cacheHints},
	{"Listed tools", listedTools},
	{"Unknown tool", unknownTool},
	{"Invalid arguments", invalidArguments},
	{"Task-only tool", taskOnlyTool},
	{"Question from a 2026-07-28 server", questionFromModernServer},
	{"Question for a 2026-07-28 client", questionForModernClient},
	{"Question that fails", failedQuestion},
}

func serverName(p *pair) (occurred bool) {
	const key = "io.modelcontextprotocol/serverInfo"
	if at(p.through.Result, "serverInfo")["name"] == "mcpgate" {
		return drop("serverInfo", p.direct.Result, p.through.Result)
	}
	for _, results := range [][2]object{{p.direct.Result, p.through.Result}, {p.direct.Task, p.through.Task}} {
		if at(results[1], "_meta", key)["name"] != "mcpgate" {
			continue
		}
		for _, result := range results {
			occurred = drop(key, at(result, "_meta")) || occurred
		}
	}
	return occurred
}

func revision(p *pair) bool {
	if !p.eras {
		return false
	}
	// 2026-07-28 has a type for each result, and keeps tasks out of definitions and capabilities.
	drop("resultType", p.direct.Result, p.through.Result)
	drop("execution", slices.Concat(tools(p.direct), tools(p.through))...)
	drop("tasks", at(p.direct.Result, "capabilities"))
	return drop("revision", p.direct.Result, p.through.Result)
}

func capabilities(p *pair) bool {
	direct, through := at(p.direct.Result, "capabilities"), at(p.through.Result, "capabilities")
	if direct == nil {
		return false
	}
	for name := range direct {
		drop("listChanged", at(direct, name))
		drop("subscribe", at(direct, name))
	}
	if p.through.Result["revision"] == legacy {
		drop("io.modelcontextprotocol/tasks", at(direct, "extensions")) // FastMCP names it where it has no meaning.
	}
	return within(direct, through) && drop("capabilities", p.direct.Result, p.through.Result)
}

// within reports whether each of a's capabilities, at any depth, is one of b's.
func within(a, b object) bool {
	for name := range a {
		if _, has := b[name]; !has || !within(at(a, name), at(b, name)) {
			return false
		}
	}
	return true
}

func cacheHints(p *pair) bool {
	direct, through := p.direct.Result, p.through.Result
	if through["cacheScope"] != "private" || direct["cacheScope"] == "private" && direct["ttlMs"] == through["ttlMs"] {
		return false
	}
	drop("ttlMs", direct, through)
	return drop("cacheScope", direct, through)
}

func listedTools(p *pair) bool {
	direct, _ := p.direct.Result["tools"].([]any)
	through, _ := p.through.Result["tools"].([]any)
	if direct == nil || through == nil {
		return false
	}
	before := len(direct) + len(through)
	direct = slices.DeleteFunc(direct, func(tool any) bool { return !slices.Contains(p.allowed, name(tool)) })
	through = slices.DeleteFunc(through, func(tool any) bool {
		offered := slices.ContainsFunc(direct, func(d any) bool { return name(d) == name(tool) })
		return strings.HasPrefix(name(tool), "mcpgate__") || p.step.Client == bare && !offered && slices.Contains(p.allowed, name(tool))
	})
	p.direct.Result["tools"], p.through.Result["tools"] = direct, through
	if p.modernServer {
		drop("execution", tools(p.direct)...) // Only its older list has that.
	}
	return len(direct)+len(through) < before
}

func unknownTool(p *pair) bool {
	return p.step.Method == "tools/call" && !slices.Contains(p.allowed, p.step.Name) &&
		p.direct.failed() && p.through.Error["code"] == -32602.0 && p.eraseAll()
}

func invalidArguments(p *pair) bool {
	return p.direct.failed() && at(p.through.Result, "_meta", "mcpgate/error")["code"] == "invalid_arguments" && p.eraseAll()
}

func taskOnlyTool(p *pair) (occurred bool) {
	direct, through := tools(p.direct), tools(p.through)
	for i := range min(len(direct), len(through)) {
		if at(direct[i], "execution")["taskSupport"] == "required" && at(through[i], "execution")["taskSupport"] == "optional" {
			occurred = drop("execution", direct[i], through[i])
		}
	}
	return occurred || len(p.through.Questions) == 0 && p.worksOnlyThrough()
}

func questionFromModernServer(p *pair) bool {
	return len(p.through.Questions) > 0 && p.worksOnlyThrough()
}

// The error must name the way out.
func questionForModernClient(p *pair) bool {
	return p.eras && p.step.asks && len(p.through.Questions) == 0 && p.through.failed() && p.through.holds("revision") && p.eraseAll()
}

func failedQuestion(p *pair) bool {
	return p.direct.failed() && p.through.failed() && p.step.wantExplained != nil && p.through.holds(p.step.wantExplained...) && p.eraseAll()
}

func (p *pair) worksOnlyThrough() bool {
	return p.direct.failed() && !p.through.failed() && p.step.wantThrough != nil && p.through.holds(p.step.wantThrough...) && p.eraseAll()
}

func (p *pair) eraseAll() bool {
	p.direct, p.through = observation{}, observation{}
	return true
}

// diff is what is left between the two. An empty _meta says nothing.
func (p *pair) diff() string {
	return cmp.Diff(p.direct, p.through, cmpopts.IgnoreMapEntries(func(member string, value any) bool {
		o, isObject := value.(object)
		return member == "_meta" && isObject && len(o) == 0
	}))
}

// at returns the object at a path of members, or nil.
func at(o object, path ...string) object {
	for _, member := range path {
		o, _ = o[member].(object)
	}
	return o
}

// drop deletes a member from objects, and reports whether any had it.
func drop(member string, objects ...object) (had bool) {
	for _, o := range objects {
		_, has := o[member]
		had = had || has
		delete(o, member)
	}
	return had
}

func tools(o observation) (tools []object) {
	listed, _ := o.Result["tools"].([]any)
	for _, tool := range listed {
		tools = append(tools, tool.(object))
	}
	return tools
}

func name(tool any) string { return tool.(object)["name"].(string) }
