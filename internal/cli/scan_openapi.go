package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/upstream/rest"
)

// What --as takes.
const (
	asOpenAPI = "openapi"
	asMCP     = "mcp"
)

// scanOptions say how to read a file or a URL.
type scanOptions struct {
	as        string // or "", to find out
	headers   []string
	narrowing config.Server
}

// scanDocument returns the tools that a document compiles to.
func (c *cli) scanDocument(ctx context.Context, id string, document []byte, options scanOptions) ([]scan.Server, error) {
	compiled, err := compileDocument(ctx, document, &options.narrowing, anyNumber)
	if err != nil {
		return nil, err
	}
	for _, note := range compiled.Notes {
		c.warn("not reviewed: %s", note)
	}
	return []scan.Server{scan.OfAPI(id, compiled)}, nil
}

// scanURL sends an MCP request, which is a POST, only where nothing says that the address is a document's or a REST API's.
func (c *cli) scanURL(ctx context.Context, address string, options scanOptions) ([]scan.Server, error) {
	credential, err := environmentHeaders(options.headers)
	if err != nil {
		return nil, err
	}
	client, server, err := directClient(config.Server{URL: address, Network: config.NetworkPrivate})
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	var document []byte
	switch options.as {
	case asMCP:
		return c.fetchLists(ctx, client, server, u.Host, credential)
	case asOpenAPI:
		document, err = c.fetchDocument(ctx, address, config.NetworkPrivate, credential)
	default:
		var isDocument bool
		body, likeMCP := peek(ctx, client.Guard.Client(true), address, credential)
		if document, isDocument = asDocument(body); isDocument {
			break
		}
		if namesDocument(u) && !likeMCP { // This follows any redirect, or says what is wrong.
			document, err = c.fetchDocument(ctx, address, config.NetworkPrivate, credential)
			break
		}
		if jsontext.Value(body).Kind() == '[' { // A POST to a collection may add to it.
			return nil, errors.New("the URL answers like a REST API, so nothing was posted to it; name the API's OpenAPI document, or if it is an MCP server, add --as mcp")
		}
		servers, err := c.fetchLists(ctx, client, server, u.Host, credential)
		if err != nil && servers == nil {
			err = fmt.Errorf("%w\nIf this is a REST API, name its OpenAPI document, which is often /openapi.json", err)
		}
		return servers, err
	}
	var servers []scan.Server
	if err == nil {
		servers, err = c.scanDocument(ctx, u.Host, document, options)
	}
	if err != nil && options.as == "" && namesDocument(u) {
		err = fmt.Errorf("%w\nIts name is that of a document. If it is an MCP server, add --as mcp", err)
	}
	return servers, err
}

var documentName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\.(json|ya?ml)$|openapi|swagger|api-?docs`)
})

func namesDocument(u *url.URL) bool {
	name := strings.ToLower(path.Base(u.Path))
	isEndpoint := strings.Contains(name, "mcp") && !strings.Contains(name, "openapi.") && !strings.Contains(name, "swagger.")
	return documentName().MatchString(name) && !isEndpoint
}

// peek returns what a GET gives, or nil if that is a failure or a stream. likeMCP reports an answer that an MCP endpoint would give.
func peek(ctx context.Context, client *http.Client, address string, credential fixedHeaders) (body []byte, likeMCP bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, false
	}
	request.Header.Set("Accept", "application/json, application/yaml;q=0.9, text/plain;q=0.8")
	_ = credential.Sign(request, nil)                // It cannot fail.
	silence := time.AfterFunc(5*time.Second, cancel) // A stream's headers may wait for its first event.
	response, err := client.Do(request)
	if answered := silence.Stop(); err != nil {
		return nil, !answered
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status != http.StatusOK:
		return nil, status == http.StatusBadRequest || status == http.StatusMethodNotAllowed || status == http.StatusNotAcceptable
	case rest.Essence(response.Header.Get("Content-Type")) == sse.ContentType:
		return nil, true
	}
	body, _ = io.ReadAll(io.LimitReader(response.Body, rest.MaxDocumentBytes+1)) // A part of a document is reported as a broken one.
	return body, false
}
