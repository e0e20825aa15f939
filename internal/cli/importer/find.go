package importer

import (
	"slices"
	"strings"

	"mcpgate/internal/config/file/tree"
)

// An entry is one server as a file has it.
type entry struct {
	name string // "" if it has none
	line int
	node *tree.Node
}

// findEntries returns the entries of every list of servers in a file, and whether it has such a list.
func findEntries(root *tree.Node) (entries []entry, found bool) {
	var search func(node *tree.Node, takesServers bool)
	search = func(node *tree.Node, takesServers bool) {
		for _, item := range node.Items {
			search(item, false)
		}
		for _, f := range node.Fields {
			if isList(f, takesServers) {
				entries, found = append(entries, entriesOf(f.Value)...), true
			} else {
				search(f.Value, strings.Contains(fold(f.Name), "mcp"))
			}
		}
	}
	search(root, true)
	if found {
		return entries, true
	}
	// The file may be the list itself.
	entries = entriesOf(root)
	return entries, isEntry(root) || slices.ContainsFunc(entries, func(e entry) bool { return field(e.node, urlKeys...) != nil || field(e.node, "command") != nil })
}

func isList(f tree.Field, takesServers bool) bool {
	switch fold(f.Name) {
	case "mcpservers", "proxyservers", "contextservers":
		return true
	case "servers": // Deeper in a file it is more likely a database's or a proxy's.
		return takesServers
	case "mcp", "extensions": // OpenCode's and Goose's lists. Other clients keep settings there, or a list one level down.
		return takesServers && !isEntry(f.Value) && field(f.Value, "servers", "mcpservers") == nil &&
			slices.ContainsFunc(f.Value.Fields, func(f tree.Field) bool { return isEntry(f.Value) })
	}
	return strings.HasSuffix(f.Name, ".mcpServers") // in an editor's settings, such as amp.mcpServers
}

// isEntry tells one server's entry from a mapping of them, in which a server may be called anything.
func isEntry(node *tree.Node) bool {
	_, hasURL := field(node, urlKeys...).Scalar()
	command := field(node, "command")
	if hasURL || command != nil && (command.Kind != tree.Map || field(command, "path") != nil) || fold(text(node, "type", "transport")) == "stdio" {
		return true
	}
	inner := field(node, "transport", "connection", "params")
	return inner != nil && (inner == field(node, "transport") || text(node, nameKeys...) != "") && isEntry(inner)
}

func entriesOf(list *tree.Node) (entries []entry) {
	if isEntry(list) { // one entry, without its dash
		return []entry{{text(list, nameKeys...), list.Line, list}}
	}
	for _, f := range list.Fields {
		entries = append(entries, entry{f.Name, f.Line, f.Value})
	}
	for _, item := range list.Items {
		if len(item.Fields) == 1 && item.Fields[0].Value.Kind == tree.Map { // - name: {url: ...}
			entries = append(entries, entriesOf(item)...)
		} else if !item.Absent() {
			entries = append(entries, entry{text(item, nameKeys...), item.Line, item})
		}
	}
	return entries
}

var (
	nameKeys = []string{"id", "name", "servername", "serverlabel"}
	urlKeys  = []string{"httpurl", "url", "endpoint", "serverurl", "uri", "baseurl"}
)

// fold makes allow_tools, allowTools and allow-tools one key.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

// field returns the value of the first of the folded keys that node has, or nil.
func field(node *tree.Node, keys ...string) *tree.Node {
	if node == nil {
		return nil
	}
	for _, key := range keys {
		for _, f := range slices.Backward(node.Fields) {
			if fold(f.Name) == key && !f.Value.Absent() {
				return f.Value
			}
		}
	}
	return nil
}

func text(node *tree.Node, keys ...string) string {
	value, _ := field(node, keys...).Scalar()
	return strings.TrimSpace(value)
}

// texts returns the scalars of a list, or the parts of one scalar between any of the separators.
func texts(node *tree.Node, separators string) (values []string) {
	if one, ok := node.Scalar(); ok {
		return strings.FieldsFunc(one, func(r rune) bool { return strings.ContainsRune(separators, r) })
	}
	if node == nil {
		return nil
	}
	for _, item := range node.Items {
		if value, ok := item.Scalar(); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}
