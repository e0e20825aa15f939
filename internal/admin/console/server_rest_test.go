package console_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/rest/resttest"
)

// upload sends the form as a browser does one with a file. An empty name is no file.
func (f filledForm) upload(name, content string) page {
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	assert.Must(io.WriteString(assert.Must(parts.CreateFormFile("file", name)), content))
	for field, values := range f.values {
		if field != "file" {
			assert.NoError(f.t, parts.WriteField(field, values[0]))
		}
	}
	assert.NoError(f.t, parts.Close())
	response, err := f.Post(f.root+f.action, parts.FormDataContentType(), &body)
	assert.NoError(f.t, err)
	defer response.Body.Close()
	return page{f.browser, response.Request.URL, response.StatusCode, response.Header, string(assert.Must(io.ReadAll(response.Body)))}
}

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	assert.Must(io.WriteString(w, text))
	assert.NoError(t, w.Close())
	return out.String()
}

func addShopForm(b *browser, api *resttest.API, pairs ...string) filledForm {
	return b.get("add-server").form("add-server", append([]string{"id", "shop", "kind", "rest", "url", api.URL + "/v1", "private", "on"}, pairs...)...)
}

func TestAddingARESTAPIFromAFile(t *testing.T) {
	g, api := newTwoTenants(t), resttest.New(t, "")
	g.Admin.Environment.MaxResponseBytes = 4 << 20 // as behind Lambda's door
	b := g.asAdmin()
	form := addShopForm(b, api, "include_tags", "orders\r\n", "health_check", "GET /health")
	for _, c := range []struct {
		name, content string
		status        int
		says          string
	}{
		{"", "", 400, "Give the URL of its OpenAPI document, or choose a file"},
		{"empty.yaml", "", 400, "choose empty.yaml again"},
		{"<b>.html", "<html>", 400, "choose <b>.html again"},
		{"cut.gz", gzipped(t, resttest.Shop)[:50], 400, "damaged or cut short"},
		{"big.json", strings.Repeat(" ", 5<<20), 413, "compress it with gzip"},
	} {
		kept := form.upload(c.name, c.content).want(c.status, c.says).form("add-server").values
		assert.Equal(t, strings.Join(strings.Fields(fmt.Sprint(kept["id"], kept["kind"], kept["include_tags"], kept["health_check"])), " "), "[shop] [rest] [orders ] [GET /health]", c.name)
	}
	addShopForm(b, api, "openapi", api.URL+resttest.DocumentPath).upload("shop.yaml", resttest.Shop).want(400, "not as both")
	addShopForm(b, api, "openapi", "shop.yaml").upload("", "").want(400, "must begin with https://")
	addShopForm(b, api, "openapi", api.URL+"/doc?api_key=planted-123456789").upload("", "").want(400, "held a credential").lacks("planted")
	assert.Equal(t, g.entry("shop"), nil)

	document := gzipped(t, strings.Replace(resttest.Shop, "title: Shop", "title: <i>Shop", 1)+"  /trace: {trace: {operationId: echo, tags: [orders]}}\n")
	form.upload("shop.yaml.gz", document).at("servers/shop").want(200, "Added shop", "1 operation of the document will be withheld")
	form.upload("shop.yaml.gz", document).want(200, "sent twice, and acted once")
	form.upload("shop.yaml.gz", resttest.Shop).want(http.StatusPreconditionFailed)
	assert.Strings(t, api.TakeLines())

	b.get("servers/shop").form("servers/shop/test").press().
		want(200, "gives 4 tools, with 1 more withheld", "<i>Shop, version 1", "shop.yaml.gz", "DELETE /orders/{id}", "from its method", "TRACE would show").
		lacks("<i>", "Session", "Revision", "Transport", "instructions", "invoice")
	b.get("servers/shop?find=state:invalid").want(200, "echo").lacks("getOrder")
	b.get("servers/shop?find=delete+/orders").want(200, "cancelOrder").lacks("getOrder")
	b.get("servers/shop").form("servers/shop/settings", "description", "Orders").press().want(200, "Saved the settings")
}

func TestChangingARESTAPIsDocument(t *testing.T) {
	g, api := newTwoTenants(t), resttest.New(t, resttest.Shop)
	b := g.asAdmin()
	addShopForm(b, api, "openapi", api.URL+resttest.DocumentPath, "health_check", "/health").upload("", "").at("servers/shop")
	change := func(pairs ...string) filledForm { return b.get("servers/shop").form("servers/shop/document", pairs...) }
	holds := func(want string) {
		t.Helper()
		e := g.entry("shop")
		assert.Equal(t, fmt.Sprintf("%s %t %v %s", strings.TrimPrefix(e.OpenAPI, api.URL), e.OpenAPIDigest != "", e.IncludeTags, e.HealthCheck), want)
	}
	change().upload("", "").want(200, "Nothing changed")
	change("openapi", " ").upload("", "").want(400, "or choose a file")
	change("include_tags", "billing").upload("shop.yaml", resttest.Shop).want(200, "Saved the document")
	holds("shop.yaml true [billing] /health")
	change("include_tags", "biling").upload("", "").want(400, "leave none of the document's operations", "biling")
	change().upload("shop.yaml", "openapi: 3.0.3").want(400, "no operations")
	holds("shop.yaml true [billing] /health")
	change("include_tags", " ", "health_check", " ").upload("", "").want(200, "Saved the document")
	holds("shop.yaml true [] ")
	change("openapi", api.URL+resttest.DocumentPath).upload("", "").want(200, "Saved the document")
	holds("/openapi.yaml false [] ")

	form := change()
	form.browser = g.as("oncall")
	form.upload("shop.yaml", resttest.Shop).want(http.StatusForbidden)
	form.browser = newBrowser(t, g.URL)
	form.upload("shop.yaml", strings.Repeat("\n", 1<<20)).want(200, "the form did nothing")
	holds("/openapi.yaml false [] ")
}
