package endpoint_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

type setup = gatetest.Setup

const (
	call     = "tools/call"
	metadata = "/.well-known/oauth-protected-resource"
	ping     = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
)

var endpoints = []string{"/mcp", "/mcp/", "/mcp/broker", "/mcp/servers/notes", "/mcp/servers/none", "/mcp/skills/none"}

func TestTheKeyIsCheckedFirst(t *testing.T) {
	t.Parallel()
	var counted, sent atomic.Int32
	g, s, client := setup{}.Start(t, func(p *app.Platform) { p.Rejected = func() { counted.Add(1) } })
	const guess = "mcpg_guessedGuessedGuessedGuessed0123"
	for _, authorization := range []string{"", "Bearer", "Bearer " + guess, "Basic " + client.Key, "Bearer " + gatetest.AdminToken} {
		for _, path := range endpoints {
			stranger := client.At(path).With("Authorization", authorization)
			for _, reply := range []gatetest.Reply{
				stranger.Call("notes__get", ""),
				stranger.Do(http.MethodGet, ""),
				stranger.With("Accept", "image/png").With("Content-Type", "text/plain").Do(http.MethodPost, "{"),
			} {
				sent.Add(1)
				reply.WantStatus(t, http.StatusUnauthorized)
				if !strings.HasPrefix(reply.Header.Get("WWW-Authenticate"), "Bearer ") || reply.Error.Message == "" {
					t.Fatalf("%q at %s: %v %s", authorization, path, reply.Header, reply.Body)
				}
			}
		}
	}
	if _, writes := g.Counts(); s.Count() != 0 || len(g.Records()) != 0 || counted.Load() != sent.Load() {
		t.Errorf("%d upstream requests, %d writes, %d of %d counted", s.Count(), writes, counted.Load(), sent.Load())
	}
	assert.Contains(t, g.Logs(), "request rejected")
	assert.NotContains(t, g.Logs(), guess, client.Key)
}

func TestKeysExpireAndAreRevokedOnEveryInstance(t *testing.T) {
	t.Parallel()
	g, _, _ := setup{}.Start(t)
	keys, second := g.Identity.Keys, g.Instance()
	with := func(key string) gatetest.Reply { return gatetest.NewClient(t, second.URL, key).Call("notes__get", "") }

	holder := identity.Holder{Kind: identity.KindAgent, ID: "bot", Tenant: "acme", Since: 1}
	_, brief, err := keys.Create(t.Context(), holder, identity.KeyOptions{Expires: g.Clock.Now().Add(time.Hour)})
	assert.NoError(t, err)
	revokedID, revoked := g.NewKey("bot")
	rotatedID, rotated := g.NewKey("bot")
	for _, key := range []string{brief, revoked, rotated} {
		with(key).Want(t, "ok")
	}
	if _, err := keys.Revoke(t.Context(), revokedID, "tester"); err != nil {
		t.Fatal(err)
	}
	_, successor, err := keys.Rotate(t.Context(), rotatedID, time.Minute, "tester")
	assert.NoError(t, err)

	g.Clock.Advance(cache.Fresh)
	assert.Contains(t, with(revoked).WantStatus(t, http.StatusUnauthorized).Body, "revoked")
	with(rotated).Want(t, "ok")
	g.Clock.Advance(time.Hour)
	assert.Contains(t, with(brief).WantStatus(t, http.StatusUnauthorized).Body, "expired")
	with(rotated).WantStatus(t, http.StatusUnauthorized)
	with(successor).Want(t, "ok")
}

func TestAStoreOutageIsNotABadKey(t *testing.T) {
	t.Parallel()
	g, _, client := setup{}.Start(t)
	g.FailStore(storetest.Down)
	if reply := client.Call("notes__get", "").WantStatus(t, http.StatusServiceUnavailable); reply.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func withIssuer(t *testing.T, settings string) (*gatetest.Gate, *upstreamtest.Server, *issuertest.Issuer) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	issuer := issuertest.New(t, g.Clock.Now)
	setup{Rest: fmt.Sprintf("issuers: [{url: %q, network: private, tenant: acme}]\n%s", issuer.URL, settings)}.Apply(g, s)
	return g, s, issuer
}

func TestBadTokensTouchNoCatalogOrUpstream(t *testing.T) {
	t.Parallel()
	g, s, issuer := withIssuer(t, "")
	audience := g.URL + "/mcp"
	gatetest.NewClient(t, g.URL, "").Send("ping", "") // This loads the configuration.
	g.ResetCounts()
	good := issuer.Token(audience, nil)
	for name, token := range map[string]string{
		"another audience": issuer.Token("https://other.example.com/mcp", nil),
		"the admin API's":  issuer.Token(identity.AdminAudience(g.URL), nil),
		"expired":          issuer.Token(audience, issuertest.Claims{"exp": g.Clock.Now().Add(-time.Hour).Unix()}),
		"another issuer":   issuertest.New(t, g.Clock.Now).Token(audience, nil),
		"another signer":   issuertest.New(t, g.Clock.Now).Token(audience, issuertest.Claims{"iss": issuer.URL}),
		"no signature":     good[:strings.LastIndexByte(good, '.')+1],
	} {
		for _, method := range []string{"tools/list", call} {
			reply := gatetest.NewClient(t, g.URL, token).Send(method, `{"name":"notes__get"}`)
			if reply.Status != http.StatusUnauthorized || !strings.Contains(reply.Header.Get("WWW-Authenticate"), "invalid_token") {
				t.Errorf("%s: %d %v %s", name, reply.Status, reply.Header, reply.Body)
			}
		}
	}
	if reads, writes := g.Counts(); reads+writes+s.Count() != 0 {
		t.Errorf("%d reads, %d writes, %d upstream requests", reads, writes, s.Count())
	}

	record := g.Recorded(func() { gatetest.NewClient(t, g.URL, good).Call("notes__get", "").Want(t, "ok") })
	if record.Subject != issuertest.Subject || record.Tenant != "acme" {
		t.Errorf("recorded as %+v", record)
	}
	assert.NotContains(t, fmt.Sprint(s.Requests()[0].Header), good)
}

