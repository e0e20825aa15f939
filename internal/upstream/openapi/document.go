package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/charset"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/rest"
)

// A document is an API's description, as raw JSON.
type document struct {
	root wire.Object
	// swagger is set for 2.0. Before 3.1, which is legacy, a schema is not quite JSON Schema.
	swagger, legacy bool
	containers      map[string]map[string]jsontext.Value // those that references lead through, by pointer
	objects         map[string]wire.Object               // what references lead to
	keys            []apiKey
	schemes         []rest.SecurityScheme
	steps           int
}

// maxSteps bounds the work on one document. References can make a small one describe a great deal.
const (
	maxSteps = 3_000_000
	maxDepth = 200
)

var errTooComplex = errors.New("the document describes too much to compile; narrow it with include_tags or include_paths")

// spend counts the work of reading size bytes.
func (d *document) spend(size int) error {
	if d.steps += 1 + size/256; d.steps > maxSteps {
		return errTooComplex
	}
	return nil
}

func parse(data []byte) (*document, error) {
	text, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	d := &document{containers: map[string]map[string]jsontext.Value{}, objects: map[string]wire.Object{}}
	d.root = object(text)
	switch version := scalar(d.root.Get("openapi")); {
	case version == "" && strings.TrimSuffix(scalar(d.root.Get("swagger")), ".0") == "2":
		d.swagger, d.legacy = true, true
	case version == "" && d.root.Get("swagger") == nil && d.root.Get("swaggerVersion") == nil:
		return nil, errors.New("this is not an OpenAPI document: it has no openapi or swagger key")
	case strings.HasPrefix(version+".", "3.0.") || version == "3":
		d.legacy = true
	case !strings.HasPrefix(version+".", "3.1."):
		return nil, errors.New("only OpenAPI 3.0 and 3.1 and Swagger 2.0 are read, and the document names another version")
	}
	return d, nil
}

// toJSON reads YAML too, and JSON with comments, as the configuration's reader does.
func toJSON(data []byte) (jsontext.Value, error) {
	if len(data) > rest.MaxDocumentBytes {
		return nil, rest.ErrDocumentTooLarge
	}
	text, err := charset.ToUTF8(data)
	if err != nil {
		return nil, err
	}
	if separators(text) > 2*tree.MaxValues { // The parsers take over a hundred bytes for each value before any is counted.
		return nil, errors.New("the document has too many values")
	}
	if root, err := wire.ParseNode(text); err == nil && root.RootDepth() <= maxDepth {
		// Lengths decide what a tool repeats and leaves out, and a document's layout must not change a pin.
		return jsontext.AppendFormat(nil, text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return nil, errors.New("the document is empty")
	case start[0] == '<':
		return nil, errors.New("this is a web page, not an OpenAPI document; the page often links to one, such as openapi.json")
	}
	root, err := tree.Read(text, func(text []byte) ([]byte, error) { return text, nil })
	if err != nil {
		return nil, err
	}
	return appendJSON(make([]byte, 0, len(text)), root), nil
}

func separators(text []byte) (count int) {
	for _, separator := range []string{",", ":", "- ", "-\n", "-\r", "?", "["} {
		count += bytes.Count(text, []byte(separator))
	}
	return count
}

// appendJSON is more lenient than tree.Node.JSON, since an example such as 0123 must not cost the whole document.
func appendJSON(out []byte, n *tree.Node) []byte {
	switch n.Kind {
	case tree.Map:
		out = append(out, '{')
		for _, field := range n.Fields {
			out = append(appendJSON(append(append(out, wire.Quote(field.Name)...), ':'), field.Value), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case tree.List:
		out = append(out, '[')
		for _, item := range n.Items {
			out = append(appendJSON(out, item), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case tree.Null, tree.Bool, tree.Number, tree.String:
	}
	value, err := n.JSON()
	if err == nil {
		return append(out, value...)
	}
	if number, err := strconv.ParseFloat(n.Text, 64); err == nil && strings.ContainsAny(n.Text, ".+") { // .5 and +1
		return strconv.AppendFloat(out, number, 'g', -1, 64)
	}
	return append(out, wire.Quote(n.Text)...)
}

// object returns the members of a value, or none if it is no object.
func object(value jsontext.Value) wire.Object {
	if value.Kind() != '{' {
		return nil
	}
	members, _ := wire.ParseObject(value)
	return members
}

func array(value jsontext.Value) []jsontext.Value {
	if value.Kind() != '[' {
		return nil
	}
	items, _ := wire.ParseArray(value)
	return items
}

// scalar reads a text that YAML may have taken for a number.
func scalar(value jsontext.Value) string {
	if value.Kind() == '0' {
		return string(value)
	}
	text, _ := wire.Unquote(value)
	return text
}

func quote(text string) string { return strconv.Quote(visible.Clip(text, 120)) }

// lookUp returns what a reference points at. Nothing outside the document is ever loaded.
func (d *document) lookUp(ref string) (jsontext.Value, error) {
	fragment, local := strings.CutPrefix(ref, "#")
	if !local {
		return nil, fmt.Errorf("it refers to another document, %s, and none is ever loaded; bundle them into one", quote(ref))
	}
	if pointer, err := url.PathUnescape(fragment); err == nil {
		fragment = pointer
	}
	if !strings.HasPrefix(fragment, "/") {
		return nil, fmt.Errorf("it refers to %s, and only a reference that is a JSON Pointer is followed", quote(ref))
	}
	value, at := jsontext.Value(nil), ""
	for token := range jsontext.Pointer(fragment).Tokens() {
		if d.containers[at] == nil {
			d.containers[at] = d.index(at, value)
		}
		if value, at = d.containers[at][token], at+"\x00"+token; value == nil {
			break
		}
	}
	if value == nil {
		return nil, fmt.Errorf("it refers to %s, which is not in the document", quote(ref))
	}
	return value, d.spend(0)
}

func (d *document) index(at string, container jsontext.Value) map[string]jsontext.Value {
	members := d.root
	if at != "" {
		members, _ = object(container), d.spend(len(container)) // lookUp reports it.
	}
	index := make(map[string]jsontext.Value, len(members))
	for _, m := range members {
		index[m.Name] = m.Value
	}
	for i, item := range array(container) {
		index[strconv.Itoa(i)] = item
	}
	return index
}

// target returns the members of the object that a reference points at.
func (d *document) target(ref string) (wire.Object, error) {
	members, known := d.objects[ref]
	if !known {
		value, err := d.lookUp(ref)
		if err != nil {
			return nil, err
		}
		if value.Kind() != '{' {
			return nil, fmt.Errorf("it refers to %s, which is not an object", quote(ref))
		}
		members = object(value)
		d.objects[ref] = members
	}
	return members, d.spend(16 * len(members))
}

const maxHops = 32

// resolve returns an object's members, following references. Members beside one hold over those of its target.
func (d *document) resolve(value jsontext.Value) (wire.Object, error) {
	members := object(value)
	for hops := 0; members.Get("$ref").Kind() == '"'; hops++ {
		target, err := d.target(members.Text("$ref"))
		if err != nil {
			return nil, err
		}
		if hops == maxHops {
			return nil, fmt.Errorf("the reference %s leads in a circle", quote(members.Text("$ref")))
		}
		for _, m := range members.Without("$ref") {
			target = target.With(m.Name, m.Value)
		}
		members = target
	}
	return members, d.spend(len(value))
}
