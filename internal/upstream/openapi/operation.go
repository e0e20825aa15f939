package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// An operation is what a tool is made from, whichever version described it.
type operation struct {
	*route
	summary, description string
	deprecated           bool
	inputs               []input
	body                 body
	replyTypes           []string // of its successes
	replyHeaders         []string
}

// An input is a parameter or a field of the body, with its schema as the document has it.
type input struct {
	rest.Parameter
	schema jsontext.Value
	// about are the parameter's own annotations, which hold over those of its schema.
	about wire.Object
}

// decode has kin-openapi read the named members of an object. Schemas are never among them: it would round their
// numbers and sort their properties. Its loader is not used, since one bad operation fails it for all, and since it
// needs more memory for a large API than the discovery function has.
func decode[T any](members wire.Object, names ...string) (*T, error) {
	kept := slices.DeleteFunc(slices.Clone(members), func(m wire.Member) bool { return !slices.Contains(names, m.Name) })
	value := new(T)
	err := json.Unmarshal(kept.JSON(), value)
	if err != nil {
		for _, m := range kept {
			if json.Unmarshal(wire.Object{m}.JSON(), new(T)) != nil {
				return nil, fmt.Errorf("%s has a value of the wrong type", m.Name)
			}
		}
	}
	return value, err
}

func (d *document) operation(r *route) (*operation, error) {
	read, err := decode[openapi3.Operation](r.members, "summary", "description", "deprecated")
	if err != nil {
		return nil, err
	}
	o := &operation{route: r, summary: read.Summary, description: read.Description, deprecated: read.Deprecated}
	parameters, err := d.parameters(r)
	if err != nil {
		return nil, err
	}
	d.readResponses(o)
	if d.swagger {
		return o, d.readSwagger(o, parameters)
	}
	for _, members := range parameters {
		in, err := readParameter(members)
		if err != nil {
			return nil, fmt.Errorf("the parameter %s: %w", quote(members.Text("name")), err)
		}
		o.inputs = append(o.inputs, in)
	}
	return o, d.readRequestBody(o)
}

const maxParameters = 1000

// parameters returns the path's and the operation's own, which replace those of the same name and location.
func (d *document) parameters(r *route) (all []wire.Object, _ error) {
	for _, list := range []jsontext.Value{r.shared, r.members.Get("parameters")} {
		if kind := list.Kind(); kind != 0 && kind != 'n' && kind != '[' {
			return nil, errors.New("its parameters are not a list")
		}
		for _, value := range array(list) {
			p, err := d.resolve(value)
			switch {
			case err != nil:
				return nil, err
			case scalar(p.Get("name")) == "" || p.Text("in") == "":
				return nil, errors.New("a parameter lacks its name or its location")
			case len(all) == maxParameters:
				return nil, fmt.Errorf("it has more than %d parameters", maxParameters)
			}
			p = p.With("name", wire.Quote(scalar(p.Get("name"))))
			all = append(slices.DeleteFunc(all, func(other wire.Object) bool { return sameParameter(p, other) }), p)
		}
	}
	return all, nil
}

func sameParameter(a, b wire.Object) bool {
	in := a.Text("in")
	return in == b.Text("in") && (a.Text("name") == b.Text("name") || in == openapi3.ParameterInHeader && strings.EqualFold(a.Text("name"), b.Text("name")))
}

// styles are those that each location has (OpenAPI 3.1, "Style Values").
var styles = map[rest.Location][]rest.Style{
	rest.InPath:   {rest.Simple, rest.Label, rest.Matrix},
	rest.InQuery:  {rest.Form, rest.SpaceDelimited, rest.PipeDelimited, rest.DeepObject},
	rest.InBody:   {rest.Form, rest.SpaceDelimited, rest.PipeDelimited, rest.DeepObject},
	rest.InHeader: {rest.Simple},
	rest.InCookie: {rest.Form},
}

func readParameter(members wire.Object) (in input, _ error) {
	p, err := decode[openapi3.Parameter](members, "name", "in", "required", "style", "explode", "allowReserved")
	if err != nil {
		return in, err
	}
	method, err := p.SerializationMethod()
	if err != nil {
		return in, fmt.Errorf("%s is not a location", quote(p.In))
	}
	in = input{rest.Parameter{Name: p.Name, In: rest.Location(p.In), Required: p.Required}, members.Get("schema"), annotationsOf(members)}
	if content := members.Object("content"); len(content) > 0 {
		in.MediaType, in.schema = content[0].Name, object(content[0].Value).Get("schema")
		return in, nil
	}
	in.AllowReserved = p.AllowReserved && in.In == rest.InQuery
	return in, in.setStyle(method)
}

