package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/config/file/tree"
)

// A decoder fills a Document from a file's tree, and goes on past what it cannot read.
type decoder struct {
	findings
	positions map[string]tree.Position // by path key
	unread    map[string]bool
}

// skip reports a value that cannot be decoded.
func (d *decoder) skip(at path, message, suggestion string) {
	d.unread[at.key] = true
	d.add(at, message, suggestion)
}

// addAt reports a place in the file that has no value of its own in the Document.
func (d *decoder) addAt(at path, position tree.Position, message, suggestion string) {
	at.key += pathSeparator + "#" + strconv.Itoa(len(d.findings))
	d.positions[at.key] = position
	d.add(at, message, suggestion)
}

func (d *decoder) value(at path, node *tree.Node, v reflect.Value) {
	switch {
	case node.Absent():
	case isRawJSON(v.Type()):
		d.rawJSON(at, node, v)
	case v.Kind() == reflect.Slice:
		d.list(at, node, v)
	case v.Kind() != reflect.Struct && v.Kind() != reflect.Map:
		d.scalar(at, node, v)
	case node.Kind == tree.List && len(node.Items) == 0 && at.key != "": // an empty mapping, as Lua and PHP write it
	case node.Kind != tree.Map:
		d.skip(at, "expected keys with values", mappingAdvice(v.Type()))
	case v.Kind() == reflect.Map:
		d.mapping(at, node, v)
	default:
		d.object(at, node, v)
	}
}

func mappingAdvice(t reflect.Type) string {
	if t.Kind() == reflect.Map {
		return "write one `name: value` a line, with no dashes"
	}
	return "write `key: value`, with a space after the colon; the keys are " + strings.Join(keyNames(t), ", ")
}

func keyNames(t reflect.Type) []string {
	var all []string
	for _, k := range keysOf(t) {
		all = append(all, k.name)
	}
	return all
}

func (d *decoder) object(at path, node *tree.Node, v reflect.Value) {
	known := keyNames(v.Type())
	for _, field := range node.Fields {
		name := field.Name
		if d.repeated(at, field) || at.key == "" && (name == "$schema" || strings.HasPrefix(name, "x-")) {
			continue
		}
		if !slices.Contains(known, name) {
			// What was meant is read all the same, so that one typo gives one problem.
			if name = d.unknownKey(at, field, v.Type()); name == "" || node.Get(name) != nil {
				continue
			}
		}
		here := at.to(name)
		d.positions[here.key] = field.Position
		d.value(here, field.Value, v.Field(slices.Index(known, name)))
	}
}

func (d *decoder) repeated(at path, field tree.Field) bool {
	if field.Repeated {
		first := d.position(at.to(field.Name).key)
		d.addAt(at.to(field.Name), field.Position, fmt.Sprintf("this key is already given on line %d", first.Line), "merge the two, or add the dash that starts a new entry")
	}
	return field.Repeated
}

const stdioAdvice = "put it behind HTTP with a bridge such as mcp-proxy or supergateway, and give the bridge's url with network: private"

// unknownKey reports a key, and returns the one that was probably meant, if any.
func (d *decoder) unknownKey(at path, field tree.Field, t reflect.Type) string {
	known := keyNames(t)
	message := "unknown key"
	if madeOf(fold(field.Name), ".$") { // Anything else may be a header line that strayed.
		message += " " + quote(field.Name)
	}
	meant := closest(field.Name, known)
	if synonym := synonymOf(field.Name); slices.Contains(known, synonym) {
		meant = synonym
	}
	suggestion := "the keys here are " + strings.Join(known, ", ")
	switch folded := fold(field.Name); {
	case is[Server](t) && folded == "command":
		d.unread[at.to("url").key] = true
		message, suggestion, meant = "mcpgate does not start commands or stdio servers", stdioAdvice, ""
	case is[Server](t) && slices.Contains([]string{"args", "env", "cwd"}, folded):
		suggestion, meant = "it belongs to a stdio server, and mcpgate reaches servers over HTTP only", ""
	case is[Server](t) && folded == "disabled":
		suggestion, meant = "a server is off unless it has enabled: true", ""
	case is[Document](t) && (folded == "mcpservers" || folded == "proxyservers"):
		suggestion, meant = "this looks like a client's file; read it with `mcpgate import`", ""
	case meant != "":
		suggestion = fmt.Sprintf("did you mean %q?", meant)
	}
	d.addAt(at, field.Position, message, suggestion)
	return meant
}

// synonymOf returns our word for a key that other products use.
func synonymOf(name string) string {
	switch fold(name) {
	case "name":
		return "id"
	case "endpoint", "uri", "serverurl", "baseurl":
		return "url"
	case "type":
		return "transport"
	case "allowlist", "allowedtools", "tools":
		return "allow_tools"
	case "servers":
		return "allow_servers"
	case "args", "params":
		return "arguments"
	case "apikey", "token":
		return "key"
	}
	return ""
}

func (d *decoder) mapping(at path, node *tree.Node, v reflect.Value) {
	for _, field := range node.Fields {
		if d.repeated(at, field) {
			continue
		}
		here := at.to(field.Name)
		d.positions[here.key] = field.Position
		value := reflect.New(v.Type().Elem()).Elem()
		d.value(here, field.Value, value)
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(reflect.ValueOf(field.Name), value)
	}
}

func (d *decoder) list(at path, node *tree.Node, v reflect.Value) {
	items := node.Items
	text, isScalar := node.Scalar()
	switch ofText := v.Type().Elem().Kind() == reflect.String; {
	case node.Kind == tree.List, isScalar && text == "", node.Kind == tree.Map && len(node.Fields) == 0:
	case isScalar && ofText && strings.Contains(text, ","):
		d.skip(at, "expected a list, and this is one value with commas in it", "write [a, b]")
	case isScalar && ofText:
		items = []*tree.Node{node}
	default:
		d.skip(at, "expected a list", "start each entry with a dash and a space")
	}
	for _, item := range items {
		if item.Absent() && item.Text == "" { // a dash with nothing after it
			continue
		}
		id, _ := item.Get("id").Scalar()
		here := at.entry(v.Len(), id)
		d.positions[here.key] = item.Position
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if item.Absent() {
			d.skip(here, "this entry is null", "remove it, or put it in quotes if it is a name")
		}
		if item.RunsOn {
			d.skip(here, "YAML joins this line and the next into one entry", "start each entry with a dash and a space, and line the dashes up")
			continue
		}
		d.value(here, item, v.Index(v.Len()-1))
	}
}

func (d *decoder) rawJSON(at path, node *tree.Node, v reflect.Value) {
	if node.Kind == tree.String && strings.HasPrefix(strings.TrimSpace(node.Text), "{") {
		// JSON that was pasted in as a block of text.
		if inner, err := tree.ReadJSON(node.Text); err == nil {
			if raw, err := inner.JSON(); err == nil {
				v.SetBytes(raw)
				return
			}
		}
	}
	raw, err := node.JSON()
	if fault, ok := errors.AsType[*tree.Fault](err); ok {
		d.unread[at.key] = true
		d.addAt(at, fault.Position, fault.Message, fault.Suggestion)
	}
	v.SetBytes(raw)
}
