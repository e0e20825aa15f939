package policy

import (
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A Source says where a tool's effect came from.
type Source string

// The sources, strongest first.
const (
	SourceSkill         Source = "skill"
	SourceReadOnlyTools Source = "read_only_tools"
	SourceDeclared      Source = "declared"
	SourceAnnotation    Source = "annotation"
	SourceName          Source = "name"
)

// Classify returns the most that a tool can do, and how that is known. Only a
// read whose source is SourceReadOnlyTools is checked as a read.
func Classify(server *config.Server, tool string, annotations jsontext.Value) (config.Effect, Source) {
	if slices.Contains(server.ReadOnlyTools, tool) {
		return config.EffectRead, SourceReadOnlyTools
	}
	if declared := server.Tools[tool].Effect; declared != "" {
		return declared, SourceDeclared
	}
	inferred := inferEffect(tool)
	if server.IsREST() && inferred == config.EffectRead { // No name shows that a GET changes nothing.
		inferred = config.EffectWrite
	}
	// Annotations are untrusted (MCP 2026-07-28, Tools, "Tool"), so they can raise an effect and never lower it.
	if stated := annotatedEffect(annotations); severity(stated) > severity(inferred) {
		return stated, SourceAnnotation
	}
	return inferred, SourceName
}

// severity orders effects. One that is not known counts as the worst.
func severity(effect config.Effect) int {
	switch effect {
	case "", config.EffectRead:
		return 0
	case config.EffectWrite:
		return 1
	}
	return 2
}

// annotatedEffect reads only the hints that are stated. By their defaults every tool would be destructive
// (MCP 2026-07-28, Schema Reference, "ToolAnnotations").
func annotatedEffect(annotations jsontext.Value) config.Effect {
	if len(annotations) == 0 {
		return config.EffectRead
	}
	hints, _ := wire.ParseObject(annotations)
	switch {
	case hints.True("destructiveHint"):
		return config.EffectDestructive
	case hints.Get("readOnlyHint").Kind() == 'f':
		return config.EffectWrite
	}
	return config.EffectRead
}

var (
	readVerbs        = []string{"get", "list", "read", "search", "find", "describe", "show", "view", "lookup"}
	destructiveVerbs = []string{
		"delete", "del", "drop", "merge", "overwrite", "remove", "rm", "rmdir", "unlink", "destroy", "purge", "erase",
		"wipe", "truncate", "terminate", "kill", "revoke", "reset", "prune", "uninstall", "discard", "clear", "flush",
		"evict", "expunge", "trash", "shred", "teardown", "deprovision", "deregister", "rollback", "revert",
	}
	// writeWords keep a name such as get_or_create or mark_read from reading as a read.
	writeWords = []string{
		"and", "or", "then", "create", "add", "set", "put", "post", "patch", "update", "upsert", "insert", "write",
		"edit", "modify", "replace", "send", "mark", "move", "rename", "save", "run", "exec", "execute", "apply",
		"submit", "publish", "upload", "sync", "toggle", "enable", "disable", "start", "stop", "cancel", "close",
		"resolve", "approve", "assign", "subscribe", "unsubscribe", "append", "push", "import", "share", "lock",
	}
)

// inferEffect guesses an effect from the whole words of a name. The verb is the first
// word, or the second if more follow, as in slack_list_channels.
func inferEffect(name string) config.Effect {
	words := Words(name)
	anyOf := func(words, among []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(among, word) })
	}
	switch {
	case anyOf(words, destructiveVerbs) && !onlyNamesMergeRequests(words):
		return config.EffectDestructive
	case len(words) == 0 || anyOf(words, writeWords):
		return config.EffectWrite
	case anyOf(words[:1], readVerbs) || len(words) > 2 && anyOf(words[1:2], readVerbs):
		return config.EffectRead
	}
	return config.EffectWrite
}

// onlyNamesMergeRequests recognizes GitLab's merge requests, whose "merge" is not a verb:
// list_merge_requests destroys nothing, and merge_merge_request does.
func onlyNamesMergeRequests(words []string) bool {
	for i, word := range words {
		noun := word == "merge" && i > 0 && i+1 < len(words) && strings.TrimSuffix(words[i+1], "s") == "request" &&
			slices.ContainsFunc(words[:i], func(verb string) bool { return slices.Contains(readVerbs, verb) })
		if !noun && slices.Contains(destructiveVerbs, word) {
			return false
		}
	}
	return true
}

// Words returns the lower-case words of a camelCase, snake_case, kebab or dotted name.
func Words(name string) []string {
	var words []string
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		letters, start := []rune(part), 0
		for i := 1; i < len(letters); i++ {
			// A word starts at the D of softDelete, and of DBDelete.
			if unicode.IsUpper(letters[i]) && (!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
				words, start = append(words, strings.ToLower(string(letters[start:i]))), i
			}
		}
		words = append(words, strings.ToLower(string(letters[start:])))
	}
	return words
}
