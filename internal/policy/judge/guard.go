package judge

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
)

// A guard is a key of a tool's entry that names arguments.
type guard struct {
	key    string
	names  []string
	isText bool // it takes nothing else
}

func guardsOf(entry config.Tool) [3]guard {
	return [...]guard{{"paths", entry.Paths, true}, {"targets", entry.Targets, true}, {"destinations", entry.Destinations, false}}
}

func (g guard) takes() string {
	if g.isText {
		return "a text argument"
	}
	return "an argument"
}

// IsGuarded reports whether a tool's entry, or a rule that names the tool, inspects any of its arguments.
func IsGuarded(rules *policy.Policy, server *config.Server, name string) bool {
	entry := server.Tools[name]
	return len(entry.Paths)+len(entry.Targets)+len(entry.NotSecret) > 0 || entry.Destinations != nil ||
		server.IsREST() && (entry.Fixed != nil || server.Fixed != nil || slices.Contains(server.ReadOnlyTools, name)) || len(rules.ArgumentsInRules(server.ID, name)) > 0
}

// Unguarded says why a tool is withheld because none of the names in its paths, its targets or its destinations
// is an argument that it takes. The guard would check nothing. It returns "" if the tool may be served.
// So is one that lacks an argument which its entry fixes: the model would choose what the operator meant to.
// And so is a DELETE that is declared a read, as it may have been under another method.
func Unguarded(server *config.Server, tool *catalog.Served) string {
	if tool = tool.For(server); tool.Operation != nil && tool.Operation.Method == http.MethodDelete && slices.Contains(server.ReadOnlyTools, tool.Name) {
		return "it is in read_only_tools, and its method is DELETE"
	}
	for _, m := range config.FixedValues(server.Tools[tool.Name].Fixed) {
		if compiled, _, err := tool.InputSchema(); err == nil && tool.Operation != nil && tool.Operation.Fixed().Get(m.Name) == nil {
			return fmt.Sprintf("its fixed names %s, which it does not take; %s", m.Name, argumentsOf(compiled))
		}
	}
	for _, g := range guardsOf(server.Tools[tool.Name]) {
		if len(g.names) == 0 {
			continue
		}
		compiled, _, err := tool.InputSchema()
		if err == nil && !slices.ContainsFunc(g.names, func(name string) bool { return compiled.Find(name, g.isText) != schema.Absent }) {
			return fmt.Sprintf("none of its %s (%s) is %s in its schema, so they would guard nothing; %s", g.key, strings.Join(g.names, ", "), g.takes(), argumentsOf(compiled))
		}
	}
	return ""
}

// GuardWarnings names each argument that the tool's entry or a rule about it inspects, and that its schema does not have.
// unsure has those of which the schema says nothing, since it leaves its names open, and the DestinationWarnings.
func GuardWarnings(rules *policy.Policy, server *config.Server, tool *catalog.Served) (warnings, unsure []string) {
	if !IsGuarded(rules, server, tool.Name) {
		return nil, nil
	}
	entry, ruled := server.Tools[tool.Name], rules.ArgumentsInRules(server.ID, tool.Name)
	compiled, _, err := tool.For(server).InputSchema()
	if err != nil {
		return nil, nil // It is withheld, and shown with that reason.
	}
	warn := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(warnings, text) {
			warnings = append(warnings, text)
		}
	}
	if fault := tool.FixedFault(server); fault != "" {
		warn("%s", fault)
	}
	for _, g := range guardsOf(entry) {
		for _, name := range g.names {
			switch compiled.Find(name, g.isText) {
			case schema.Absent:
				warn("%s names %s, which is not %s in its schema; %s", g.key, name, g.takes(), argumentsOf(compiled))
			case schema.Unlisted:
				unsure = append(unsure, fmt.Sprintf("%s names %s, which its schema does not list; that holds only if the server takes this name", g.key, name))
			case schema.Declared:
			}
		}
	}
	absent := func(name string) bool { return compiled.Find(name, false) == schema.Absent }
	for _, name := range entry.NotSecret {
		if absent(name) {
			warn("not_secret names %s, which is not in its schema; %s", name, argumentsOf(compiled))
		}
	}
	for _, use := range ruled {
		// A policy about several tools may read one argument for each.
		missing := slices.DeleteFunc(slices.Clone(use.Arguments), func(name string) bool { return !absent(name) })
		for i := 0; i < len(missing) && (!use.IsShared || len(missing) == len(use.Arguments)); i++ {
			warn("rule %s reads %s, which is not in its schema; %s", use.Rule, missing[i], argumentsOf(compiled))
		}
	}
	return warnings, append(unsure, DestinationWarnings(server, tool)...)
}

// DestinationWarnings says how the tool's declared destinations may exempt a call that sends data elsewhere.
func DestinationWarnings(server *config.Server, tool *catalog.Served) []string {
	declared := server.Tools[tool.Name].Destinations
	if declared == nil {
		return nil
	}
	definition, _ := wire.ParseObject(tool.For(server).Definition)
	return recipient.Read(definition).Warnings(declared, slices.Contains(server.ReadOnlyTools, tool.Name))
}

func argumentsOf(compiled *schema.Schema) string {
	const longest = 200
	if names := compiled.Arguments(); len(names) > 0 {
		return "its arguments are " + visible.Clip(strings.Join(names, ", "), longest)
	}
	return "it takes no arguments"
}
