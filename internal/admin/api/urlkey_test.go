package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

var pathKey = strings.Repeat("Zm9v4jEy", 12) + "=="

// keyed serves an upstream only below /s/KEY/, after a redirect, and returns its origin. Its tools repeat the key.
func keyed(t *testing.T, s *upstreamtest.Server, key string) string {
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Text("you came by " + key + " or " + url.PathEscape(key)) })
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: assert.Must(url.Parse(s.URL)).Host})
	base := "/s/" + url.PathEscape(key) + "/mcp"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.EscapedPath() {
		case base:
			http.Redirect(w, r, base+"/", http.StatusTemporaryRedirect)
		case base + "/":
			r.URL.Path = "/mcp"
			proxy.ServeHTTP(w, r)
		case "/messages": // a legacy stream's endpoint
			proxy.ServeHTTP(w, r)
		default:
			http.Error(w, "Cannot POST "+r.URL.EscapedPath(), http.StatusUnauthorized)
		}
	}))
	t.Cleanup(func() { s.Close(); server.Close() })
	return server.URL
}

// showAll asks for all that can name a server's URL.
func (g *checkedGate) showAll() {
	g.Helper()
	ctx := g.Context()
	assert.OK(api.Status(ctx, g.root))(g)
	assert.OK(api.Export(ctx, g.root))(g)
	assert.OK(api.Server(ctx, g.root, notes))(g)
	_, _ = api.TestServer(ctx, g.root, notes) // What a failure says is heard too.
	assert.OK(api.Connectors(ctx, g.root, admin.Paging{}))(g)
	assert.OK(api.Events(ctx, g.root, admin.EventQuery{}))(g)
	assert.OK(api.Tokens(ctx, g.root, admin.ServerQuery{}))(g)
	assert.OK(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{}))(g)
	assert.OK(api.Records(ctx, g.root, admin.RecordQuery{}))(g)
}

func TestASecretInThePathStaysInItsSegment(t *testing.T) {
	t.Parallel()
	const key = "planted/../a b?c#d%2F"
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.LegacySSE} {
		g := newGate(t)
		address := keyed(t, notesServer(t, flavour), key) + "/s/${secret:k}/mcp"
		assert.OK(api.SetSecret(t.Context(), g.root, admin.SetSecretInput{Name: "k", Value: "planted-stale"}))(t)
		g.apply(notesFile, `"`+address+`"`, "")
		g.showAll()
		assert.Contains(t, g.heard(), "mcpgate secrets set k", address)

		set := assert.OK(api.SetSecret(t.Context(), g.root, admin.SetSecretInput{Name: "k", Value: key}))(t)
		assert.Strings(t, set.UsedBy, "server notes")
		g.RunJobs()
		assert.Equal(t, g.Client("bot").Call("notes__put_note", "").Want(t, "ok").Text(), "you came by [REDACTED] or [REDACTED]")
		g.showAll()
		assert.NotContains(t, g.heard()+g.Logs()+fmt.Sprint(g.Records()), "planted")

		refused(g.update(admin.UpdateServerInput{URL: "http://127.0.0.1:1/s/${secret:k}/mcp"}))(t, admin.ErrUnconfirmed)
		assert.OK(api.SetSecret(t.Context(), g.root, admin.SetSecretInput{Name: "k", Value: ".."}))(t)
		g.Client("bot").Call("notes__put_note", "").Want(t, "server_unavailable")
	}
}

func TestALiteralKeyInAURLWorksAndIsNeverShown(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), newGate(t)
	origin, queryKey := keyed(t, notesServer(t, upstreamtest.Stateless), pathKey), "x7Kq9Zp2LmW4vB8nRt5Y"
	text := strings.Replace(fmt.Sprintf(notesFile, `"`+origin+"/s/"+pathKey+"/mcp?t="+queryKey+`", allow_query: true`, ""), "id: acme,", "id: acme, require_approval: destructive,", 1)
	assert.Contains(t, fmt.Sprint(assert.OK(api.Plan(ctx, g.root, admin.PlanInput{File: file("%s", text).File}))(t).Warnings), "servers[notes].url seems to hold a key")
	assert.Contains(t, fmt.Sprint(g.apply("%s", text).Warnings), "servers[notes].url seems to hold a key")
	bot := g.Client("bot")
	assert.NotContains(t, bot.Call("notes__get_note", "").Want(t, "ok").Text(), pathKey)
	bot.Call("notes__delete_note", "").Want(t, "approval_required")
	assert.Equal(t, assert.OK(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{}))(t).Items[0].Obstacle, "")

	exported := assert.OK(api.Export(ctx, g.root))(t).YAML
	assert.Equal(t, g.apply("%s", exported).Changed, false, "the export differs")
	assert.Equal(t, g.apply("%s", strings.Replace(exported, "olga", "otto", 1)).Changed, true, "an edit of the export")
	bot.Call("notes__get_note", "").Want(t, "ok")
	for elsewhere, moved := range map[*checkedGate]string{newGate(t): exported, g: strings.Replace(exported, origin, "http://127.0.0.1:1", 1)} {
		_, err := api.Apply(ctx, elsewhere.root, file("%s", moved))
		assert.Contains(t, fmt.Sprint(err), "servers[notes].url: a key is hidden in this URL")
	}
	g.showAll()

	// Another key is a change, and what the server says of a wrong one is not shown either.
	assert.Equal(t, g.apply("%s", strings.Replace(text, pathKey, "9"+pathKey, 1)).Changed, true, "another key")
	g.showAll()
	g.apply("%s", text)

	assert.OK(g.update(admin.UpdateServerInput{Description: "Notes"}))(t)
	assert.Strings(t, g.secrets())
	assert.OK(g.update(admin.UpdateServerInput{URL: g.entry().URL}))(t)
	assert.Equal(t, len(g.secrets()), 2, "secrets, once the URL is given as it was shown")
	g.RunJobs()
	bot.Call("notes__get_note", "").Want(t, "ok")
	g.showAll()
	assert.NotContains(t, g.heard()+g.Logs(), pathKey[:16], queryKey)
}

