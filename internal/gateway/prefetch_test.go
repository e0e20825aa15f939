package gateway_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	shortPause = 7 * time.Second
	longPause  = 5 * time.Minute
	// refresh is what every call reads after a pause.
	refresh = "get config, get key, get catalog, get breaker"
	record  = "put audit"
)

func trips(before ...string) gatetest.Trips { return gatetest.Trips{Before: before} }

func readTrips(before ...string) gatetest.Trips { return gatetest.Trips{Before: before, After: record} }

func TestRoundTripsAfterAPause(t *testing.T) {
	const marks, limit = "after_untrusted: forbid", "rate_limit: {calls: 100, per: 1h}"
	inRun := func(c gatetest.Client) gatetest.Client { return c.With("Mcpgate-Run", "r") }
	for name, c := range map[string]struct {
		setup   gatetest.Setup
		flavour upstreamtest.Flavour
		client  func(gatetest.Client) gatetest.Client
		tool    string
		pause   time.Duration
		want    gatetest.Trips
	}{
		"read":            {tool: "get", want: readTrips(refresh)},
		"write":           {tool: "put", want: trips(refresh, record, record)},
		"read in a run":   {tool: "get", client: inRun, want: readTrips(refresh)},
		"write in a run":  {tool: "put", client: inRun, want: trips(refresh+", get run", "put run", record, "put run, "+record)},
		"2026-07-28":      {tool: "get", flavour: upstreamtest.Modern, client: func(c gatetest.Client) gatetest.Client { return c.Modern("") }, want: readTrips(refresh)},
		"legacy SSE":      {tool: "get", flavour: upstreamtest.LegacySSE, want: readTrips(refresh)},
		"rate limit":      {tool: "get", setup: gatetest.Setup{Agent: limit}, want: readTrips(refresh, "add rate")},
		"two rate limits": {tool: "get", setup: gatetest.Setup{Agent: limit, Tenant: limit}, want: readTrips(refresh, "add rate", "add rate")},
		"stored secrets": {tool: "get", pause: longPause, want: readTrips(refresh + ", get secret, get secret"),
			setup: gatetest.Setup{Server: `headers: {Authorization: "Bearer ${secret:a}", X-Key: "${secret:b}"}`}},
		"assertion":   {tool: "get", pause: longPause, setup: gatetest.Setup{Server: "caller_assertion: true"}, want: readTrips(refresh)},
		"no payloads": {tool: "put", setup: gatetest.Setup{Tenant: "audit_payloads: none"}, want: trips(refresh, record, record)},
		"filter": {tool: "put", want: trips(refresh, record, record),
			setup: gatetest.Setup{Server: "filters: [secret]\nargument_filters: [secret]"}},

		"session": {tool: "get", flavour: upstreamtest.Stateful, want: readTrips(refresh)},
		"session, after minutes": {tool: "get", flavour: upstreamtest.Stateful, pause: longPause,
			want: gatetest.Trips{Before: []string{refresh + ", get session"}, After: "put session, " + record}},
		"a client's session, after minutes": {tool: "put", flavour: upstreamtest.Stateful, pause: longPause,
			setup:  gatetest.Setup{Server: "session: client\nallow_elicitation: true"},
			client: func(c gatetest.Client) gatetest.Client { return c.Initialized(`{"elicitation":{}}`) },
			want:   gatetest.Trips{Before: []string{refresh + ", get session", record, record}, After: "put session"}},
		"a session that a sweep could end": {tool: "get", flavour: upstreamtest.Stateful, pause: time.Hour, want: readTrips(refresh+", get session", "put session")},

		"trusted read, with marks": {tool: "get", setup: gatetest.Setup{Tenant: marks}, want: readTrips(refresh)},
		"write, with marks":        {tool: "put", setup: gatetest.Setup{Tenant: marks}, want: trips(refresh+", query mark", record, record)},
		"write, with a run's marks": {tool: "put", client: inRun, setup: gatetest.Setup{Tenant: marks, Agent: "mark_scope: run"},
			want: trips(refresh+", get run, get mark, get mark", "put run", record, "put run, "+record)},
		"a mark that lasts": {tool: "get", setup: gatetest.Setup{Tenant: marks, Server: "untrusted: true"}, want: readTrips(refresh+", query mark", "get mark")},
		"a mark that is extended": {tool: "get", pause: time.Hour, setup: gatetest.Setup{Tenant: marks, Server: "untrusted: true"},
			want: readTrips(refresh+", query mark", "put mark")},
		"a new mark": {tool: "get", pause: 48 * time.Hour, setup: gatetest.Setup{Tenant: marks, Server: "untrusted: true"},
			want: readTrips(refresh+", query mark", "put mark")},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := gatetest.New(t), gatetest.Notes(t, cmp.Or(c.flavour, upstreamtest.Stateless))
			s.SetCapabilities(`{"tools":{}}`)
			for _, name := range []string{"a", "b"} {
				assert.NoError(t, g.Secrets.Vault.Set(t.Context(), name, "the-secret-"+name))
			}
			client := c.setup.Apply(g, s)
			if c.client != nil {
				client = c.client(client)
			}
			client.Call("notes__"+c.tool, "").Want(t, "ok")
			g.Pause(cmp.Or(c.pause, shortPause))
			g.WantTrips(c.want, func() { client.Call("notes__"+c.tool, "").Want(t, "ok") })
		})
	}
}

