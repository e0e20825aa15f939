package api_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/rest/resttest"
)

const shopViewFile = `
servers: [{id: shop, enabled: true, %s, %s}]
tenants: [{id: acme, allow_servers: [shop]}]
operators: [{id: theirs, role: admin, tenant: acme, key: "${theirs}"}]`

func TestTheMethodDecidesWhatIsALikelyRead(t *testing.T) {
	t.Parallel()
	g, shop := newGate(t), resttest.New(t, resttest.Shop+`
  /logout: {get: {}}
  /user/sign-out: {get: {operationId: getAway}}
  /item: {get: {operationId: deleteItem}, head: {operationId: ping}}
  /next: {get: {operationId: next, summary: Removes the next message from the queue.}}
  /runs: {get: {operationId: getWorkflowRun, parameters: [{name: "page[size]", in: query, schema: {type: integer}}]}}
  /search: {post: {operationId: searchOrders}}
`)
	g.apply(shopViewFile, shop.Entry(), "timeout: 5s")
	edit := assert.OK(api.AllowTools(t.Context(), g.root, admin.AllowInput{Server: "shop", All: true}))(t)
	var offered []string
	for _, read := range edit.LikelyReads {
		offered = append(offered, fmt.Sprint(read.Original, " ", read.Because, " ", read.Disputed))
	}
	assert.Strings(t, offered, "deleteItem method true", "getAway method true", "getOrder method false", "getWorkflowRun method false", "get_logout method true",
		"invoice method false", "listOrders method false", "next method true", "ping method false")
	assert.Contains(t, strings.Join(edit.Warnings, "\n"), `shop__getWorkflowRun: some model APIs refuse`, `"page[size]"`)

	declare := func(name string) string {
		in := admin.AllowInput{Server: "shop", Tools: []string{name}, ReadOnly: true}
		return strings.Join(assert.OK(api.AllowTools(t.Context(), g.root, in))(t).Warnings, "\n")
	}
	assert.Contains(t, declare("searchOrders"), "searchOrders is declared read-only, though it sends a POST")
	assert.Contains(t, declare("get_logout"), "Its path says that it changes something: logout")
	assert.Equal(t, declare("invoice"), "")
	set := assert.OK(api.SetTool(t.Context(), g.root, admin.SetToolInput{Name: "shop__cancelOrder", ReadOnly: new(true)}))(t)
	assert.Strings(t, append(set.Warnings, set.Tools[0].Cautions...), "shop__cancelOrder is withheld: it is in read_only_tools, and its method is DELETE")
	assert.Strings(t, assert.OK(api.ServerState(t.Context(), g.root, admin.Ref{ID: "shop"}))(t).Warnings)
}

func TestWhatAnEntryFixes(t *testing.T) {
	t.Parallel()
	g, shop := newGate(t), resttest.New(t, resttest.Shop)
	const allowed = "allow_tools: [listOrders], "
	g.apply(shopViewFile, shop.Entry(), allowed+"fixed: {shpo: north}")
	server := func() admin.ServerDetail { return assert.OK(api.Server(t.Context(), g.root, admin.Ref{ID: "shop"}))(t) }
	assert.Strings(t, server().Server.Warnings, "its fixed names shpo, which none of its tools takes, so it restricts nothing; did you mean shop?")

	g.apply(shopViewFile, strings.Replace(shop.Entry(), "/v1", "/v1?tag=new", 1), allowed+"allow_query: true, fixed: {shop: north, tag: [old]}")
	assert.Strings(t, server().Server.Warnings)
	for client, want := range map[*api.Client]string{g.root: `GET /orders {"shop":"north"} [tag]`, g.as("theirs"): "GET /orders  [shop tag]"} {
		tool := assert.OK(api.Tool(t.Context(), client, admin.ToolRef{Name: "shop__listOrders"}))(t)
		assert.Equal(t, fmt.Sprintf("%s %s %v", tool.Tool.Route(), string(tool.Fixed), tool.SetByEntry), want)
	}

	shop.SetDocument(strings.Replace(resttest.Shop, "name: shop,", "name: store,", 1))
	assert.OK(api.RefreshServer(t.Context(), g.root, admin.Ref{ID: "shop"}))(t)
	assert.Strings(t, server().Changes[0].Warnings, "once accepted, shop__listOrders does not take shop, so the server's fixed value no longer restricts it")
}

func TestAFailedDocumentSaysWhetherToolsStillWork(t *testing.T) {
	t.Parallel()
	const works = "the stored tools still work"
	g, shop, ref := newGate(t), resttest.New(t, "<html>"), admin.Ref{ID: "shop"}
	g.apply(shopViewFile, shop.Entry(), "allow_tools: [getOrder]")
	problem := func() string { return assert.OK(api.ServerState(t.Context(), g.root, ref))(t).DocumentProblem }
	assert.Contains(t, problem(), "its OpenAPI document cannot be used")
	assert.NotContains(t, problem(), works)

	shop.SetDocument(resttest.Shop)
	assert.Equal(t, assert.OK(api.RefreshServer(t.Context(), g.root, ref))(t).API.String(), "Shop, version 1")
	assert.Equal(t, problem(), "")

	shop.SetDocument("<html>")
	_, err := api.RefreshServer(t.Context(), g.root, ref)
	assert.Contains(t, fmt.Sprint(err), "(document)", works)
	assert.Contains(t, problem(), works)
	assert.OK(api.DisableServer(t.Context(), g.root, admin.EditRef{ID: "shop"}))(t)
	assert.NotContains(t, problem(), works)
}
