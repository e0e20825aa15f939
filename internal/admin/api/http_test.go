package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// send makes a request as curl would. Each of headers is "Name: value".
func (g *checkedGate) send(line, body string, headers ...string) (status int, header http.Header, reply string) {
	method, path, _ := strings.Cut(line, " ")
	request := assert.Must(http.NewRequestWithContext(g.Context(), method, g.URL+path, strings.NewReader(body)))
	for _, text := range append([]string{"Authorization: Bearer " + gatetest.AdminToken, "Content-Type: application/json"}, headers...) {
		if name, value, found := strings.Cut(text, ": "); found {
			request.Header.Set(name, value)
		}
	}
	response, err := g.RoundTrip(request)
	assert.NoError(g, err)
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(assert.Must(io.ReadAll(response.Body)))
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	const tenant = `{"tenant":{"id":"t"}}`
	for _, c := range []struct {
		line, body, header string
		status             int
		says               string
	}{
		{"GET /v1/nothing", "", "", 404, api.DocumentPath},
		{"DELETE /v1/tenants", "", "", 405, "GET, POST"},
		{"GET /v1/tenants", "", "Authorization: ", 401, "No credential"},
		{"GET /v1/tenants?limit=many", "", "", 400, "limit must be a whole number"},
		{"GET /v1/tenants?limit=-1", "", "", 400, "negative"},
		{"GET /v1/tenants?limit=1&limit=2", "", "", 400, "2 times"},
		{"GET /v1/tenants?limit=%zz", "", "", 400, "malformed"},
		{"GET /v1/audit/records?since=yesterday", "", "", 400, "since must be a time"},
		{"GET /v1/operator/events?server=%ff", "", "", 400, "not the id of a server"},
		{"GET /v1/mcp/servers/%ff%00", "", "", 404, "no server"},
		{"GET /v1/mcp/logins/%ff", "", "", 404, "no such login"},
		{"GET /v1/approvals/%ff", "", "", 404, "not_found"},
		{"GET /v1/audit/records/%ff", "", "", 404, "no record"},
		{"GET /v1/mcp/logins/" + strings.Repeat("x", 3000), "", "", 404, "no such login"},
		{"DELETE /v1/mcp/servers/%ff", "", "", 404, "no server"},
		{"DELETE /v1/mcp/servers/a?dryrun=true", "", "", 400, "no parameter"},
		{"POST /v1/tenants?dry_run=true", tenant, "", 400, "no parameter"},
		{"POST /v1/tenants", `{"tenant":{"id":"t"},"dryRun":true}`, "", 400, "/dryRun"},
		{"POST /v1/tenants", `{"tenant":{"id":"t"},"dry_run":true,"dry_run":false}`, "", 400, "twice"},
		{"POST /v1/tenants", tenant + tenant, "", 400, "not valid JSON"},
		{"POST /v1/tenants", "", "", 400, "id"},
		{"POST /v1/tenants", tenant, "Content-Type: application/x-www-form-urlencoded", 400, "Content-Type"},
		{"POST /v1/tenants", tenant, "If-Match: latest", 400, "If-Match must be"},
		{"POST /v1/tenants", tenant, `If-Match: "7"`, 412, "version_mismatch"},
		{"POST /v1/admin-token/rotate", `{"dry_run":true}`, "", 400, "/dry_run"},
		{"POST /v1/keys", `{"agent":"a","expires_in":"soon"}`, "", 400, "a duration"},
		{"PUT /v1/secrets/a", `{"value":"v"}`, `If-Match: "0"`, 400, "cannot honour If-Match"},
		{"PUT /v1/secrets/a", `{"value":["hunter2"]}`, "", 400, "/value"},
		{"PUT /v1/secrets/a", `hunter2`, "", 400, "not valid JSON"},
		{"PUT /v1/secrets/a", strings.Repeat(" ", api.MaxBody+1), "", 413, "5 MiB"},
	} {
		if status, _, reply := g.send(c.line, c.body, c.header); status != c.status || !strings.Contains(reply, c.says) {
			t.Errorf("%.80s %.80s: got %d %s", c.line, c.body, status, reply)
		}
	}
	assert.Equal(t, g.version(), 0, "version")
	assert.NotContains(t, g.heard()+g.Logs(), "hunter2")
}

