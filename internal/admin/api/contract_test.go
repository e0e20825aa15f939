package api_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

// A promise is what the OpenAPI document says of one operation.
type promise struct {
	ID         string `json:"operationId"`
	Parameters []struct {
		Name     string `json:"name"`
		In       string `json:"in"`
		Required bool   `json:"required"`
	} `json:"parameters"`
	Body      *struct{} `json:"requestBody"`
	Responses map[string]struct {
		Headers map[string]struct{} `json:"headers"`
	} `json:"responses"`

	request, result, failure *jsonschema.Schema
}

func (p *promise) parameters(in string) (names []string) {
	for _, parameter := range p.Parameters {
		if parameter.In == in {
			names = append(names, parameter.Name)
		}
	}
	return names
}

// A contract is the OpenAPI document, read as a stranger would: it knows nothing of the table of routes.
type contract struct {
	mux      *http.ServeMux
	promises map[string]*promise // by pattern
}

var readContract = sync.OnceValue(func() contract {
	var document struct {
		Paths map[string]map[string]*promise `json:"paths"`
	}
	assert.Must(0, wire.Unmarshal(api.Document(), &document))
	// Clients are to ignore members that they do not know. Here, one that the document omits is a fault.
	closed := strings.ReplaceAll(string(api.Document()), `"type":"object","properties":`, `"type":"object","additionalProperties":false,"properties":`)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	assert.Must(0, compiler.AddResource("urn:api", assert.Must(jsonschema.UnmarshalJSON(strings.NewReader(closed)))))

	c := contract{http.NewServeMux(), map[string]*promise{}}
	for path, methods := range document.Paths {
		for method, p := range methods {
			at := "urn:api#/paths/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(path) + "/" + method
			schema := func(of string) *jsonschema.Schema {
				return compiler.MustCompile(at + of + "/content/application~1json/schema")
			}
			if p.result, p.failure = schema("/responses/200"), schema("/responses/default"); p.Body != nil {
				p.request = schema("/requestBody")
			}
			pattern := strings.ToUpper(method) + " " + path
			c.promises[pattern] = p
			c.mux.Handle(pattern, http.NotFoundHandler())
		}
	}
	return c
})

func conforms(schema *jsonschema.Schema, body []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

// check holds an exchange against the document. A request that was refused may be anything.
func (c contract) check(request *http.Request, response *http.Response, reply []byte) error {
	_, pattern := c.mux.Handler(request)
	p := c.promises[pattern]
	switch {
	case response.Header.Get("Content-Type") != "application/json" || response.Header.Get("Cache-Control") != "no-store":
		return fmt.Errorf("the reply has the headers %v", response.Header)
	case p == nil && response.StatusCode == http.StatusOK:
		return fmt.Errorf("the document lacks the route")
	case p == nil:
		return nil
	case response.StatusCode != http.StatusOK:
		return conforms(p.failure, reply)
	}
	if _, promised := p.Responses["200"].Headers["ETag"]; promised != (response.Header.Get("ETag") != "") {
		return fmt.Errorf("the ETag is %q, and the document has one: %v", response.Header.Get("ETag"), promised)
	}
	for name := range request.URL.Query() {
		if !slices.Contains(p.parameters("query"), name) {
			return fmt.Errorf("the document lacks the parameter %s", name)
		}
	}
	if request.Header.Get("If-Match") != "" && !slices.Contains(p.parameters("header"), "If-Match") {
		return fmt.Errorf("the document lacks If-Match")
	}
	if p.request != nil && request.ContentLength > 0 {
		sent := bytes.TrimPrefix(assert.Must(io.ReadAll(assert.Must(request.GetBody()))), []byte("\uFEFF"))
		if err := conforms(p.request, sent); err != nil {
			return fmt.Errorf("request: %w", err)
		}
	}
	return conforms(p.result, reply)
}

func TestTheDocumentIsServedAndSound(t *testing.T) {
	t.Parallel()
	response, err := http.Get(newGate(t).URL + api.DocumentPath)
	assert.NoError(t, err)
	defer response.Body.Close()
	if served := assert.Must(io.ReadAll(response.Body)); string(bytes.TrimSpace(served)) != string(api.Document()) {
		t.Fatalf("without a credential, got %d %.200s", response.StatusCode, served)
	}
	for pattern, p := range readContract().promises {
		var inPath []string
		for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(pattern, -1) {
			inPath = append(inPath, match[1])
		}
		if !slices.Equal(inPath, p.parameters("path")) {
			t.Errorf("%s declares the path parameters %q", pattern, p.parameters("path"))
		}
	}
	for _, match := range regexp.MustCompile(`"#/components/schemas/([^"]*)"`).FindAllStringSubmatch(string(api.Document()), -1) {
		if !regexp.MustCompile(`^[\w.-]+$`).MatchString(match[1]) {
			t.Errorf("OpenAPI does not permit the name %q", match[1])
		}
	}
}

func TestTheContractNoticesAWrongReply(t *testing.T) {
	t.Parallel()
	whoami := readContract().promises["GET /v1/operator/whoami"].result
	for reply, right := range map[string]bool{
		`{"name":"a","role":"admin","version":"1"}`:           true,
		`{"name":"a","role":"admin"}`:                         false,
		`{"name":"a","role":"admin","version":1}`:             false,
		`{"name":"a","role":"admin","version":"1","more":""}`: false,
	} {
		if err := conforms(whoami, []byte(reply)); (err == nil) != right {
			t.Errorf("%s: %v", reply, err)
		}
	}
}
