//go:build interop

// Package rest_test puts outside REST APIs behind the gateway: a FastAPI service, and public OpenAPI documents.
package rest_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/upstream/catalog"
)

func TestGitHub(t *testing.T) {
	t.Parallel()
	c := discover(t, interop.Documents(t, interop.GitHubDocument))
	github := c.documents[0]
	if tools, all := len(github.tools), len(github.operations); tools*100 < all*98 {
		t.Errorf("only %d of %d operations are tools", tools, all)
	}
	c.validate(t, c.documents, gitHubExceptions)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	c := discover(t, slices.Concat(interop.Documents(t, "*/json/*.json"), interop.Documents(t, "*/json/*/*.json"), interop.Documents(t, "*/yaml/*.yaml")))
	var distinct []*document
	for _, d := range c.documents {
		at := slices.IndexFunc(distinct, func(other *document) bool { return other.canonical == d.canonical })
		if at < 0 {
			distinct = append(distinct, d)
			continue
		}
		assert.Equal(t, d.digests(), distinct[at].digests(), d.name, "against", distinct[at].name)
	}
	twins := len(c.documents) - len(distinct)
	if t.Logf("%d documents equal another, and give its tools", twins); twins < 50 {
		t.Error("too few documents in YAML were found equal to those in JSON")
	}
	c.validate(t, distinct, exampleExceptions)
}

// A corpus is a gateway with a server for each of some documents. Whatever hosts those name, all calls go to one on loopback.
type corpus struct {
	*gatetest.Gate
	documents []*document
	url       string
	received  chan request
}

// A request is what that server got.
type request struct {
	Method string      `json:"method"`
	Target string      `json:"target"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body"`
}

type document struct {
	id, name, file string
	// canonical is the document as JSON with sorted keys. It and operations are read without the compiler.
	canonical  string
	operations []operation
	swagger    bool

	tools map[operation]*catalog.Served
}

type operation struct{ method, path, id string }

func (o operation) String() string { return o.method + " " + o.path }

// discover fails unless each operation of each file is stored as a tool, or as withheld with a reason.
func discover(t *testing.T, files []string) *corpus {
	c, mux := &corpus{Gate: gatetest.New(t), received: make(chan request, 1)}, http.NewServeMux()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target, isCall := strings.CutPrefix(r.RequestURI, "/api/")
		if !isCall {
			mux.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		c.received <- request{r.Method, "/" + target, r.Header, body}
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	for i, file := range files {
		d := read(t, file)
		d.id, c.documents = "d"+strconv.Itoa(i), append(c.documents, d)
		mux.HandleFunc("GET /"+d.id, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) })
	}
	c.apply(c.documents)
	operations, tools := 0, 0
	for _, d := range c.documents {
		if len(d.operations) > 0 {
			d.account(t, assert.OK(c.Fleet.Catalogs.Get(t.Context(), d.id))(t).Tools())
		} else {
			_, err := c.Fleet.Discover(t.Context(), d.id)
			assert.Contains(t, fmt.Sprint(err), "the document has no operations")
		}
		operations, tools = operations+len(d.operations), tools+len(d.tools)
	}
	t.Logf("%d documents have %d operations, of which %d are tools", len(files), operations, tools)
	return c
}

// apply allows the tools that are known so far.
func (c *corpus) apply(documents []*document) {
	var servers, ids []string
	for _, d := range documents {
		names := []string{}
		for _, tool := range d.tools {
			names = append(names, tool.Name)
		}
		ids = append(ids, d.id)
		servers = append(servers, fmt.Sprintf(`{id: %s, enabled: true, network: private, url: "%s/api", openapi: "%[2]s/%[1]s", allow_tools: %[3]s}`,
			d.id, c.url, wire.MustMarshal(names)))
	}
	c.Apply(`
servers: [%s]
tenants: [{id: acme, require_approval: none, allow_servers: [%s]}]
agents: [{id: bot, tenant: acme}]`, strings.Join(servers, ", "), strings.Join(ids, ", "))
}

func read(t *testing.T, file string) *document {
	data := assert.OK(os.ReadFile(file))(t)
	var value map[string]any
	if filepath.Ext(file) == ".json" {
		assert.NoError(t, json.Unmarshal(data, &value))
	} else {
		var root yaml.Node
		assert.NoError(t, yaml.Unmarshal(data, &root))
		keepText(&root)
		assert.NoError(t, root.Decode(&value))
	}
	d := &document{file: file, canonical: string(assert.OK(json.Marshal(value))(t)), swagger: value["swagger"] != nil}
	_, d.name, _ = strings.Cut(filepath.ToSlash(file), "/documents/")
	paths, _ := value["paths"].(map[string]any)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		item, _ := paths[path].(map[string]any)
		if ref, ok := item["$ref"].(string); ok {
			item, _ = paths[strings.ReplaceAll(strings.TrimPrefix(ref, "#/paths/"), "~1", "/")].(map[string]any)
		}
		for _, method := range []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"} {
			if members, ok := item[method].(map[string]any); ok {
				id, _ := members["operationId"].(string)
				d.operations = append(d.operations, operation{strings.ToUpper(method), path, id})
			}
		}
	}
	return d
}

// keepText reads keys and dates as JSON has them.
func keepText(node *yaml.Node) {
	for i, child := range node.Content {
		if child.Tag == "!!timestamp" || node.Kind == yaml.MappingNode && i%2 == 0 {
			child.Tag = "!!str"
		}
		keepText(child)
	}
}

// account pairs the operations with what discovery stored, and leaves none of either over.
func (d *document) account(t *testing.T, stored []*catalog.Served) {
	d.tools = map[operation]*catalog.Served{}
	assert.Equal(t, len(stored), len(d.operations), d.name, "tools")
	left := map[string][]*catalog.Served{} // by method and path, with which the reason for withholding one begins
	for _, tool := range stored {
		method, path := tool.Route()
		if tool.Invalid != "" {
			_, _ = fmt.Sscanf(tool.Invalid, "%s %q", &method, &path) // A failure leaves an operation without its tool.
		}
		left[method+" "+path] = append(left[method+" "+path], tool)
	}
	for _, o := range d.operations {
		route, _, _ := strings.Cut(o.String(), "#") // A fragment lets a document describe one route twice.
		if len(left[route]) == 0 {
			t.Errorf("%s: %s is neither a tool nor withheld", d.name, o)
			continue
		}
		at := max(0, slices.IndexFunc(left[route], func(tool *catalog.Served) bool { return tool.Name == o.id }))
		if tool := left[route][at]; tool.Invalid == "" {
			d.tools[o] = tool
		} else {
			t.Logf("%s: withheld: %s", d.name, tool.Invalid)
		}
		left[route] = slices.Delete(left[route], at, at+1)
	}
}

// digests returns each tool's name, and the digest of its definition and binding.
func (d *document) digests() map[string]string {
	digests := map[string]string{}
	for o, tool := range d.tools {
		digests[o.String()] = tool.Name + " " + tool.AdvertisedDigest
	}
	return digests
}
