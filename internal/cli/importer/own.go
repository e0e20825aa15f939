package importer

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/config/file/tree"
)

// adapted are the keys of the gateway's own entry that clients also have, or that can hold a credential.
// The builder reads these. Every other key is read as the configuration reads it.
var adapted = []string{"id", "url", "description", "enabled", "transport", "headers", "query", "auth", "timeout", "allow_tools"}

// ownKeys reads the rest of the gateway's own keys, and leaves out whatever would make the server invalid.
func (b *builder) ownKeys(node, auth *tree.Node) error {
	skip := slices.Clone(adapted)
	if _, isURL := node.Scalar(); isURL {
		node = &tree.Node{Kind: tree.Map}
	}
	if tools := field(node, "tools"); tools != nil && tools.Kind != tree.Map { // A client's list, and not the gateway's mapping.
		skip = append(skip, "tools")
	}
	if _, ok := config.ParseEnum[config.Network](text(node, "network")); !ok { // The one that its address needs stays.
		skip = append(skip, "network")
	}
	document := field(node, "openapi")
	isREST := document != nil && document.Kind == tree.String
	if !isREST { // Another program's key of that name.
		skip = append(skip, "openapi")
	}
	own := b.respell(node, reflect.TypeFor[config.Server](), skip...)
	if auth != nil {
		own.Fields = append(own.Fields, tree.Field{Name: "auth", Value: auth})
	}
	// An empty list, unlike none, takes everything away in an update.
	for key, list := range map[string]*[]string{"read_only_tools": &b.Server.ReadOnlyTools, "allow_prompts": &b.Server.AllowPrompts, "allow_resources": &b.Server.AllowResources} {
		if own.Get(key) != nil {
			*list = []string{}
		}
	}
	leftOut, err := configfile.MergeServer(&b.Server, own)
	for _, problem := range leftOut {
		// Without one of these keys an API would be taken for an MCP server, or be open wider than its author meant.
		if key := problem.Path[:strings.IndexAny(problem.Path+".", ".[")]; isREST && slices.Contains([]string{"openapi", "include_tags", "include_paths", "fixed"}, key) {
			return errors.New(problem.String())
		}
		b.note("left out %s", problem)
	}
	return err
}

// respell returns what node has of the type t, with t's own spelling of each key.
func (b *builder) respell(node *tree.Node, t reflect.Type, skip ...string) *tree.Node {
	b.read[node] = true
	if list, ok := node.Scalar(); ok && t.Kind() == reflect.Slice && strings.Contains(list, ",") {
		items := &tree.Node{Kind: tree.List}
		for _, item := range texts(node, ",") {
			items.Items = append(items.Items, &tree.Node{Kind: tree.String, Text: item})
		}
		return items
	}
	if node == nil || node.Kind != tree.Map || t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
		return node
	}
	own := &tree.Node{Kind: tree.Map}
	b.read[node] = false
	if t.Kind() == reflect.Map {
		for _, f := range node.Fields {
			// An entry that has only a client's keys, such as Codex's for a tool, declares nothing.
			if value := b.respell(f.Value, t.Elem()); len(value.Fields) > 0 || len(f.Value.Fields) == 0 {
				own.Fields = append(own.Fields, tree.Field{Name: f.Name, Value: value})
			}
		}
		return own
	}
	for i, key := range config.KeyNames(t) {
		if value := field(node, fold(key)); value != nil && !slices.Contains(skip, key) {
			own.Fields = append(own.Fields, tree.Field{Name: key, Value: b.respell(value, t.Field(i).Type)})
		}
	}
	// A misspelt restriction is passed on to be refused, since its tool must not be allowed without it.
	for _, f := range node.Fields {
		if _, seen := b.read[f.Value]; !seen && t == reflect.TypeFor[config.Tool]() && config.ExplainUnknownKey(t, f.Name).Meant != "" {
			own.Fields, b.read[f.Value] = append(own.Fields, f), true
		}
	}
	return own
}

// query reads the credentials that are sent in the URL's query.
func (b *builder) query(node *tree.Node) {
	if node = field(node, "query"); node == nil {
		return
	}
	for _, f := range node.Fields {
		value, ok := f.Value.Scalar()
		if !ok || value == "" {
			continue
		}
		if b.setQuery(f.Name, value) == nil {
			b.read[f.Value] = true
		}
	}
}

func (b *builder) setQuery(name, value string) error {
	reference, err := b.secretValue(name, value)
	if err != nil {
		return err
	}
	if b.Server.Query == nil {
		b.Server.Query = map[string]string{}
	}
	b.Server.Query[name] = reference
	return nil
}

// otherSections names what a file of the gateway's own has beside its servers.
func otherSections(root *tree.Node) (names []string) {
	if servers := root.Get("servers"); servers == nil || servers.Kind != tree.List {
		return nil
	}
	for _, key := range config.KeyNames(reflect.TypeFor[config.Document]()) {
		if key != "servers" && !root.Get(key).Absent() {
			names = append(names, key)
		}
	}
	return names
}
