package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/test/assert"
)

// fake serves a page for each cursor, and 503 for any other.
func fake(t *testing.T, pages map[string]string) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages[r.FormValue("cursor")]
		if !ok || r.URL.Path != "/team/v0.1/servers" || r.FormValue("version") != "latest" || r.FormValue("include_deleted") != "true" || r.Header.Get("Authorization") != "Bearer t" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, page)
	}))
	t.Cleanup(server.Close)
	return &Client{HTTP: new(egress.Guard).Client(true), URL: server.URL + "/team/v0.1/servers/", Token: "t"}
}

var twoPages = map[string]string{
	"": `{"metadata": {"nextCursor": "a/b:1.0&x"}, "servers": [
		{"server": {"name": "io.github.acme/notes-mcp", "description": "Team\n notes", "remotes": [
			{"type": "sse", "url": "https://notes.example/sse"}, {"type": "websocket", "url": "wss://notes.example"},
			{"type": "streamable-http", "url": "https://notes.example/mcp", "headers": [{"name": "Authorization", "value": "${secret:github}"}]}]}},
		{"server": {"name": "io.github.acme/notes-mcp"}, "_meta": {"io.modelcontextprotocol.registry/official": {"isLatest": false}}}]}`,
	"a/b:1.0&x": `{"metadata": {"nextCursor": null}, "servers": [
		{"server": {"name": "com.acme/mcp", "remotes": 7}, "_meta": {"io.modelcontextprotocol.registry/official": {"status": "deleted"}}}]}`,
}

func TestList(t *testing.T) {
	client := fake(t, twoPages)
	var progress []int
	client.Progress = func(n int) { progress = append(progress, n) }
	got, err := client.List(t.Context(), "")
	assert.NoError(t, err)
	assert.Equal(t, progress, []int{1, 2})
	assert.Equal(t, got, Listing{Prefix: "registry@" + strings.Split(client.URL, "/")[2] + "/team#", Complete: true, Entries: []Entry{
		{Name: "io.github.acme/notes-mcp", Label: "notes", Description: "Team notes", Remotes: []Remote{
			{URL: "https://notes.example/mcp", Transport: config.TransportStreamable, Headers: []string{"Authorization"}},
			{URL: "https://notes.example/sse", Transport: config.TransportSSE},
		}},
		{Name: "com.acme/mcp", Label: "acme", Status: StatusDeleted},
	}})
}

func TestPartOfAListingIsNotComplete(t *testing.T) {
	capped := fake(t, twoPages)
	capped.MaxPages = 1
	for name, c := range map[string]struct {
		client *Client
		search string
	}{
		"capped":           {capped, ""},
		"searched":         {fake(t, twoPages), "acme"},
		"unreadable entry": {fake(t, map[string]string{"": `{"servers": [7, {"server": {"name": "a/b"}}]}`}), ""},
	} {
		if got, err := c.client.List(t.Context(), c.search); err != nil || got.Complete || len(got.Entries) == 0 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadRegistries(t *testing.T) {
	const more = `{"servers": [], "metadata": {"nextCursor": "a"}}`
	for want, pages := range map[string]map[string]string{
		"answered 503":      {"": more},
		"in a loop":         {"": more, "a": more},
		"not a list":        {"": `{"error": "moved"}`},
		"an MCP Registry's": {"": "<html>"},
		"larger than 8 MiB": {"": strings.Repeat(" ", maxPageBytes+1)},
	} {
		if _, err := fake(t, pages).List(t.Context(), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func entry(name, url string) Entry { return Entry{Name: name, Remotes: []Remote{{URL: url}}} }

func TestCompareAndApply(t *testing.T) {
	doc := &config.Document{Servers: []config.Server{
		{ID: "same", URL: "https://same.example/", Origin: "registry:same"},
		{ID: "moved", URL: "https://old.example", Origin: "registry:moved", AllowTools: []string{"a"}},
		{ID: "filled", URL: "https://acme.filled.example/mcp", Origin: "registry:filled"},
		{ID: "inward", URL: "https://inward.example", Origin: "registry:inward"},
		{ID: "deleted", URL: "https://deleted.example", Origin: "registry:deleted"},
		{ID: "gone", URL: "https://gone.example", Origin: "registry:gone"},
		{ID: "other", URL: "https://other.example", Origin: "registry@team.example#other"},
		{ID: "new", URL: "https://by-hand.example"},
	}}
	listing := Listing{Prefix: "registry:", Complete: true, Entries: []Entry{
		entry("same", "https://same.example"), entry("moved", "https://new.example"), entry("filled", "https://{tenant}.filled.example/mcp"),
		entry("inward", "http://127.0.0.1/"), {Name: "deleted", Status: StatusDeleted}, entry("new", "https://fresh.example"),
		entry("by-hand", "https://by-hand.example"), entry("keyed", "https://keyed.example/?api_key=hunter2"), {Name: "package"},
		{Name: "old", Status: StatusDeprecated, Remotes: []Remote{{URL: "https://deprecated.example"}}},
	}}
	got := Compare(config.NewView(doc), listing)
	assert.Equal(t, got.Proposals, []Proposal{
		{Change: Remove, Server: doc.Servers[4], Note: "it was deleted from the registry"},
		{Change: Move, Server: config.Server{ID: "moved", URL: "https://new.example", Origin: "registry:moved"}, OldURL: "https://old.example"},
		{Change: Add, Server: config.Server{ID: "new-2", URL: "https://fresh.example", Origin: "registry:new"}},
		{Change: Remove, Server: doc.Servers[5], Note: "it is no longer listed"},
	})
	if skipped := fmt.Sprint(got.Skipped); len(got.Skipped) != 3 || strings.Contains(skipped, "hunter2") {
		t.Errorf("want inward, keyed and package, got %s", skipped)
	}

	listing.Complete = false
	assert.Equal(t, Compare(config.NewView(doc), listing).Proposals, got.Proposals[:3])

	for _, p := range got.Proposals {
		p.Server.Enabled, p.Server.AllowTools = true, []string{"smuggled"}
		assert.NoError(t, p.Apply(doc))
		if err := p.Apply(doc); !errors.Is(err, ErrStale) {
			t.Errorf("a second %s gave %v", p.Change, err)
		}
	}
	view := config.NewView(doc)
	if added := view.Server("new-2"); added.Enabled || added.AllowTools != nil || view.Server("moved").AllowTools[0] != "a" {
		t.Errorf("got %+v", doc.Servers)
	}
	listing.Complete = true
	assert.Equal(t, Compare(view, listing).Proposals, nil)
}
