package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/rest"
)

const (
	maxDescription = 4 << 10
	maxKeys        = 20
)

// tool returns the definition of a route's tool, with its binding. It has no outputSchema: clients refuse a result that
// does not fit one, and APIs often reply otherwise than their documents say.
func (d *document) tool(r *route, all []*route) (jsontext.Value, error) {
	if r.method == http.MethodTrace {
		return nil, errors.New("TRACE would show the caller the gateway's own request")
	}
	path, variables, err := r.bindingPath()
	if err != nil {
		return nil, err
	}
	o, err := d.operation(r)
	if err != nil {
		return nil, err
	}
	if err := d.keepUsable(o, variables); err != nil {
		return nil, err
	}
	schema, err := d.inputSchema(o)
	if err != nil {
		return nil, err
	}
	binding := rest.Binding{Method: r.method, Path: path, Body: o.body.Body, Accept: accept(o.replyTypes)}
	for _, in := range o.inputs {
		binding.Parameters = append(binding.Parameters, in.Parameter)
	}
	slices.SortFunc(binding.Parameters, func(a, b rest.Parameter) int { // The document's order must not break a pin.
		return cmp.Or(cmp.Compare(a.In, b.In), cmp.Compare(a.Name, b.Name))
	})
	definition := wire.Object{{Name: "name", Value: wire.Quote(r.name)}, {Name: "description", Value: wire.Quote(o.text())}, {Name: "inputSchema", Value: schema}}
	if hints := annotations(r.method); hints != "" {
		definition = definition.With("annotations", jsontext.Value(hints))
	}
	return wire.Marshal(definition.With(rest.BindingMember, wire.MustMarshal(binding)).With(rest.ContextMember, wire.MustMarshal(d.context(o, variables, all))).JSON())
}

// annotations state no read. A GET may write, and a client would take the hint for a reason not to ask its user.
func annotations(method string) string {
	switch {
	case method == http.MethodDelete:
		return `{"readOnlyHint":false,"destructiveHint":true}`
	case rest.IsSafe(method):
		return ""
	}
	return `{"readOnlyHint":false}`
}

func (o *operation) text() string {
	summary, text := strings.TrimSpace(o.summary), strings.TrimSpace(o.description)
	if !strings.HasPrefix(strings.ToLower(text), strings.ToLower(summary)) {
		text = strings.TrimSpace(summary + "\n\n" + text)
	}
	if text = cmp.Or(text, o.method+" "+o.path); o.deprecated {
		text = "Deprecated. " + text
	}
	return visible.Clip(text, maxDescription)
}

// accept asks for JSON where there is a choice.
func accept(offered []string) string {
	offered = slices.DeleteFunc(slices.Clone(offered), func(mediaType string) bool {
		_, _, err := mime.ParseMediaType(mediaType)
		return err != nil || !httpguts.ValidHeaderFieldValue(mediaType) || strings.Contains(mediaType, "*+")
	})
	slices.Sort(offered)
	if slices.Contains(offered, "application/json") {
		return "application/json"
	}
	if at := slices.IndexFunc(offered, rest.IsJSON); at >= 0 {
		return offered[at]
	}
	return strings.Join(slices.Compact(offered), ", ")
}

func (d *document) context(o *operation, variables []string, all []*route) (c rest.Context) {
	if len(variables) > 0 {
		c.Rivals = o.rivals(all)
	}
	for _, name := range o.replyHeaders {
		if !redact.CredentialName(name) && !strings.Contains(strings.ToLower(name), "cookie") && config.CheckHeader(name, "value") == nil {
			c.Headers = append(c.Headers, name)
		}
	}
	slices.Sort(c.Headers)
	c.Headers = slices.Compact(c.Headers)
	for _, key := range d.keys {
		if key.in == rest.InQuery && len(c.Keys) < maxKeys {
			c.Keys = append(c.Keys, key.name)
		}
	}
	return c
}

// keepUsable drops the parameters that are no caller's to give, and adds those that the path has and the document forgot.
func (d *document) keepUsable(o *operation, variables []string) error {
	o.inputs = slices.DeleteFunc(o.inputs, func(in input) bool {
		return in.In == rest.InPath && !slices.Contains(variables, in.Name) || d.isGateways(in.Parameter)
	})
	for _, name := range variables {
		if !slices.ContainsFunc(o.inputs, func(in input) bool { return in.In == rest.InPath && in.Name == name }) {
			o.inputs = append(o.inputs, input{Parameter: rest.Parameter{Name: name, In: rest.InPath, Style: rest.Simple}, schema: jsontext.Value(`{"type":"string"}`)})
		}
	}
	for i := range o.inputs {
		in := &o.inputs[i]
		if in.Required = in.Required || in.In == rest.InPath; (in.In == rest.InHeader || in.In == rest.InCookie) && !httpguts.ValidHeaderFieldName(in.Name) {
			return fmt.Errorf("%s cannot be the name of a %s", quote(in.Name), in.In)
		}
	}
	return nil
}

// ownHeaders, with those of config.CheckHeader, carry a credential, or would change what a request is or whose.
var ownHeaders = []string{
	"authorization", "proxy-authorization", "cookie", "user-agent", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256",
	"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url", "forwarded", "x-real-ip",
}

// isGateways reports whether only the gateway may set a parameter.
func (d *document) isGateways(p rest.Parameter) bool {
	name := strings.ToLower(p.Name)
	if slices.ContainsFunc(d.keys, func(key apiKey) bool { return key.in == p.In && strings.EqualFold(key.name, name) }) {
		return true
	}
	if p.In != rest.InHeader {
		return name == rest.MethodOverride && p.In == rest.InQuery
	}
	name = rest.FoldHeader(name)
	return httpguts.ValidHeaderFieldName(name) &&
		(config.CheckHeader(name, "value") != nil || slices.Contains(ownHeaders, name) || strings.HasPrefix(name, "x-forwarded-"))
}
