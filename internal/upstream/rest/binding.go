// Package rest turns a tool's call into an HTTP request, and the API's reply into a result. It follows the bindings
// that package openapi compiles, and has no I/O.
package rest

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
)

// The members that a stored definition has beside MCP's. Clients get neither.
const (
	// BindingMember holds a Binding, and is part of the pin.
	BindingMember = "mcpgate/request"
	// ContextMember holds a Context, and follows the document.
	ContextMember = "mcpgate/context"
)

// A Binding says how a tool's arguments become a request.
type Binding struct {
	Method string `json:"method"`
	// Path is a template such as /orders/{id}, under the server's URL. Its literal parts are escaped.
	Path       string      `json:"path"`
	Parameters []Parameter `json:"parameters,omitempty"`
	Body       Body        `json:"body,omitzero"`
	Accept     string      `json:"accept,omitzero"`
}

// IsSafe reports whether a method is meant to change nothing (RFC 9110, section 9.2.1). An API may not keep to that.
func IsSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// A Context is what the rest of the document says about an operation.
type Context struct {
	// Rivals are the paths of other operations that a parameter's value could lead to, as lower-case patterns for path.Match.
	Rivals []string `json:"rivals,omitempty"`
	// Headers are those that its replies are said to have.
	Headers []string `json:"headers,omitempty"`
	// Keys are the query parameters in which the API takes a credential.
	Keys []string `json:"keys,omitempty"`
}

// A Location is the part of a request that a value goes in.
type Location string

// The locations. A field of the body is InBody.
const (
	InPath   Location = "path"
	InQuery  Location = "query"
	InHeader Location = "header"
	InCookie Location = "cookie"
	InBody   Location = "body"
)

// A Style is a way to write a list or an object (OpenAPI 3.1, "Style Values").
type Style string

// The styles. TabDelimited is Swagger's alone.
const (
	Simple         Style = "simple"
	Label          Style = "label"
	Matrix         Style = "matrix"
	Form           Style = "form"
	SpaceDelimited Style = "spaceDelimited"
	PipeDelimited  Style = "pipeDelimited"
	TabDelimited   Style = "tabDelimited"
	DeepObject     Style = "deepObject"
)

// A Parameter is one named value of a request.
type Parameter struct {
	Name string   `json:"name"`
	In   Location `json:"in"`
	// Argument is the tool's name for it, where that is not Name.
	Argument string `json:"argument,omitzero"`
	Required bool   `json:"required,omitzero"`

	Style         Style `json:"style,omitzero"`
	Explode       bool  `json:"explode,omitzero"`
	AllowReserved bool  `json:"allow_reserved,omitzero"`
	// MediaType, if set, is what the value is written as, in place of a style.
	MediaType string `json:"media_type,omitzero"`
	File      bool   `json:"file,omitzero"`
	// Integer is set outside a body, where no server reads 5.0 as the integer that JSON Schema takes it for.
	Integer bool `json:"integer,omitzero"`
	// Keys, if there are any, are the only members that an exploded object may have.
	Keys []string `json:"keys,omitempty"`

	// hidden is set if the entry gives the value: that in fixed, or one that the credential adds.
	hidden bool
	fixed  jsontext.Value
}

// A Body is how a request's body is written. The zero value is none.
type Body struct {
	Format    Format `json:"format"`
	MediaType string `json:"media_type"`
	Required  bool   `json:"required,omitzero"`
	// Argument holds the whole body. Without it, each field is an argument.
	Argument string `json:"argument,omitzero"`
}

// A Format is a family of media types.
type Format string

// The formats.
const (
	FormatJSON      Format = "json"
	FormatForm      Format = "form"
	FormatMultipart Format = "multipart"
	FormatText      Format = "text"
	FormatFile      Format = "file"
)
