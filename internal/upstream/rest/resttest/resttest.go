// Package resttest is a REST API for tests: it serves an OpenAPI document, and keeps the requests that it gets.
package resttest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// DocumentPath is where an API serves its document.
const DocumentPath = "/openapi.yaml"

// Shop describes an operation of each effect, under /v1.
const Shop = `
openapi: 3.0.3
info: {title: Shop, version: "1"}
servers: [{url: /v1}]
paths:
  /orders:
    get:
      operationId: listOrders
      summary: Lists orders.
      tags: [orders]
      parameters:
        - {name: shop, in: query, schema: {type: string}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
    post:
      operationId: createOrder
      summary: Places an order.
      tags: [orders]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [item], properties: {item: {type: string}, count: {type: integer}, shop: {type: string}}}
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: getOrder, summary: Shows an order., tags: [orders]}
    delete: {operationId: cancelOrder, summary: Cancels an order., tags: [orders]}
  /orders/{id}/invoice:
    get:
      operationId: invoice
      summary: Shows an invoice.
      tags: [billing]
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
`

// A Request is one that an API has received.
type Request struct {
	Method string
	Target string // the path and the query, as they were sent
	Header http.Header
	Body   string
}

// An API answers {"ok":true} until it is given a handler.
type API struct {
	// URL has no path.
	URL string

	mu       sync.Mutex
	document string
	handler  http.HandlerFunc
	requests []Request
}

// New starts an API that ends with the test.
func New(t testing.TB, document string) *API {
	a := &API{document: document}
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

// Entry returns the keys of a server's entry that lead to the API, for a YAML mapping in braces.
func (a *API) Entry() string {
	return `url: "` + a.URL + `/v1", openapi: "` + a.URL + DocumentPath + `", network: private`
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A test sees a part that is missing.
	a.mu.Lock()
	a.requests = append(a.requests, Request{r.Method, r.RequestURI, r.Header, string(body)})
	document, handler := a.document, a.handler
	a.mu.Unlock()
	switch {
	case r.URL.Path == DocumentPath:
		_, _ = io.WriteString(w, document)
	case handler != nil:
		handler(w, r)
	default:
		Reply(http.StatusOK, `{"ok":true}`, "Content-Type", "application/json")(w, r)
	}
}

// Reply returns a handler that always gives one answer. header is names and values in turn.
func Reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Add(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Handle has handler answer all but the requests for the document. Nil brings the default back.
func (a *API) Handle(handler http.HandlerFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handler = handler
}

// SetDocument replaces the document.
func (a *API) SetDocument(document string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.document = document
}

// Take returns the requests since its last call.
func (a *API) Take() (requests []Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	requests, a.requests = a.requests, nil
	return requests
}

// TakeLines is Take with each request as its method and target.
func (a *API) TakeLines() (lines []string) {
	for _, r := range a.Take() {
		lines = append(lines, r.Method+" "+r.Target)
	}
	return lines
}