func TestRoundTripsOfEachKindOfRequest(t *testing.T) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	s.SetCapabilities(`{"tools":{},"prompts":{},"resources":{},"logging":{}}`)
	s.SetList(wire.MethodListPrompts, `{"name":"greet"}`)
	s.SetList(wire.MethodListResources, `{"uri":"file:///a","name":"a"}`)
	s.Handle(wire.MethodGetPrompt, func(c *upstreamtest.Call) { c.Reply(`{"messages":[]}`) })
	s.Handle(wire.MethodReadResource, func(c *upstreamtest.Call) { c.Reply(`{"contents":[]}`) })
	bot := gatetest.Setup{Server: "allow_prompts: [greet]\nallow_resources: [\"file:///\"]"}.Apply(g, s)
	call := readTrips(refresh + ", get loglevel")
	for _, c := range []struct {
		path, method, params string
		want                 gatetest.Trips
	}{
		{"/mcp/servers/notes", wire.MethodCallTool, `{"name":"get"}`, call},
		{"/mcp/broker", wire.MethodCallTool, `{"name":"call_mcp_tool","arguments":{"server":"notes","tool":"get","arguments":{"a":1}}}`, call},
		{"/mcp", wire.MethodGetPrompt, `{"name":"notes__greet"}`, call},
		{"/mcp", wire.MethodReadResource, `{"uri":"file:///a"}`, call},
		{"/mcp", wire.MethodListTools, "", trips("get config, get key, query catalog")},
		{"/mcp", "ping", "", trips("get config, get key")},
	} {
		request := func() { bot.At(c.path).Send(c.method, c.params).Want(t, "ok") }
		request()
		g.Pause(shortPause)
		g.WantTrips(c.want, request)
	}
}

func TestRoundTripsOfAFirstCall(t *testing.T) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	bot := gatetest.Setup{}.Apply(g, s)
	const session = "get session, get loglevel"

	bot = bot.Initialized("")
	g.Pause(shortPause)
	g.WantTrips(readTrips(refresh+", "+session, "get blob", "put session"), func() { bot.Call("notes__get", "").Want(t, "ok") })

	cold := bot.On(g.Instance())
	g.WantTrips(readTrips("get config, get key", "get blob, get blob, get catalog", "get blob, get breaker, "+session), func() { cold.Call("notes__get", "").Want(t, "ok") })

	other := g.Client("other")
	other.On(g.Instances(2)[1]).Call("notes__get", "").Want(t, "ok")
	g.Pause(shortPause)
	g.WantTrips(readTrips("get config, get key", "get catalog, get breaker, get session, get loglevel"), func() { other.Call("notes__get", "").Want(t, "ok") })
}

func TestRoundTripsOfANewRunWithASessionOfItsOwn(t *testing.T) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	bot := gatetest.Setup{Server: "session: client"}.Apply(g, s)
	bot.Call("notes__put", "").Want(t, "ok")
	g.Pause(shortPause)
	want := trips(refresh+", get loglevel, get session, get run", "put run", record, "put session", "put run, "+record)
	want.After = "query session"
	g.WantTrips(want, func() { bot.With("Mcpgate-Run", "new").Call("notes__put", "").Want(t, "ok") })
}

