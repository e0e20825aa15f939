package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A front stands before an upstream, and remembers the last request.
type front struct {
	URL  string
	mu   sync.Mutex
	last *http.Request
}

func newFront(t *testing.T, s *upstreamtest.Server) *front {
	f, target := &front{}, assert.Must(url.Parse(s.URL))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.last = r.Clone(r.Context())
		f.mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.URL = server.URL + target.Path
	return f
}

// got tests the server "notes", and returns what came with its last request.
func (f *front) got(g *checkedGate) string {
	g.Helper()
	assert.OK(api.TestServer(g.Context(), g.root, notes))(g)
	f.mu.Lock()
	defer f.mu.Unlock()
	return fmt.Sprintf("%s|%s|%s", f.last.Header.Get("Authorization"), f.last.Header.Get("X-Api-Key"), f.last.URL.RawQuery)
}

func (g *checkedGate) update(in admin.UpdateServerInput) (admin.Edit, error) {
	in.ID = cmp.Or(in.ID, "notes")
	return api.UpdateServer(g.Context(), g.root, in)
}

func (g *checkedGate) secrets() []string {
	g.Helper()
	return each(assert.OK(api.ListSecrets(g.Context(), g.root, admin.Paging{}))(g).Items, func(s admin.Secret) string { return s.Name })
}

func (g *checkedGate) addNotes(address string, pasted admin.Pasted) (admin.Edit, error) {
	return api.AddServers(g.Context(), g.root, admin.AddServersInput{Servers: []config.Server{{ID: "notes", URL: address, Network: config.NetworkPrivate}}, Pasted: pasted})
}

func TestAServersCredentialIsGivenChangedAndDropped(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, f := watch(inner), newFront(t, notesServer(t, upstreamtest.Stateless))
		assert.OK(g.addNotes(f.URL, admin.Pasted{}))(t)
		for _, step := range []struct {
			in      admin.UpdateServerInput
			sends   string
			secrets int
		}{
			{admin.UpdateServerInput{Pasted: admin.Pasted{Token: "planted-one"}}, "Bearer planted-one||", 1},
			{admin.UpdateServerInput{Pasted: admin.Pasted{Token: "bearer  planted-two"}}, "Bearer planted-two||", 1},
			{admin.UpdateServerInput{Pasted: admin.Pasted{Token: "Token planted-three"}}, "Token planted-three||", 1},
			{admin.UpdateServerInput{Pasted: admin.Pasted{Headers: map[string]string{"x-api-key": "planted-four"}}}, "Token planted-three|planted-four|", 2},
			{admin.UpdateServerInput{RemoveHeaders: []string{"authorization", "X-API-KEY"}}, "||", 0},
			{admin.UpdateServerInput{URL: f.URL + "?apiKey=planted+f%2Fve"}, "||apiKey=planted%2Bf%2Fve", 1},
			{admin.UpdateServerInput{URL: f.URL + "?b=%7e&apiKey=planted-six&a=1", AllowQuery: new(true)}, "||b=%7e&a=1&apiKey=planted-six", 1},
			{admin.UpdateServerInput{URL: f.URL}, "||apiKey=planted-six", 1},
			{admin.UpdateServerInput{RemoveQuery: []string{"apiKey"}}, "||", 0},
		} {
			assert.OK(g.update(step.in))(t)
			assert.Equal(t, f.got(g), step.sends, "what the server got")
			assert.Equal(t, len(g.secrets()), step.secrets, "secrets after "+step.sends)
			g.entry()
		}
		assert.Equal(t, g.entry().AllowQuery, false, "allow_query without a query")
		assert.OK(api.Records(t.Context(), g.root, admin.RecordQuery{}))(t)
		assert.NotContains(t, g.heard()+g.Logs(), "planted")
	})
}

func TestWhatAddingTakesCanBeCorrectedAndCleared(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	assert.OK(g.addNotes("http://127.0.0.1:1/mcp", admin.Pasted{Token: "planted-one"}))(t)
	signed := config.Auth{Type: config.AuthSigV4, Service: "lambda", Region: "eu-west-1"}
	edit := assert.OK(g.update(admin.UpdateServerInput{Auth: signed, Description: "Notes", Timeout: config.Duration(time.Second), Headers: map[string]string{"X-Team": "a"}}))(t)
	assert.Contains(t, fmt.Sprint(edit.Warnings), "no longer sends its Authorization header", "was deleted")
	want := config.Server{ID: "notes", URL: "http://127.0.0.1:1/mcp", Network: config.NetworkPrivate}
	changed := want
	changed.Auth, changed.Description, changed.Timeout, changed.Headers = signed, "Notes", config.Duration(time.Second), map[string]string{"X-Team": "a"}
	assert.Equal(t, *g.entry(), changed, "entry")

	refused(g.update(admin.UpdateServerInput{Pasted: admin.Pasted{Token: "planted-two"}}))(t, admin.ErrInvalid, "sets this header")
	refused(g.update(admin.UpdateServerInput{Clear: []string{"url"}}))(t, admin.ErrInvalid, "cannot be cleared")
	refused(g.update(admin.UpdateServerInput{Query: map[string]string{"k": "planted-three"}}))(t, admin.ErrInvalid, "cannot be written")
	refused(g.update(admin.UpdateServerInput{URL: want.URL + "?region=eu"}))(t, admin.ErrInvalid, "allow_query")
	assert.OK(g.update(admin.UpdateServerInput{Clear: []string{"auth", "description", "timeout"}, RemoveHeaders: []string{"x-team"}}))(t)
	assert.Equal(t, *g.entry(), want, "entry")
	assert.NotContains(t, g.heard()+g.Logs(), "planted")
}