// The door here strips a path prefix and renames the challenge, as AWS's do.
func TestSignInBehindADoorWithAPathPrefix(t *testing.T) {
	t.Parallel()
	const public = "https://tools.example.com/team/a"
	g, _, issuer := withIssuer(t, "settings: {public_url: "+public+"}")
	door := g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/team/a")
		next.ServeHTTP(renaming{w}, r)
	})
	for _, path := range endpoints[:4] {
		client := gatetest.NewClient(t, door, "").At("/team/a" + path)
		refused := client.Send("ping", "").WantStatus(t, http.StatusUnauthorized)
		if refused.Header.Get("WWW-Authenticate") != "" || refused.Error.Message == "" {
			t.Fatalf("%v %s", refused.Header, refused.Body)
		}
		for _, at := range []string{metadata + "/team/a" + path, "/team/a" + metadata + path} {
			assert.Contains(t, client.At(at).Do(http.MethodGet, "").WantStatus(t, http.StatusOK).Body, `"resource":"`+public+path+`"`, issuer.URL)
		}
		client.Key = issuer.Token(public+path, nil)
		client.Send("ping", "").Want(t, "ok")
	}
}

type renaming struct{ http.ResponseWriter }

func (w renaming) WriteHeader(status int) {
	w.Header()["X-Amzn-Remapped-Www-Authenticate"] = w.Header().Values("WWW-Authenticate")
	w.Header().Del("WWW-Authenticate")
	w.ResponseWriter.WriteHeader(status)
}

func TestOnlyListedOriginsMayCall(t *testing.T) {
	t.Parallel()
	const listed = "https://app.example.com"
	g, s, client := setup{Rest: "settings: {allowed_origins: [" + listed + "]}"}.Start(t)
	for _, origin := range []string{"null", g.URL, "http://app.example.com", listed + ".other.test", listed + ":8443"} {
		for _, reply := range []gatetest.Reply{client.With("Origin", origin).Call("notes__get", ""), client.With("Origin", origin).Do(http.MethodOptions, "")} {
			if reply.WantStatus(t, http.StatusForbidden).Header.Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("%s got %v", origin, reply.Header)
			}
		}
	}
	gatetest.WantCalls(t, s, 0)

	page := client.With("Origin", listed)
	keyless := page.With("Authorization", "")
	preflight := keyless.With("Access-Control-Request-Headers", "authorization, mcp-param-region").Do(http.MethodOptions, "").WantStatus(t, http.StatusNoContent)
	assert.Contains(t, preflight.Header.Get("Access-Control-Allow-Headers"), "authorization", "mcp-param-region")
	challenged := keyless.Send("ping", "").WantStatus(t, http.StatusUnauthorized)
	assert.Contains(t, challenged.Header.Get("Access-Control-Expose-Headers"), "WWW-Authenticate")
	for _, reply := range []gatetest.Reply{preflight, challenged, page.Call("notes__get", "").Want(t, "ok")} {
		if reply.Header.Get("Access-Control-Allow-Origin") != listed || reply.Header.Get("Vary") != "Origin" {
			t.Errorf("HTTP %d has %v", reply.Status, reply.Header)
		}
	}
}

func TestAMissingScopeIsAChallengeOnlyWithStepUp(t *testing.T) {
	t.Parallel()
	g, s, issuer := withIssuer(t, "")
	client := gatetest.NewClient(t, g.URL, issuer.Token(g.URL+"/mcp", issuertest.Claims{"scope": "read", "team": "a"}))
	apply := func(more string) gatetest.Client {
		return setup{Server: "tools: {put: {scopes: [write]}}", Agent: "scopes: [read]", Rest: fmt.Sprintf("issuers: [{url: %q, network: private, tenant: acme, %s}]", issuer.URL, more)}.Apply(g, s)
	}
	apply("scopes: [openid]")
	client.Call("notes__put", "").WantStatus(t, http.StatusOK).Want(t, "scope_missing")

	keyed := apply("scopes: [openid], step_up: true, mappings: [{claim: team, value: a, tenant: acme, scopes: [granted]}]")
	reply := client.Call("notes__put", "").WantStatus(t, http.StatusForbidden).Want(t, "scope_missing")
	assert.Contains(t, reply.Header.Get("WWW-Authenticate"), `error="insufficient_scope"`, `scope="openid read write"`, `resource_metadata="`+g.URL)
	assert.Contains(t, fmt.Sprint(client.Tools()), "notes__put")
	assert.NotContains(t, fmt.Sprint(keyed.Tools()), "notes__put")
	keyed.Call("notes__put", "").WantStatus(t, http.StatusOK).Want(t, "scope_missing")

	apply("step_up: true, agent: bot") // No token could get the scope past this profile.
	assert.NotContains(t, fmt.Sprint(client.Tools()), "notes__put")
	client.Call("notes__put", "").WantStatus(t, http.StatusOK).Want(t, "scope_missing")
}