func TestRoundTripsOfAnApprovedCall(t *testing.T) {
	g, _, bot := gatetest.Setup{}.Start(t)
	second := bot.On(g.Instance())
	second.Call("notes__get", "").Want(t, "ok")
	const lapsed = refresh + ", get loglevel, get approval"
	known := trips(lapsed+", get approval", "put approval", record, record)
	for i, c := range []struct {
		client gatetest.Client
		passID bool
		want   gatetest.Trips
	}{
		{bot, false, known},
		{second, false, trips(lapsed, "get approval", "put approval", record, record)},
		{second, true, known},
	} {
		arguments, meta := fmt.Sprintf(`{"page":%d}`, i), "{}"
		id := bot.Call("notes__delete", arguments).Want(t, "approval_required").Refusal().Text("approval")
		if g.Decide(id, true, ""); c.passID {
			meta = fmt.Sprintf(`{"mcpgate/approval":%q}`, id)
		}
		params := fmt.Sprintf(`{"name":"notes__delete","arguments":%s,"_meta":%s}`, arguments, meta)
		g.Pause(shortPause)
		g.WantTrips(c.want, func() { c.client.Send(wire.MethodCallTool, params).Want(t, "ok") })
	}
}

func TestRoundTripsOfAPerson(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	const server, noted = "get config, get catalog, get breaker, get loglevel", record + ", get person, put person, put person"
	ada := c.Person("ada")
	ada.Call("notes__get", "").Want(t, "ok")
	c.Pause(longPause)
	c.WantTrips(readTrips(server+", get grant"), func() { ada.Call("notes__get", "").Want(t, "ok") })

	c.Apply(`
servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [get], read_only_tools: [get]}]
tenants: [{id: acme, allow_servers: [notes]}]
issuers: [{url: %s, network: private, tenant: acme}]`, c.Notes.URL, c.Issuer.URL)
	bob := gatetest.NewClient(t, c.URL, c.Issuer.Token(c.URL+"/mcp", issuertest.Claims{"sub": "bob", "exp": c.Clock.Now().Add(24 * time.Hour).Unix()}))
	bob.Call("notes__get", "").Want(t, "ok")
	c.Pause(time.Hour)
	c.WantTrips(gatetest.Trips{Before: []string{server}, After: noted}, func() { bob.Call("notes__get", "").Want(t, "ok") })
}

func TestRoundTripsWithAnUpstreamToken(t *testing.T) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	provider := oauthtest.Start(t, g.Clock.Now)
	assert.NoError(t, g.Secrets.Vault.Set(t.Context(), "client", "the-client-secret"))
	provider.Set(func(s *oauthtest.Settings) { s.Secrets["gateway"] = "the-client-secret" })
	bot := gatetest.Setup{Server: fmt.Sprintf(`auth: {type: client_credentials, issuer: %s, client_id: gateway, client_secret: "${secret:client}"}`, provider.URL)}.Apply(g, s)
	bot.Call("notes__get", "").Want(t, "ok")
	g.Pause(2 * time.Minute)
	g.WantTrips(readTrips(refresh+", get loglevel, get credential, get secret"), func() { bot.Call("notes__get", "").Want(t, "ok") })
}

func TestRoundTripsOfARESTCall(t *testing.T) {
	s := newShop(t, "")
	call := func() { s.bot.Call("shop__getOrder", `{"id":"1"}`).Want(t, "ok") }
	call()
	s.Pause(longPause)
	s.WantTrips(gatetest.Trips{Before: []string{refresh}, After: record + ", get credential"}, call)
}

func TestRoundTripsOfAPoll(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		id := g.start("put")
		g.Pause(shortPause)
		g.WantTrips(trips("get config, get key", "get task", "get catalog, get breaker"), func() { poll(g.client, wire.MethodGetTask, id).Want(t, "ok") })
	})
}