func TestAKeptCredentialGoesToANewOriginOnlyIfConfirmed(t *testing.T) {
	t.Parallel()
	const here, there = "http://127.0.0.1:1/mcp", "http://127.0.0.1:2/mcp"
	for name, pasted := range map[string]admin.Pasted{"header": {Token: "planted-one"}, "query": {Query: map[string]string{"k": "planted-one"}}} {
		t.Run(name, func(t *testing.T) {
			g := newGate(t)
			assert.OK(g.addNotes(here, pasted))(t)
			kept := g.secrets()
			assert.Contains(t, refused(g.update(admin.UpdateServerInput{URL: there}))(t, admin.ErrUnconfirmed).Exposures[0], kept[0])
			refused(g.update(admin.UpdateServerInput{URL: there + "?token=planted-two"}))(t, admin.ErrUnconfirmed)
			moved := map[string]string{"X-Other": "${secret:" + kept[0] + "}"}
			refused(g.update(admin.UpdateServerInput{URL: there, RemoveHeaders: []string{"Authorization"}, RemoveQuery: []string{"k"}, Headers: moved}))(t, admin.ErrUnconfirmed)
			assert.Equal(t, g.secrets(), kept, "secrets after the refusals")
			assert.OK(g.update(admin.UpdateServerInput{URL: there, Confirm: true}))(t)
			assert.OK(g.update(admin.UpdateServerInput{URL: here, Pasted: pasted}))(t) // A new value is meant for the new place.
		})
	}
	t.Run("client secret", func(t *testing.T) {
		g := newGate(t)
		assert.OK(g.addNotes(here, admin.Pasted{}))(t)
		client := config.Auth{Type: config.AuthClientCredentials, ClientID: "gate", TokenURL: there}
		assert.OK(g.update(admin.UpdateServerInput{Auth: client, Pasted: admin.Pasted{ClientSecret: "planted-one"}}))(t)
		asHeader := map[string]string{"X-Other": g.entry().Auth.ClientSecret}
		refused(g.update(admin.UpdateServerInput{Clear: []string{"auth"}, Headers: asHeader}))(t, admin.ErrUnconfirmed)
	})
}

func TestAKeyInTheQueryReachesNoCaller(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), notesServer(t, upstreamtest.Stateless)
	bot := g.notes(s, "")
	assert.OK(g.update(admin.UpdateServerInput{URL: s.URL + "?key=planted-0123456789"}))(t)
	g.RunJobs()
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		c.Reply(`{"content":[{"type":"text","text":"you asked for /mcp?key=planted-0123456789"}]}`)
	})
	assert.NotContains(t, bot.Call("notes__get_note", "").Want(t, "ok").Text(), "planted")
	assert.Equal(t, g.apply("%s", assert.OK(api.Export(t.Context(), g.root))(t).YAML).Changed, false, "the export differs")
}

func TestASecretWithItsOwnSchemeIsSentWithOne(t *testing.T) {
	t.Parallel()
	g, f, ctx := newGate(t), newFront(t, notesServer(t, upstreamtest.Stateless)), t.Context()
	set := func(value string, replace bool) {
		assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: value, Replace: replace}))(t)
	}
	set("Bearer first-value", false)
	assert.OK(g.addNotes(f.URL, admin.Pasted{}))(t)
	assert.OK(g.update(admin.UpdateServerInput{Headers: map[string]string{"Authorization": "Bearer ${secret:notes}"}}))(t)
	assert.Equal(t, f.got(g), "Bearer first-value||")
	set("bearer second-value\n", false)
	assert.Equal(t, f.got(g), "Bearer second-value||")

	assert.OK(g.update(admin.UpdateServerInput{Headers: map[string]string{"Authorization": "${secret:notes}"}}))(t)
	set("third-value", true)
	assert.Equal(t, f.got(g), "Bearer third-value||")
	set("raw-value", false)
	assert.Equal(t, f.got(g), "raw-value||")
}