func (in *input) setStyle(method *openapi3.SerializationMethod) error {
	if in.Style, in.Explode = rest.Style(method.Style), method.Explode; !slices.Contains(styles[in.In], in.Style) {
		return fmt.Errorf("the style %s is not defined for the %s", quote(method.Style), in.In)
	}
	return nil
}

func annotationsOf(members wire.Object) wire.Object {
	return slices.DeleteFunc(slices.Clone(members), func(m wire.Member) bool {
		return m.Name != "description" && m.Name != "deprecated" && m.Name != "example"
	})
}

func (d *document) readRequestBody(o *operation) error {
	members, err := d.resolve(o.members.Get("requestBody"))
	if err != nil {
		return err
	}
	read, err := decode[openapi3.RequestBody](members, "required")
	content := members.Object("content")
	if err != nil || len(content) == 0 {
		return err
	}
	offered := make([]body, len(content))
	for i, m := range content {
		media := object(m.Value)
		offered[i] = body{
			Body: rest.Body{MediaType: m.Name, Required: read.Required}, schema: media.Get("schema"), encoding: media.Object("encoding"), about: annotationsOf(members),
		}
	}
	o.body, err = d.chooseBody(offered)
	return err
}

// readResponses passes over what it cannot read, since a call needs none of it.
func (d *document) readResponses(o *operation) {
	for _, m := range o.members.Object("responses") {
		if !strings.HasPrefix(m.Name, "2") && m.Name != "default" {
			continue
		}
		response, _ := d.resolve(m.Value)
		for _, header := range response.Object("headers") {
			o.replyHeaders = append(o.replyHeaders, header.Name)
		}
		if m.Name != "default" { // That is most often an error's.
			for _, media := range response.Object("content") {
				o.replyTypes = append(o.replyTypes, media.Name)
			}
		}
	}
}

// An apiKey is a parameter in which the API takes a credential.
type apiKey struct {
	in   rest.Location
	name string
}

func (d *document) readKeys() {
	schemes := d.root.Object("securityDefinitions")
	if !d.swagger {
		components, _ := d.lookUp("#/components/securitySchemes") // Many documents have none.
		schemes = object(components)
	}
	for _, m := range schemes {
		members, _ := d.resolve(m.Value) // One that cannot be read names no parameter.
		if scheme, err := decode[openapi3.SecurityScheme](members, "type", "in", "name"); err == nil && scheme.Type == "apiKey" {
			d.keys = append(d.keys, apiKey{rest.Location(scheme.In), scheme.Name})
		}
		flows, flow := members.Object("flows"), members.Text("flow")
		d.schemes = append(d.schemes, rest.SecurityScheme{
			Type: members.Text("type"), Scheme: members.Text("scheme"), Name: members.Text("name"), In: rest.Location(members.Text("in")),
			ClientCredentials: flows.Get("clientCredentials") != nil || flow == "application",
			AuthorizationCode: flows.Get("authorizationCode") != nil || flow == "accessCode",
			SigV4:             strings.EqualFold(members.Text("x-amazon-apigateway-authtype"), "awsSigv4"),
		})
	}
}

// servers returns the base URLs that the document names, with the defaults of their variables.
func (d *document) servers() (urls []string) {
	if host, base := d.root.Text("host"), d.root.Text("basePath"); d.swagger && host != "" {
		schemes := texts(d.root.Get("schemes"))
		if len(schemes) == 0 || slices.Contains(schemes, "https") {
			schemes = []string{"https"}
		}
		return []string{schemes[0] + "://" + host + base}
	} else if d.swagger {
		return []string{cmp.Or(base, "/")}
	}
	for _, value := range array(d.root.Get("servers")) {
		if server, err := decode[openapi3.Server](object(value), "url", "variables"); err == nil && server.URL != "" {
			for name, variable := range server.Variables {
				if variable != nil {
					server.URL = strings.ReplaceAll(server.URL, "{"+name+"}", variable.Default)
				}
			}
			urls = append(urls, server.URL)
		}
	}
	return urls
}

func texts(list jsontext.Value) (all []string) {
	for _, item := range array(list) {
		all = append(all, scalar(item))
	}
	return all
}
