package upgrade

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/rest/resttest"
)

// storeShop stores the document of the server shop, and returns its digest. It is long enough for the catalog to have parts.
func storeShop(t *testing.T, operator *api.Client) string {
	document := resttest.Shop + `
  /files/{id}:
    put:
      parameters:
        - {name: id, in: path, schema: {type: integer}}
        - {name: id, in: query, allowReserved: true}
        - {name: page, in: query, schema: {properties: {size: {nullable: true, type: integer}}}}
        - {name: X-Where, in: header, content: {application/json: {}}}
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}, additionalProperties: true}}}}
      responses: {200: {headers: {ETag: {}}, content: {text/csv: {}}}}
  /xml: {post: {requestBody: {content: {application/xml: {schema: {type: object}}}}}}
`
	for _, name := range strings.Split("abcdefghij", "") {
		document += "  /" + name + ": {get: {description: " + strings.Repeat("words ", 600) + "}}\n"
	}
	return assert.OK(api.StoreOpenAPI(t.Context(), operator, admin.StoreOpenAPIInput{File: admin.File{Name: "shop.yaml", Data: []byte(document)}}))(t).Digest
}

// A binding that is compiled differently breaks the pin of every tool that has one, at the first discovery after an upgrade.
func TestARESTToolKeepsItsPin(t *testing.T) {
	s := readSet(t, "testdata/0007.jsonl")
	s.onEach(t, func(t *testing.T, g *routedGate) {
		bot := gatetest.NewClient(t, g.URL, s.Key)
		for range 2 {
			g.shop.Take()
			bot.Call("shop__listOrders", `{"tag":["a","b"]}`).Want(t, "ok")
			bot.Call("shop__createOrder", `{"item":"tea"}`).Want(t, "ok")
			bot.Call("shop__getOrder", `{"id":"1/invoice"}`).Want(t, "invalid_arguments")
			sent := g.shop.Take()
			assert.Equal(t, sent[0].Target+" "+sent[1].Body, `/v1/orders?shop=north&tag=a&tag=b {"item":"tea","shop":"north"}`)
			assert.Equal(t, sent[1].Method, http.MethodPost)

			assert.Equal(t, assert.OK(g.Fleet.Discover(t.Context(), "shop"))(t).Changes.Catalog, false)
			g.Forget()
		}
	})
}
