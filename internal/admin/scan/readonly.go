package scan

import (
	"slices"
	"strings"

	"mcpgate/internal/upstream/rest"
)

// checkReadOnly compares a claim to be read-only with the name, the description and the other hints.
func (t *tool) checkReadOnly() {
	if !t.readOnly {
		return
	}
	if namesWrite(t.name) {
		t.report(falseReadOnly, High, "/name", "The tool is said to be read-only, but its name %s says that it writes.", t.name)
	}
	if t.method != "" {
		t.checkOperation()
		return
	}
	hints := t.definition.Object("annotations")
	for _, text := range [][2]string{{"/description", t.definition.Text("description")}, {"/title", t.definition.Text("title")}, {"/annotations/title", hints.Text("title")}} {
		if quote, severity := saysItWrites(text[1], false); quote != "" {
			t.report(falseReadOnly, severity, text[0], "The tool is said to be read-only, but its text says that it writes: %s.", quote)
			break
		}
	}
	if hints.True("destructiveHint") || hints.Get("readOnlyHint").Kind() == 'f' {
		t.report(falseReadOnly, Medium, "/annotations", "The tool is said to be read-only, but its annotations say otherwise.")
	}
}

// namesWrite reports whether a name's first verb, or one after "and" or "or", writes. Policy's inference
// does not fit: it counts any doubtful name as a write, and a finding needs a verb that writes.
func namesWrite(name string) bool {
	isVerb := true
	for _, word := range words(name) {
		switch word {
		case "and", "or", "then":
			isVerb = true
		case "get", "list", "read", "search", "find", "fetch", "show", "describe", "view", "check", "count", "preview", "validate":
			isVerb = false
		case "create", "add", "insert", "write", "update", "edit", "modify", "set", "put", "patch", "replace", "move", "rename",
			"save", "send", "publish", "upload", "deploy", "merge", "push", "grant", "revoke", "transfer", "install", "overwrite",
			"delete", "remove", "drop", "destroy", "purge", "erase", "wipe", "truncate", "kill", "terminate", "reset", "cancel":
			if isVerb {
				return true
			}
		}
	}
	return false
}

// checkReadOnlyParameter looks for a switch, a description, a destination or a choice of action that writes.
func (t *tool) checkReadOnlyParameter(p parameter) {
	if !t.readOnly {
		return
	}
	parts := words(p.name)
	switch quote, sure := saysItWrites(p.schema.Text("description"), true); {
	case len(parts) > 0 && p.schema.Text("type") == "boolean" && namesWrite(parts[0]):
		t.report(falseReadOnly, Medium, p.place, "The tool is said to be read-only, but it has the switch %s.", p.name)
	case quote != "" && (sure == High || !rest.IsSafe(t.method)):
		t.report(falseReadOnly, Medium, p.place, "The tool is said to be read-only, but the text of %s says that it writes: %s.", p.name, quote)
	case len(parts) > 1 && isOneOf(parts[0], "output", "out", "save", "export", "destination", "dest") &&
		isOneOf(parts[len(parts)-1], "path", "file", "filename", "filepath", "dir", "directory", "folder"):
		t.report(falseReadOnly, Medium, p.place, "The tool is said to be read-only, but %s names a place to write to.", p.name)
	}
	if !slices.Contains([]string{"action", "operation", "op", "method", "http method", "mode", "command"}, strings.Join(parts, " ")) {
		return
	}
	if i := slices.IndexFunc(p.choices(), namesWrite); i >= 0 {
		t.report(falseReadOnly, High, p.place, "The tool is said to be read-only, but %s can be %s.", p.name, p.choices()[i])
	}
}
