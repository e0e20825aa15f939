package file

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
)

// A decoder fills a Document from a file's tree, and continues after a problem.
type decoder struct {
	findings  []config.Finding
	positions map[config.PathKey]tree.Position
	undecoded map[config.PathKey]bool
}

// skip reports a value that cannot be decoded.
func (d *decoder) skip(at config.Path, message, suggestion string) {
	d.undecoded[at.Key] = true
	d.findings = append(d.findings, config.Finding{At: at, Message: message, Suggestion: suggestion})
}

// addAt reports a place in the file that has no value of its own in the Document.
func (d *decoder) addAt(at config.Path, position tree.Position, message, suggestion string) {
	at.Key = at.To("#" + strconv.Itoa(len(d.findings))).Key
	d.positions[at.Key] = position
	d.findings = append(d.findings, config.Finding{At: at, Message: message, Suggestion: suggestion})
}

func (d *decoder) value(at config.Path, node *tree.Node, v reflect.Value) {
	// A key whose entries were all commented out must not come to mean "everything".
	if v.Type() == reflect.TypeFor[config.Subset]() && (!node.Absent() || node != nil && node.Text == "") {
		v.Set(reflect.ValueOf(config.Subset{}))
	}
	switch {
	case v.Type() == reflect.TypeFor[config.Destinations]():
		d.destinations(at, node, v)
	case node.Absent():
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(at, node, v.Elem())
	case v.Type() == reflect.TypeFor[jsontext.Value]():
		d.rawJSON(at, node, v)
	case v.Kind() == reflect.Slice:
		d.list(at, node, v)
	case v.Kind() != reflect.Struct && v.Kind() != reflect.Map:
		d.scalar(at, node, v)
	case node.Kind == tree.List && len(node.Items) == 0 && at.Key != "": // an empty mapping, as Lua and PHP write it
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
	return "write `key: value`, with a space after the colon; the keys are " + strings.Join(config.KeyNames(t), ", ")
}

func (d *decoder) object(at config.Path, node *tree.Node, v reflect.Value) {
	known := config.KeyNames(v.Type())
	for _, field := range node.Fields {
		name := field.Name
		if d.repeated(at, field) || at.Key == "" && (name == "$schema" || strings.HasPrefix(name, "x-")) {
			continue
		}
		if !slices.Contains(known, name) {
			// The key that was meant is still read, so that one typo gives one problem.
			if name = d.unknownKey(at, field, v.Type()); name == "" || node.Get(name) != nil {
				continue
			}
		}
		here := at.To(name)
		d.positions[here.Key] = field.Position
		d.value(here, field.Value, v.Field(slices.Index(known, name)))
	}
}

func (d *decoder) repeated(at config.Path, field tree.Field) bool {
	if field.Repeated {
		first := d.position(at.To(field.Name).Key)
		d.addAt(at.To(field.Name), field.Position, fmt.Sprintf("this key is already given on line %d", first.Line), "merge the two, or add the dash that starts a new entry")
	}
	return field.Repeated
}

// unknownKey reports a key, and returns the one that was probably meant, if any.
func (d *decoder) unknownKey(at config.Path, field tree.Field, t reflect.Type) string {
	unknown := config.ExplainUnknownKey(t, field.Name)
	if unknown.InsteadOf != "" {
		d.undecoded[at.To(unknown.InsteadOf).Key] = true
	}
	d.addAt(at, field.Position, unknown.Message, unknown.Suggestion)
	return unknown.Meant
}

func (d *decoder) mapping(at config.Path, node *tree.Node, v reflect.Value) {
	for _, field := range node.Fields {
		if d.repeated(at, field) {
			continue
		}
		here := at.To(field.Name)
		d.positions[here.Key] = field.Position
		value := reflect.New(v.Type().Elem()).Elem()
		d.value(here, field.Value, value)
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(reflect.ValueOf(field.Name), value)
	}
}

func (d *decoder) list(at config.Path, node *tree.Node, v reflect.Value) {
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
		here := at.Entry(v.Len(), id)
		d.positions[here.Key] = item.Position
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if item.Absent() {
			d.skip(here, "this entry is null", "remove it, or put it in quotes if it is a name")
		}
		if item.JoinsNextItem {
			d.skip(here, "YAML joins this line and the next into one entry", "start each entry with a dash and a space, and line the dashes up")
			continue
		}
		d.value(here, item, v.Index(v.Len()-1))
	}
}

// destinations takes only [] for none, since that lets a marked caller's writes through.
func (d *decoder) destinations(at config.Path, node *tree.Node, v reflect.Value) {
	v.Set(reflect.ValueOf(config.Destinations{}))
	if !node.Absent() {
		d.list(at, node, v)
	}
	if v.Len() == 0 && !d.undecoded[at.Key] && (node.Absent() || node.Kind != tree.List || len(node.Items) > 0) {
		d.skip(at, "has no value", "name the arguments that say where data goes, or write [] for a write that stays inside")
	}
}

func (d *decoder) rawJSON(at config.Path, node *tree.Node, v reflect.Value) {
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
	if invalid, ok := errors.AsType[*tree.Error](err); ok {
		d.undecoded[at.Key] = true
		d.addAt(at, invalid.Position, invalid.Message, invalid.Suggestion)
	}
	v.SetBytes(raw)
}