func TestAddingAServerStoresTheKeyInItsPath(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	origin := keyed(t, notesServer(t, upstreamtest.Stateless), pathKey)
	assert.OK(g.addNotes(origin+"/s/"+strings.ReplaceAll(pathKey, "=", "%3D")+"/mcp", admin.Pasted{}))(t)
	assert.Equal(t, g.entry().URL, origin+"/s/${secret:"+g.secrets()[0]+"}/mcp")
	g.showAll()
	heard := g.heard()
	assert.Contains(t, heard, "get_note")
	assert.NotContains(t, heard+g.Logs(), pathKey[:16])
	assert.OK(api.RemoveServer(t.Context(), g.root, editNotes))(t)
	assert.Strings(t, g.secrets())
}

// Where a server has a credential of its own, what looks like a key in its path is an id, which its tools may use.
func TestAnIdInThePathOfAServerThatSignsIn(t *testing.T) {
	t.Parallel()
	const id = "01ef3f9a1c7e5b2d48f6a0c4e8b1d7f3"
	g, s := newGate(t), serving(t, upstreamtest.Stateless, "query_"+id)
	address := strings.TrimSuffix(protect(t, oauthtest.Start(t, g.Clock.Now), s), "mcp") + id
	g.apply("servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [query_%s], auth: {type: authorization-code}}]\n"+
		"tenants: [{id: acme, allow_servers: [notes]}]\nagents: [{id: bot, tenant: acme}]", address, id)
	g.logIn("notes")
	g.Client("bot").Call("notes__query_"+id, "").Want(t, "ok")
	assert.OK(g.update(admin.UpdateServerInput{URL: g.entry().URL}))(t)
	g.Client("bot").Call("notes__query_"+id, "").Want(t, "ok")
	g.showAll()
	assert.NotContains(t, g.heard()+g.Logs(), "/"+id)
}

func TestALoginDoesNotShowTheSecretInAPath(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	provider := oauthtest.Start(t, g.Clock.Now)
	provider.Set(func(s *oauthtest.Settings) { s.OptionalResource = true })
	address := strings.TrimSuffix(protect(t, provider, notesServer(t, upstreamtest.Stateless)), "mcp") + "${secret:k}/mcp"
	assert.OK(api.SetSecret(t.Context(), g.root, admin.SetSecretInput{Name: "k", Value: "planted"}))(t)
	g.apply(notesFile, `"`+address+`", auth: {type: authorization-code}`, "")
	login := assert.OK(api.StartLogin(t.Context(), g.root, notes))(t)
	page := connecttest.NewBrowser(t).Connect(login.Link, "")
	assert.Contains(t, page.Body, "auth.omit_resource: true")

	assert.OK(g.update(admin.UpdateServerInput{Auth: config.Auth{Type: config.AuthAuthorizationCode, OmitResource: true}}))(t)
	g.logIn("notes")
	g.Client("bot").Call("notes__get_note", "").Want(t, "ok")
	g.showAll()
	assert.NotContains(t, g.heard()+g.Logs()+page.Body+fmt.Sprint(provider.Requests("/authorize")), "planted")
}

func TestTheKeyInAnEarlierRecordIsNotShown(t *testing.T) {
	t.Parallel()
	g, address := newGate(t), "https://example.com/s/"+pathKey+"/mcp"
	for _, record := range []audit.Record{
		{Action: "mcp:call:notes:get", Target: address},
		{Action: "admin:config:apply", Operator: "olga", Arguments: []byte(`{"diff":"+    url: ` + address + `\n"}`)},
	} {
		record.Call, record.Time = audit.NewID(g.Clock.Now()), g.Clock.Now()
		assert.NoError(t, g.Audit.Write(t.Context(), &record, time.Hour))
	}
	assert.OK(api.Records(t.Context(), g.root, admin.RecordQuery{}))(t)
	assert.Equal(t, strings.Count(g.heard(), redact.HideURLKeys(address)), 2)
}

func TestAKeyIsNotShownInAnEchoAnEventOrAMistake(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), newGate(t)
	address := "https://mcp.example.com/s/" + pathKey + "/mcp"
	assert.NoError(t, g.Audit.Write(ctx, &audit.Record{Action: "mcp:call:notes:get", Target: address, Summary: "by " + pathKey, Error: pathKey + " is wrong"}, 0))
	g.Events.Publish(ctx, event.Event{Type: "approval.requested", Detail: wire.Object{}.With("target", wire.Quote(address)).JSON()})
	_, err := api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{{ID: address, URL: "swapped"}}})
	assert.Equal(t, err != nil, true, "refused")

	stored := assert.OK(g.Audit.List(ctx, audit.Filter{Action: "admin:server:add"}))(t)
	for _, shown := range []any{stored, assert.OK(api.Records(ctx, g.root, admin.RecordQuery{}))(t), assert.OK(api.Events(ctx, g.root, admin.EventQuery{}))(t)} {
		assert.Contains(t, string(wire.MustMarshal(shown)), redact.HiddenPrefix)
		assert.NotContains(t, string(wire.MustMarshal(shown)), pathKey[:20])
	}
}
