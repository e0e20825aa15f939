package rest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// An Operation is a binding as one server's entry uses it. It never changes.
type Operation struct {
	Binding
	context Context
	// reserved are the query parameters that no object's member may add.
	reserved  []string
	fixedBody jsontext.Value
	// fixed are the entry's values that apply, and hidden the arguments that callers therefore lack.
	fixed  wire.Object
	hidden []string
}

// MethodOverride is the parameter by which many frameworks take a POST for a DELETE.
const MethodOverride = "_method"

// tokenParameter can stand in for an Authorization header, in a query or a form (RFC 6750, section 2).
const tokenParameter = "access_token"

// NewOperation reads the two members of a tool's definition, and applies what the entry fixes or sends by itself.
func NewOperation(binding, context jsontext.Value, server *config.Server, tool string) (*Operation, error) {
	o := &Operation{}
	if err := wire.Unmarshal(binding, &o.Binding); err != nil {
		return nil, err
	}
	if context != nil {
		if err := wire.Unmarshal(context, &o.context); err != nil {
			return nil, err
		}
	}
	fixed, sent := server.FixedFor(tool), server.SentParameters()
	if server.SignsIn() {
		sent = append(sent, tokenParameter)
	}
	o.context.Headers = append(o.context.Headers, server.ReplyHeaders...)
	o.reserved = slices.Concat(sent, o.context.Keys, []string{MethodOverride, tokenParameter})
	for _, m := range fixed {
		o.reserved = append(o.reserved, m.Name)
	}
	for i := range o.Parameters {
		p := &o.Parameters[i]
		for _, m := range fixed {
			if p.isNamed(m.Name) {
				p.hidden, p.fixed, o.fixed = true, m.Value, o.fixed.With(m.Name, m.Value)
			}
		}
		if o.isSentBy(server, sent, p) {
			p.hidden, p.fixed = true, nil
		}
		if p.hidden && o.isArgument(p) {
			o.hidden = append(o.hidden, p.argument())
		}
	}
	if name := o.Body.Argument; name != "" && fixed.Get(name) != nil {
		o.fixedBody, o.fixed, o.hidden = fixed.Get(name), o.fixed.With(name, fixed.Get(name)), append(o.hidden, name)
	}
	return o, nil
}

// Hidden returns the arguments that the entry gives, and that a caller cannot.
func (o *Operation) Hidden() []string { return o.hidden }

// Fixed returns those of the entry's fixed values that name something in the request.
func (o *Operation) Fixed() wire.Object { return o.fixed }

// FixedArguments returns the fixed values under the names of the arguments that they stand for. It fails if one that is required is null.
func (o *Operation) FixedArguments() (arguments wire.Object, _ error) {
	for i := range o.Parameters {
		switch p := &o.Parameters[i]; {
		case p.fixed == nil || !o.isArgument(p):
		case p.fixed.Kind() != 'n':
			arguments = arguments.With(p.argument(), p.fixed)
		case p.Required:
			return nil, fmt.Errorf("%s is required, and cannot be null", visible.Clip(p.argument(), 100))
		}
	}
	if nodeOf(o.fixedBody).Kind() != 0 {
		arguments = arguments.With(o.Body.Argument, o.fixedBody)
	}
	return arguments, nil
}

// isArgument is false of a field of a body that is one argument.
func (o *Operation) isArgument(p *Parameter) bool { return p.In != InBody || o.Body.Argument == "" }

func (p *Parameter) argument() string { return cmp.Or(p.Argument, p.Name) }

// isNamed takes the name on the wire too, so that one fixed value covers all the parameters that share a name.
func (p *Parameter) isNamed(name string) bool {
	return name == p.Argument && name != "" || name == p.Name || p.In == InHeader && FoldHeader(name) == FoldHeader(p.Name)
}

// isSentBy reports whether the API could take p for something that the entry sends, of which query has the parameters.
func (o *Operation) isSentBy(server *config.Server, query []string, p *Parameter) bool {
	among := func(names []string, fold func(string) string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return fold(name) == fold(p.Name) })
	}
	switch p.In {
	case InHeader:
		return among(slices.Collect(maps.Keys(server.Headers)), FoldHeader)
	case InCookie:
		return among(server.SentCookies(), foldName)
	case InQuery:
		return among(query, foldName)
	case InBody: // Frameworks read a form's fields and the query as one set.
		return o.Body.Format != FormatJSON && among(query, foldName)
	case InPath:
	}
	return false
}

// FoldHeader gives one spelling to the names of a header. CGI and its heirs tell no - from _.
func FoldHeader(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// value returns the parameter's value in a call, or the zero Node if it has none.
func (p *Parameter) value(arguments wire.Node) wire.Node {
	value := nodeOf(p.fixed)
	if !p.hidden {
		value = arguments.Get(p.argument())
	}
	if !p.Integer || len(value.Raw()) > maxLine || !bytes.ContainsAny(value.Raw(), ".eE") {
		return value
	}
	if value.Kind() != '[' {
		return nodeOf(plainInteger(value))
	}
	var items []jsontext.Value
	for _, item := range value.Items() {
		items = append(items, plainInteger(item))
	}
	return nodeOf(wire.Array(items))
}

// plainInteger writes 5.0 and 50e-1 as 5, and any other value as it is.
func plainInteger(value wire.Node) jsontext.Value {
	text := string(value.Raw())
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); value.Kind() == '0' && len(strings.TrimLeft(exponent, "+-")) <= 2 {
		if number, ok := new(big.Rat).SetString(text); ok && number.IsInt() {
			return jsontext.Value(number.Num().String())
		}
	}
	return value.Raw()
}

// nodeOf reads a fixed value. One that is null leaves its parameter out.
func nodeOf(fixed jsontext.Value) wire.Node {
	if fixed == nil || fixed.Kind() == 'n' {
		return wire.Node{}
	}
	node, _ := wire.ParseNode(fixed) // It has been parsed as part of the configuration.
	return node
}
