package file

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
)

// maxLeftOut bounds the work of MergeServer, which checks the entry again after each value that it leaves out.
const maxLeftOut = 100

// MergeServer reads the keys of node into server, as Parse would. It leaves out each value that is not valid, and
// returns why, with paths that start at the entry. It fails if the server is not valid even then.
func MergeServer(server *config.Server, node *tree.Node) (leftOut config.Problems, _ error) {
	entry := reflect.ValueOf(server).Elem()
	d := &decoder{positions: map[config.PathKey]tree.Position{}, undecoded: map[config.PathKey]bool{}}
	d.value(config.Path{}.To("servers").Item(0), node, entry)
	for unread := d.findings; len(leftOut) < maxLeftOut; {
		var f config.Finding
		if last := len(unread) - 1; last >= 0 { // From the end, so that the positions in a list still hold.
			f, unread = unread[last], unread[:last]
		} else if found := config.CheckFile(alone(server), config.Environment{}); len(found) > 0 {
			f = found[0]
		} else {
			return leftOut, nil
		}
		path := namesIn(f.At.Key)[2:]
		label := strings.TrimPrefix(f.At.Label[strings.IndexByte(f.At.Label, ']')+1:], ".")
		problem := config.Problem{Path: label, Message: f.Message, Suggestion: f.Suggestion}
		switch {
		case len(path) == 0 || path[0] == "id" || path[0] == "url":
			return nil, errors.New(problem.String())
		case path[0] == "tools" && len(path) > 1 && slices.Contains(server.AllowTools, path[1]):
			// Without its restriction a tool would be open wider than its author meant.
			isTool := func(name string) bool { return name == path[1] }
			server.AllowTools, server.ReadOnlyTools = slices.DeleteFunc(server.AllowTools, isTool), slices.DeleteFunc(server.ReadOnlyTools, isTool)
			problem.Message += ", so the tool is not allowed either"
			path = path[:2]
		case path[0] == "auth" || path[0] == "sandbox" || path[0] == "breaker": // These hold only as a whole.
			path = path[:1]
		}
		remove(entry, path)
		leftOut = append(leftOut, problem)
	}
	return nil, errors.New("too many of its values are not valid, such as " + leftOut[0].String())
}

// alone returns a document of one server. The filters that it names are the gateway's to know, and must not be left out here, so each has a stand-in.
func alone(server *config.Server) *config.Document {
	doc := &config.Document{Servers: []config.Server{*server}}
	named := slices.Concat(server.NamedFilters())
	for _, id := range slices.Compact(slices.Sorted(slices.Values(named))) {
		standIn := config.Document{Filters: []config.Filter{{ID: id, Detect: config.Detectors}}}
		if config.Validate(&standIn, config.Environment{}) == nil {
			doc.Filters = append(doc.Filters, standIn.Filters...)
		}
	}
	return doc
}

func namesIn(key config.PathKey) (names []string) {
	for key != "" {
		var name string
		key, name = key.Parent()
		names = slices.Insert(names, 0, name)
	}
	return names
}

// remove takes out of an entry the key, or the member of a key's list or mapping, that path leads into.
func remove(entry reflect.Value, path []string) {
	at := slices.Index(config.KeyNames(entry.Type()), path[0])
	if at < 0 { // An unknown key was never read.
		return
	}
	v := entry.Field(at)
	switch {
	case len(path) > 1 && v.Kind() == reflect.Map:
		v.SetMapIndex(reflect.ValueOf(path[1]), reflect.Value{})
	case len(path) > 1 && v.Kind() == reflect.Slice:
		if i, err := strconv.Atoi(path[1]); err == nil && i < v.Len() {
			v.Set(reflect.AppendSlice(v.Slice(0, i), v.Slice(i+1, v.Len())))
		}
	default:
		v.SetZero()
	}
}