func TestABufferedDoorAddsOneRoundTripToARead(t *testing.T) {
	g, s := gatetest.New(t, gatetest.Buffered), gatetest.Notes(t, upstreamtest.Stateful)
	bot := gatetest.Setup{}.Apply(g, s)
	bot.Base = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) // It cannot flush.
	})
	call := func() { bot.Call("notes__get", "").Want(t, "ok") }
	call()
	g.Pause(longPause)
	g.WantTrips(trips(refresh+", get session", "put session, "+record), call)
}

func TestASlowCallsAnswerDoesNotWaitForItsBreaker(t *testing.T) {
	g, s, bot := gatetest.Setup{}.Start(t)
	bot.Call("notes__get", "").Want(t, "ok")
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		g.Clock.Advance(2 * time.Second)
		c.Text("done")
	})
	g.WantTrips(gatetest.Trips{After: record + ", get breaker"}, func() { bot.Call("notes__get", "").Want(t, "ok") })
}

// A secured is a gateway whose server is reached over TLS, and whose connections lapse by the test's clock.
type secured struct {
	*gatetest.Gate
	notes      *upstreamtest.Server
	front      *httptest.Server
	bot        gatetest.Client
	opened     atomic.Int32
	handshakes chan struct{}
	closed     chan struct{}
}

func newSecured(t *testing.T) *secured {
	s := &secured{notes: gatetest.Notes(t, upstreamtest.Stateless), handshakes: make(chan struct{}, 64), closed: make(chan struct{}, 64)}
	s.front = httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(strings.TrimSuffix(s.notes.URL, "/mcp")))))
	s.front.TLS = &tls.Config{VerifyConnection: func(tls.ConnectionState) error { s.handshakes <- struct{}{}; return nil }}
	s.front.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
		case http.StateClosed:
			s.closed <- struct{}{}
		}
	}
	s.front.Config.ErrorLog = log.New(io.Discard, "", 0) // A refused call hangs up within the handshake.
	s.front.StartTLS()
	t.Cleanup(s.front.Close)
	s.Gate = gatetest.New(t, func(p *app.Platform) {
		p.Guard.Now, p.Guard.Roots = p.Now, s.front.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	})
	s.notes.URL = s.front.URL + "/mcp"
	s.bot = gatetest.Setup{}.Apply(s.Gate, s.notes)
	s.Pause(shortPause)
	s.bot.Call("notes__put", "").Want(t, "ok")
	s.Settle()
	s.Guard.Client(true).CloseIdleConnections()
	for range s.opened.Swap(0) {
		<-s.handshakes
		<-s.closed
	}
	s.notes.Reset()
	s.Pause(shortPause)
	return s
}

// holdStore has the store answer nothing until the server has seen a TLS handshake.
func (s *secured) holdStore() {
	wait := sync.OnceValue(func() error {
		select {
		case <-s.handshakes:
			return nil
		case <-time.After(10 * time.Second):
			return storetest.ErrDown
		}
	})
	s.FailStore(func(storetest.Op, store.Key) error { return wait() })
}

func TestTheConnectionIsOpenedWhileTheStoreIsAsked(t *testing.T) {
	s := newSecured(t)
	s.holdStore()
	s.bot.Call("notes__put", "").Want(t, "ok")
	s.bot.Call("notes__put", "").Want(t, "ok")
	assert.Equal(t, s.opened.Load(), 1)
}

// editConfig changes the configuration as another instance would, and so drops no cache.
func editConfig(g *gatetest.Gate, change func(*config.Document)) error {
	live := assert.Must(g.Config.Load(g.Context(), nil))
	doc := live.Document.Clone()
	change(doc)
	_, err := g.Config.Save(g.Context(), live, doc, "tester", false)
	return err
}

