package rest

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
)

// MaxDocumentBytes bounds an OpenAPI document, wherever it is read.
const MaxDocumentBytes = 32 << 20

// ErrDocumentTooLarge is the error for one that is over the bound.
var ErrDocumentTooLarge = fmt.Errorf("the document is larger than %d MiB; use a version that keeps its references, or a part of it", MaxDocumentBytes>>20)

// A Compiler is openapi.Compile, for the parts that also run where no OpenAPI library is linked.
type Compiler func(ctx context.Context, document []byte, server *config.Server, limit int) (*API, error)

// An API is what a document describes. All of its text is the document's, and so a stranger's.
type API struct {
	Title, Version string
	// Servers are the base URLs that the document names, which may be relative. No call goes by them.
	Servers []string
	Tools   []Tool
	// Schemes are the credentials that the document names. They decide nothing.
	Schemes []SecurityScheme
	// Notes say what was left out, beyond the tools that are withheld.
	Notes []string
}

// A SecurityScheme has the members of the document's own, and the OAuth flows and the signature that the gateway can use.
type SecurityScheme struct {
	Type, Scheme, Name                          string
	In                                          Location
	ClientCredentials, AuthorizationCode, SigV4 bool
}

// A Tool is one operation. It has a Definition, or else says why it is Withheld.
type Tool struct {
	Name, Method, Path string
	Definition         jsontext.Value
	Withheld           string
}
