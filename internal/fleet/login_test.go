package fleet_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A perUserFleet has one server, to which the operator and the agent "bot" have each connected an account.
type perUserFleet struct {
	*steppedFleet
	up       *upstreamtest.Server
	provider *oauthtest.Provider
	root     *api.Client
	bot      gatetest.Client

	down, refuseOperator atomic.Bool
}

func newPerUserFleet(t *testing.T, renewable bool) *perUserFleet {
	f := &perUserFleet{steppedFleet: &steppedFleet{gatetest.New(t)}, up: upstreamtest.New(t, upstreamtest.Stateful)}
	f.provider, f.root = oauthtest.Start(t, f.Clock.Now), f.API(gatetest.AdminToken)
	target := assert.Must(url.Parse(f.up.URL))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	protected := f.provider.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.refuseOperator.Load() && r.Header.Get("Account") == "operator" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		protected.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	f.Apply(`
servers: [{id: a, url: %q, network: private, enabled: true, allow_tools: [echo], read_only_tools: [echo], auth: {type: authorization-code, per_user: true}}]
tenants: [{id: acme, allow_servers: [a]}]
agents: [{id: bot, tenant: acme}]`, front.URL+target.Path)
	f.logIn(renewable)

	f.provider.Set(func(s *oauthtest.Settings) { s.Account, s.NoRefresh = "bot", false })
	f.bot = f.Client("bot")
	for word := range strings.FieldsSeq(f.bot.Call("a__echo", "").Want(t, "authorization_required").Text()) {
		if strings.HasPrefix(word, f.URL) {
			connecttest.NewBrowser(t).Connect(word, f.bot.Key)
		}
	}
	f.bot.Call("a__echo", "").Want(t, "ok")
	return f
}

func (f *perUserFleet) logIn(renewable bool) {
	f.provider.Set(func(s *oauthtest.Settings) { s.Account, s.NoRefresh = "operator", !renewable })
	login := assert.OK(api.StartLogin(f.Context(), f.root, admin.Ref{ID: "a"}))(f)
	connecttest.NewBrowser(f).Connect(login.Link, "")
	f.drain()
}

func (f *perUserFleet) revoke() credential.Revocation {
	return assert.OK(api.RevokeToken(f.Context(), f.root, admin.TokenRef{Server: "a", Token: credential.SharedID}))(f)
}

func TestPeoplesOwnTokensOutlastTheOperatorsLogin(t *testing.T) {
	for name, lose := range map[string]func(*perUserFleet){
		"revoked": func(f *perUserFleet) { f.revoke() },
		"expired": func(f *perUserFleet) { f.Clock.Advance(oauthtest.Life) },
		"refused": func(f *perUserFleet) { f.refuseOperator.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newPerUserFleet(t, name != "expired")
			lose(f)
			f.minutes(1)
			f.Clock.Advance(15 * time.Minute)
			if discoveries := f.minutes(3); discoveries != 1 {
				t.Errorf("%d discoveries, want the scheduled one", discoveries)
			}
			if _, err := f.Fleet.Test(t.Context(), f.server()); err == nil {
				t.Error("a test passed that listed nothing")
			}
			if s := f.expect(fleet.Ready, breaker.Closed, 1); s.Unwatched == "" {
				t.Errorf("the status is %s", wire.MustMarshal(s))
			}
			f.bot.Call("a__echo", "").Want(t, "ok")

			f.down.Store(true)
			f.minutes(15)
			f.expect(fleet.Failed, breaker.Open, 1)
			f.down.Store(false)
			f.minutes(11)
			f.expect(fleet.Ready, breaker.Closed, 1)
			f.bot.Call("a__echo", "").Want(t, "ok")

			f.refuseOperator.Store(false)
			f.up.SetTools(tool("echo", `,"annotations":{"destructiveHint":false}`))
			f.logIn(true)
			assert.Equal(t, f.expect(fleet.Ready, breaker.Closed, 0).Unwatched, "")
		})
	}
}

func TestRevokingTheOperatorsLoginWarnsFirst(t *testing.T) {
	f := newPerUserFleet(t, true)
	for _, token := range assert.Must(api.All(t.Context(), f.root, api.Tokens, admin.ServerQuery{Server: "a"})) {
		assert.Equal(t, strings.Contains(token.Warning, "are not watched"), token.ID == credential.SharedID)
	}
	assert.Contains(t, f.revoke().Token.Warning, "People's own accounts go on working")
	f.drain()
	found := assert.Must(api.All(t.Context(), f.root, api.Discoveries, admin.DiscoveryQuery{}))[0]
	assert.Equal(t, found.State, admin.DiscoveryFailed)
	assert.Equal(t, found.Problem, "no operator has logged in")
}

func TestAResetAsksForADiscoveryAndSaysWhatIsTrue(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	root := f.API(gatetest.AdminToken)
	answerAll(up, http.StatusServiceUnavailable)
	_, err := api.TestServer(t.Context(), root, admin.Ref{ID: "a"})
	assert.Contains(t, err.Error(), "503", "nothing was withdrawn", "again in 2s")
	f.drain()
	f.failCalls("no connection")
	up.Intercept(nil)
	assert.Contains(t, assert.Must(api.ResetServer(t.Context(), root, admin.Ref{ID: "a"})).AfterReset(), "No tool is served yet")
	f.drain()
	f.expect(fleet.Ready, breaker.Closed, 1)
}