func TestAPastedSecretGoesWithItsLastUse(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(inner), t.Context()
		const address = "http://127.0.0.1:1/mcp"
		assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "server-notes", Value: "for a file"}))(t)
		assert.OK(g.addNotes(address, admin.Pasted{Token: "planted-one"}))(t)
		assert.OK(g.update(admin.UpdateServerInput{Headers: map[string]string{"X-Own": "${secret:server-notes}"}}))(t)
		both := g.secrets()
		assert.Equal(t, assert.Must(g.Secrets.Vault.Get(ctx, "server-notes")), "for a file", "the operator's own secret")

		twin := config.Server{ID: "twin", URL: address, Network: config.NetworkPrivate, Headers: g.entry().Headers}
		assert.OK(api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{twin}}))(t)
		listed := assert.OK(api.ListSecrets(ctx, g.root, admin.Paging{}))(t).Items[1]
		assert.Equal(t, listed.Users, []admin.SecretUser{{Server: "notes"}, {Server: "twin"}}, "users")
		assert.OK(api.RemoveServer(ctx, g.root, editNotes))(t)
		preview := assert.OK(api.RemoveServer(ctx, g.root, admin.EditRef{ID: "twin", EditOptions: admin.EditOptions{DryRun: true}}))(t)
		assert.Contains(t, fmt.Sprint(preview.Warnings), both[1]+" would be deleted")
		assert.Equal(t, g.secrets(), both, "secrets while one server is left")

		assert.OK(api.RemoveServer(ctx, g.root, admin.EditRef{ID: "twin"}))(t)
		assert.Contains(t, g.lastChange().Summary, "deleted secret "+both[1])
		assert.Equal(t, g.secrets(), []string{"server-notes"}, "secrets without a server")

		// Setting it by name makes it the operator's own.
		assert.OK(g.addNotes(address, admin.Pasted{Token: "planted-two"}))(t)
		adopted := g.secrets()
		assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: adopted[1], Value: "mine"}))(t)
		assert.OK(api.RemoveServer(ctx, g.root, editNotes))(t)
		assert.Equal(t, g.secrets(), adopted, "secrets that were set by name")
	})
}

func TestARefusedAddLeavesNoSecret(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx, token := watch(inner), t.Context(), admin.Pasted{Token: "planted-one"}
		server := config.Server{ID: "notes", URL: "http://127.0.0.1:1/mcp", Network: config.NetworkPrivate}
		add := func(s config.Server, options admin.EditOptions) (admin.Edit, error) {
			return api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{s}, Pasted: token, EditOptions: options})
		}
		assert.Equal(t, len(refused(add(config.Server{ID: "a b", URL: "https://notes.test/mcp"}, admin.EditOptions{}))(t, admin.ErrInvalid).Problems), 1, "problems")
		refused(add(server, admin.EditOptions{IfVersion: new(7)}))(t, admin.ErrVersion)
		refused(g.addNotes(server.URL, admin.Pasted{Token: "Bearer"}))(t, admin.ErrInvalid, "missing")
		refused(g.addNotes(server.URL+"?key=planted-two", admin.Pasted{Token: strings.Repeat("x", 5000)}))(t, admin.ErrInvalid, "limit")
		assert.Equal(t, assert.OK(add(server, admin.EditOptions{DryRun: true}))(t).Warnings, nil, "warnings of a dry run")
		assert.Equal(t, g.secrets(), nil, "secrets")

		errs := make([]error, 4)
		var adding sync.WaitGroup
		for i := range errs {
			adding.Go(func() { _, errs[i] = g.addNotes(server.URL, admin.Pasted{Token: fmt.Sprint("planted-", i)}) })
		}
		adding.Wait()
		names := g.secrets()
		assert.Equal(t, len(names), 1, "secrets after four adds at once")
		assert.Equal(t, assert.Must(g.Secrets.Vault.Get(ctx, names[0])), fmt.Sprint("planted-", slices.Index(errs, nil)), "the value")
	})
}

func TestASecretIsDeletedOnlyAsItWasSeen(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "spare", Value: "one"}))(t)
	asSeen := func() admin.DeleteSecretInput {
		return admin.DeleteSecretInput{Name: "spare", Force: true, Seen: assert.OK(api.ListSecrets(ctx, g.root, admin.Paging{}))(t).Items[0].Version}
	}
	unused := asSeen()
	assert.OK(g.addNotes("http://127.0.0.1:1/mcp?key=${secret:spare}", admin.Pasted{}))(t)
	refused(api.DeleteSecret(ctx, g.root, unused))(t, admin.ErrVersion)
	old := asSeen()
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "spare", Value: "two"}))(t)
	refused(api.DeleteSecret(ctx, g.root, old))(t, admin.ErrVersion)
	assert.OK(api.DeleteSecret(ctx, g.root, asSeen()))(t)
	refused(api.DeleteSecret(ctx, g.root, old))(t, admin.ErrNotFound)
}

func TestLoginsEndWhenAServerStopsUsingThem(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), serving(t, upstreamtest.Stateless, "get_mail")
	provider := oauthtest.Start(t, g.Clock.Now)
	g.apply("servers: [{id: mail, url: '%s', network: private, enabled: true, auth: {type: authorization-code}}]", protect(t, provider, s))
	g.logIn("mail")
	assert.OK(g.update(admin.UpdateServerInput{ID: "mail", Description: "Mail"}))(t)
	assert.Equal(t, provider.Live(), 1, "logins")
	assert.OK(g.update(admin.UpdateServerInput{ID: "mail", Clear: []string{"auth"}}))(t)
	assert.Equal(t, provider.Live(), 0, "logins afterwards")
}