func TestAnETagCanBeSentBack(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	_, header, _ := g.send("GET /v1/config", "")
	// Proxies weaken tags, and Windows tools add a byte order mark and a charset.
	for i, weak := range []string{"", "W/"} {
		var status int
		status, header, _ = g.send("POST /v1/tenants", fmt.Sprintf("\uFEFF{\"tenant\":{\"id\":\"t%d\"}}\r\n", i),
			"If-Match: "+weak+header.Get("ETag"), "Content-Type: application/json; charset=utf-8")
		assert.Equal(t, fmt.Sprint(status, " ", header.Get("ETag")), fmt.Sprintf(`200 "%d"`, i+1), "status and tag")
	}
}

func TestEveryListPages(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newTwoTenants(t, inner)
		for _, id := range g.acme.approvals {
			assert.OK(api.Extend(g.Context(), g.root, forAnHour(id)))(t)
		}
		for pattern, p := range readContract().promises {
			if query := p.parameters("query"); !slices.Contains(query, "cursor") || !slices.Contains(query, "limit") { // Rollups page by size.
				continue
			}
			gather := func(limit int) (items []string, pages int) {
				for cursor := ""; pages == 0 || cursor != ""; pages++ {
					_, _, reply := g.send(fmt.Sprintf("%s?limit=%d&cursor=%s", pattern, limit, cursor), "")
					var page struct {
						Items   []jsontext.Value `json:"items"`
						Records []jsontext.Value `json:"records"`
						Next    string           `json:"next"`
					}
					assert.OK(0, wire.Unmarshal([]byte(reply), &page))(t)
					found := append(page.Items, page.Records...)
					if len(found) > limit || pages > 100 {
						t.Fatalf("%s: page %d has %d items", pattern, pages, len(found))
					}
					items, cursor = append(items, each(found, jsontext.Value.String)...), page.Next
				}
				return items, pages
			}
			whole, _ := gather(admin.MaxLimit)
			if paged, pages := gather(max(1, len(whole)/3)); !slices.Equal(paged, whole) || pages < 2 {
				t.Errorf("%s: %d pages hold %d items, and the whole list %d", pattern, pages, len(paged), len(whole))
			}
			if status, _, reply := g.send(pattern+"?cursor=made-up", ""); status != http.StatusBadRequest {
				t.Errorf("%s with a made-up cursor: %d %.200s", pattern, status, reply)
			}
		}

		var streamed []audit.Record
		for record, err := range g.root.AllRecords(t.Context(), admin.RecordQuery{Paging: admin.Paging{Limit: 9}}) {
			streamed = append(streamed, assert.OK(record, err)(t))
		}
		assert.Equal(t, len(streamed), len(assert.OK(api.Records(t.Context(), g.root, admin.RecordQuery{}))(t).Records), "records streamed")
	})
}

func TestAListThatChangesNeitherSkipsNorRepeats(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	g.apply("tenants: [{id: t}]\nagents: [{id: c, tenant: t}, {id: a, tenant: t}, {id: b, tenant: t}]")
	agents := assert.OK(admin.All(func(p admin.Paging) (admin.Page[admin.Agent], error) {
		p.Limit = 1
		page := assert.OK(api.Agents(ctx, g.root, admin.AgentQuery{Paging: p}))(t)
		return page, invoke(t, g.root, "RemoveAgent", admin.EditRef{ID: page.Items[0].ID})
	}))(t)
	assert.Equal(t, each(agents, func(a admin.Agent) string { return a.ID }), []string{"a", "b", "c"}, "agents")
}

func TestTheClientKnowsWhenItIsNotTalkingToTheAPI(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch first, _, _ := strings.Cut(r.URL.Path[1:], "/"); first {
		case "page":
			_, _ = io.WriteString(w, "<html>")
		case "json":
			_, _ = io.WriteString(w, `{"message":"hello"}`)
		case "door":
			w.WriteHeader(http.StatusGatewayTimeout)
		case "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		default:
			followed.Store(true)
		}
	}))
	defer other.Close()
	for path, says := range map[string]string{"/page": "check that the URL", "/json": "check that the URL", "/moved": "HTTP 307", "/door": "may or may not"} {
		_, err := api.SetSwitch(t.Context(), &api.Client{URL: other.URL + path}, admin.SwitchInput{Off: new(true)})
		assert.Contains(t, fmt.Sprint(err), says)
	}
	for _, id := range []string{"", ".."} {
		refused(api.RemoveServer(t.Context(), &api.Client{URL: other.URL}, admin.EditRef{ID: id}))(t, admin.ErrInvalid)
	}
	assert.Equal(t, followed.Load(), false, "sent elsewhere")
}