func TestALapsedSnapshotDecidesNothing(t *testing.T) {
	edit := func(change func(*config.Document)) func(*secured) error {
		return func(s *secured) error { return editConfig(s.Gate, change) }
	}
	for name, c := range map[string]struct {
		change func(*secured) error
		want   string
	}{
		"off switch":     {func(s *secured) error { return s.Config.SetSwitch(s.Context(), config.Switch{Off: true}) }, "server_unavailable"},
		"revoked tool":   {edit(func(d *config.Document) { d.Servers[0].AllowTools = []string{"get"} }), fmt.Sprint(wire.CodeInvalidParams)},
		"removed agent":  {edit(func(d *config.Document) { d.Agents = nil }), fmt.Sprint(wire.CodeRefused)},
		"approval":       {edit(func(d *config.Document) { d.Tenants[0].RequireApproval = config.ApproveWrite }), "approval_required"},
		"public network": {edit(func(d *config.Document) { d.Servers[0].Network = "" }), "server_unavailable"},
		"smaller limit":  {edit(func(d *config.Document) { d.Settings.Limits.RequestBytes = 1024 }), fmt.Sprint(wire.CodeInvalidRequest)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSecured(t)
			assert.NoError(t, c.change(s))
			s.holdStore()
			s.bot.Call("notes__put", fmt.Sprintf(`{"text":%q}`, strings.Repeat("a", 2000))).Want(t, c.want)
			<-s.closed
			assert.Equal(t, s.notes.Count(), 0)
		})
	}
}

func TestOnlyAKnownCallerWhoSeesTheToolOpensAConnection(t *testing.T) {
	s := newSecured(t)
	stranger := s.bot
	stranger.Key = "no-such-key-0123456789abcdef0123456789"
	s.WantTrips(trips("get config, get key", "get key"), func() { stranger.Call("notes__get", "").WantStatus(t, http.StatusUnauthorized) })
	s.Pause(shortPause)
	s.WantTrips(readTrips("get config, get key"), func() { s.bot.Call("notes__hidden", "").Want(t, fmt.Sprint(wire.CodeInvalidParams)) })
	assert.Equal(t, s.opened.Load(), 0)
}

func TestRefusedCallsOpenOneConnectionAmongThem(t *testing.T) {
	s := newSecured(t)
	s.holdStore()
	for range 10 {
		s.bot.Call("notes__delete", "").Want(t, "approval_required")
	}
	assert.Equal(t, s.opened.Load(), 1)
}

func TestALargeOrChunkedBodyIsWholeAfterAPause(t *testing.T) {
	g, s, bot := gatetest.Setup{}.Start(t)
	bot.Call("notes__get", "").Want(t, "ok")
	chunked := bot
	chunked.Base = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		r.ContentLength = -1
		next.ServeHTTP(w, r)
	})
	for _, size := range []int{10, 300 << 10} {
		g.Pause(shortPause)
		s.Reset()
		arguments := fmt.Sprintf(`{"text":%q}`, strings.Repeat("a", size))
		chunked.Call("notes__get", arguments).Want(t, "ok")
		assert.Equal(t, string(s.Requests(wire.MethodCallTool)[0].Params.Get("arguments")), arguments)
	}
}

// A heldBody calls meanwhile before it gives its first byte.
type heldBody struct {
	io.ReadCloser
	meanwhile func()
}

func (b heldBody) Read(into []byte) (int, error) {
	b.meanwhile()
	return b.ReadCloser.Read(into)
}

func TestABodyThatIsHeldBackDoesNotOutlastARevocation(t *testing.T) {
	for _, pause := range []time.Duration{0, shortPause} {
		g, s, bot := gatetest.Setup{}.Start(t)
		bot.Call("notes__get", "").Want(t, "ok")
		g.Settle()
		s.Reset()
		g.Pause(pause)
		bot.Base = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
			r.Body = heldBody{r.Body, sync.OnceFunc(func() {
				assert.Equal(t, editConfig(g, func(d *config.Document) { d.Agents = nil }), nil)
				g.Clock.Advance(shortPause)
			})}
			next.ServeHTTP(w, r)
		})
		assert.Contains(t, bot.Call("notes__put", "").Body, "was removed")
		assert.Equal(t, s.Count(), 0)
	}
}

func TestAClientThatLeavesWhileTheStoreIsAskedLogsNoError(t *testing.T) {
	g, _, bot := gatetest.Setup{}.Start(t)
	bot.Call("notes__get", "").Want(t, "ok")
	bot.Base = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		ctx, leave := context.WithCancel(r.Context())
		leave()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
	for range 20 {
		g.Pause(shortPause)
		bot.Call("notes__get", "")
		g.Pause(shortPause)
		bot.Send(wire.MethodListTools, "")
	}
	assert.NotContains(t, g.Logs(), `"ERROR"`)
}
