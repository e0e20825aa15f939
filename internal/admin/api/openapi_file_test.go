package api_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/rest"
	"mcpgate/internal/upstream/rest/resttest"
)

func (g *checkedGate) storeShop() string {
	g.Helper()
	return assert.OK(api.StoreOpenAPI(g.Context(), g.root, admin.StoreOpenAPIInput{File: admin.File{Name: "shop.yaml", Data: []byte(resttest.Shop)}}))(g).Digest
}

func TestNoEditNamesAFileThatIsNotStored(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	g.apply(`servers: [{id: other, url: "https://api.example.com/v1"}]`)
	// The gateway could read this one from its own disk.
	path := filepath.Join(t.TempDir(), "shop.yaml")
	assert.NoError(t, os.WriteFile(path, []byte(resttest.Shop), 0o600))
	expired := g.storeShop()
	g.Clock.Advance(25 * time.Hour)
	version := g.version()

	for digest, why := range map[string]string{"": "no file came for it", expired: "has no copy"} {
		in := file(`servers: [{id: shop, url: "https://api.example.com/v1", openapi: %q, openapi_digest: %q}]`, path, digest)
		refused(api.Apply(ctx, g.root, in))(t, admin.ErrInvalid, "servers[shop].openapi", why)
		refused(api.Plan(ctx, g.root, admin.PlanInput{File: in.File}))(t, admin.ErrInvalid, why)
		entry := config.Server{ID: "shop", URL: "https://api.example.com/v1", OpenAPI: path, OpenAPIDigest: digest}
		refused(api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{entry}}))(t, admin.ErrInvalid, why)
		refused(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "other", RESTUpdate: admin.RESTUpdate{OpenAPI: path, OpenAPIDigest: digest}}))(t, admin.ErrInvalid, why)
	}
	in := file(`servers: [{id: shop, url: "https://api.example.com/v1", openapi: shop.yaml}]`)
	for why, digests := range map[string]admin.OpenAPIDigests{
		"has no copy": {"shop.yaml": expired}, "is not a digest": {"shop.yaml": "5"}, "no server names that file": {"shop.yaml": expired, "x.yaml": expired},
	} {
		in.OpenAPIDigests = digests
		refused(api.Apply(ctx, g.root, in))(t, admin.ErrInvalid, why)
	}
	assert.Equal(t, g.version(), version)
	assert.Equal(t, len(assert.OK(api.OpenAPIFiles(ctx, g.root))(t).Files), 0)
}

func TestALostFileKeepsNobodyFromDisablingItsServer(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	digest := g.storeShop()
	g.apply(`servers: [{id: shop, enabled: true, url: "%s/v1", network: private, openapi: shop.yaml, openapi_digest: %q}]`, resttest.New(t, "").URL, digest)
	assert.NoError(t, g.Config.Table.Delete(t.Context(), store.Key{Partition: "config#openapi", Sort: digest}, store.Always))
	assert.Equal(t, assert.OK(api.DisableServer(t.Context(), g.root, admin.EditRef{ID: "shop"}))(t).Changed, true)
}

func TestADocumentThatUnpacksPastTheLimitIsNotStored(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	data := configfile.Compress([]byte(resttest.Shop + strings.Repeat("\n", rest.MaxDocumentBytes)))
	refused(api.StoreOpenAPI(t.Context(), g.root, admin.StoreOpenAPIInput{File: admin.File{Name: "shop.yaml", Data: data}}))(t, admin.ErrInvalid, "shop.yaml", "larger than 32 MiB")
	assert.Equal(t, g.ConfigTable.Writes(), 0)
}

func TestEachKeyOfARESTServerIsSetAndCleared(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	g.apply(`servers: [{id: shop, url: "https://api.example.com/v1"}]`)
	update := func(in admin.RESTUpdate, cleared ...string) (admin.Edit, error) {
		return api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "shop", RESTUpdate: in, Clear: cleared})
	}
	entry := func() config.Server { return assert.OK(api.Export(ctx, g.root))(t).Document.Servers[0] }
	before := entry()
	assert.OK(update(admin.RESTUpdate{
		OpenAPI: "shop.yaml", OpenAPIDigest: g.storeShop(), IncludeTags: &[]string{"orders"}, IncludePaths: &[]string{"/orders"},
		ReplyHeaders: &[]string{"X-Left"}, HealthCheck: "/up", FixedUpdate: admin.FixedUpdate{Fixed: jsontext.Value(`{"shop": 1.10}`)},
	}))(t)
	assert.Contains(t, string(wire.MustMarshal(entry())), `"include_tags":["orders"],"include_paths":["/orders"],"health_check":"/up","reply_headers":["X-Left"],"fixed":{"shop":1.10}`)

	assert.Equal(t, assert.OK(update(admin.RESTUpdate{OpenAPI: "shop.yaml"}))(t).Changed, false)
	refused(update(admin.RESTUpdate{OpenAPI: "other.yaml"}))(t, admin.ErrInvalid, "no file came for it")
	refused(update(admin.RESTUpdate{FixedUpdate: admin.FixedUpdate{Fixed: jsontext.Value(`["shop"]`)}}))(t, admin.ErrInvalid, "fixed is an object")
	refused(update(admin.RESTUpdate{}, "openapi"))(t, admin.ErrInvalid, "applies only to a REST API")
	assert.OK(update(admin.RESTUpdate{}, "openapi", "include_tags", "include_paths", "reply_headers", "health_check", "fixed"))(t)
	assert.Equal(t, entry(), before)
}

func TestACredentialStaysAtItsOriginWhereverTheDocumentMoves(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	home, away := resttest.New(t, resttest.Shop), resttest.New(t, resttest.Shop)
	assert.OK(api.AddServers(ctx, g.root, admin.AddServersInput{
		Servers: []config.Server{{ID: "shop", URL: home.URL + "/v1", OpenAPI: home.URL + resttest.DocumentPath, Network: config.NetworkPrivate}},
		Pasted:  admin.Pasted{Token: "planted-token"},
	}))(t)
	assert.OK(api.EnableServer(ctx, g.root, admin.EditRef{ID: "shop"}))(t)
	moveTo := func(to *resttest.API, warning string) (sent string) {
		g.RunJobs()
		to.Take()
		edit := assert.OK(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "shop", RESTUpdate: admin.RESTUpdate{OpenAPI: to.URL + resttest.DocumentPath}}))(t)
		assert.Contains(t, strings.Join(edit.Warnings, "\n"), warning)
		g.RunJobs()
		requests := to.Take()
		return requests[slices.IndexFunc(requests, func(r resttest.Request) bool { return r.Target == resttest.DocumentPath })].Header.Get("Authorization")
	}
	assert.Equal(t, moveTo(away, "read without its credential"), "")
	refused(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "shop", URL: away.URL + "/v1"}))(t, admin.ErrUnconfirmed)
	assert.Equal(t, moveTo(home, "read with its credential"), "Bearer planted-token")
}
