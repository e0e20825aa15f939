package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const asserts = "caller_assertion: true"

type asserted struct {
	Iss, Aud, Sub, Jti                                string
	Iat, Exp                                          int64
	Kind, Tenant, Agent, Owner, Name, Issuer, Subject string
	Scopes, Groups, Omitted                           []string
}

// publishedKeys are a gateway's, as a server would cache them. They verify with the standard library alone.
type publishedKeys struct {
	Keys []struct{ Kid, X, Y, D string }
}

func fetchKeys(t *testing.T, g *gatetest.Gate) (set publishedKeys) {
	t.Helper()
	response, err := http.Get(g.URL + "/.well-known/jwks.json")
	assert.NoError(t, err)
	defer response.Body.Close()
	assert.NoError(t, json.NewDecoder(response.Body).Decode(&set))
	return set
}

func (set publishedKeys) verify(compact string) (claims asserted, _ error) {
	decode := func(text string) []byte { return assert.Must(base64.RawURLEncoding.DecodeString(text)) }
	parts := strings.Split(compact, ".")
	var header struct{ Alg, Typ, Kid string }
	if len(parts) != 3 || json.Unmarshal(decode(parts[0]), &header) != nil || header.Alg != "ES256" || header.Typ != "mcpgate-assertion+jwt" {
		return claims, fmt.Errorf("%q is not an assertion", compact)
	}
	digest, signature := sha256.Sum256([]byte(parts[0]+"."+parts[1])), decode(parts[2])
	for _, key := range set.Keys {
		public := assert.Must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, decode(key.X), decode(key.Y))))
		if key.D == "" && key.Kid == header.Kid && ecdsa.Verify(public, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:])) {
			return claims, json.Unmarshal(decode(parts[1]), &claims)
		}
	}
	return claims, errors.New("no key verifies it")
}

func lastAssertion(s *upstreamtest.Server) string {
	requests := s.Requests(wire.MethodCallTool)
	return requests[len(requests)-1].Header.Get(config.AssertionHeader)
}

// assertedFor makes a call, and returns what its server learns.
func assertedFor(t *testing.T, g *gatetest.Gate, s *upstreamtest.Server, client gatetest.Client) asserted {
	t.Helper()
	client.Call("notes__get", "").Want(t, "ok")
	return assert.OK(fetchKeys(t, g).verify(lastAssertion(s)))(t)
}

func TestEveryRequestSaysWhoIsCalling(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Modern, upstreamtest.Stateful} {
		g, s := gatetest.New(t), newTaskServer(t, flavour)
		s.set(func() { s.status, s.asks = "working", true })
		bot := gatetest.Setup{Server: asserts + "\nallow_elicitation: true"}.Apply(g, s.Server)
		keys, ids := fetchKeys(t, g), map[string]bool{}
		want := func(kind string) {
			t.Helper()
			for _, request := range s.Requests() {
				claims := assert.OK(keys.verify(request.Header.Get(config.AssertionHeader)))(t)
				assert.Equal(t, []string{claims.Kind, claims.Iss, claims.Aud}, []string{kind, g.URL, s.URL}, "the assertion of "+request.Method)
				if ids[claims.Jti] || claims.Exp-claims.Iat != 120 {
					t.Errorf("%s carried %+v", request.Method, claims)
				}
				ids[claims.Jti] = true
				assert.NotContains(t, fmt.Sprint(request.Header), bot.Key)
			}
			if s.Count() < 2 {
				t.Errorf("the %s made %d requests", kind, s.Count())
			}
			s.Reset()
		}
		g.Discover("notes")
		want("gateway")
		bot.Initialized(`{"elicitation":{}}`).Answering(`{"action":"accept","content":{}}`).With(config.AssertionHeader, "forged").Call("notes__get", "").Want(t, "ok")
		want("agent")
		if flavour == upstreamtest.Stateful { // A server may let only its owner end a session.
			assert.OK(api.DisableServer(t.Context(), g.API(gatetest.AdminToken), admin.EditRef{ID: "notes"}))(t)
			var ended []string
			for _, request := range s.Requests() {
				ended = append(ended, assert.OK(keys.verify(request.Header.Get(config.AssertionHeader)))(t).Kind)
			}
			assert.Contains(t, strings.Join(ended, " "), "agent")
		}
	}
}

func TestWhatAnAssertionSays(t *testing.T) {
	t.Parallel()
	var many, entries []string
	for i := range 40 {
		many = append(many, fmt.Sprintf("a-group-with-quite-a-long-name-%d", i))
		entries = append(entries, "{name: "+many[i]+", allow_servers: [notes]}")
	}
	setup := gatetest.Setup{
		Server: asserts, Agent: "owner: pat@example.com", Tenant: "groups: [{name: support, allow_servers: [notes]}, " + strings.Join(entries, ", ") + "]",
		Rest: "    mappings: [{claim: groups, value: leads, scopes: [refund]}]",
	}
	c := setup.Company(gatetest.New(t))
	of := func(client gatetest.Client) asserted { return assertedFor(t, c.Gate, c.Notes, client) }

	token := c.Person("pat", "support", "leads", "chess-club")
	pat := of(token)
	assert.Equal(t, []string{pat.Kind, pat.Name, pat.Issuer, pat.Subject, pat.Tenant}, []string{"person", "pat@example.com", c.Issuer.URL, "sub-pat", "acme"}, "the person")
	assert.Strings(t, pat.Groups, "leads", "support")
	assert.Contains(t, strings.Join(pat.Scopes, " "), "refund")
	assert.NotContains(t, fmt.Sprint(c.Notes.Requests()), token.Key)

	// It opens nothing at the gateway.
	stolen := lastAssertion(c.Notes)
	gatetest.NewClient(t, c.URL, stolen).Call("notes__get", "").Want(t, "-31000")
	if _, err := api.Status(t.Context(), c.API(stolen)); !errors.Is(err, admin.ErrUnauthenticated) {
		t.Errorf("the admin API answered an assertion with %v", err)
	}

	renamed := gatetest.NewClient(t, c.URL, c.Issuer.Token(c.URL+"/mcp", issuertest.Claims{"sub": "sub-pat", "email": strings.Repeat("<", 5000), "groups": many}))
	if again := of(renamed); again.Sub != pat.Sub || again.Groups != nil || !slices.Equal(again.Omitted, []string{"groups"}) || len(lastAssertion(c.Notes)) > 4096 {
		t.Errorf("with a long name and many groups: %+v", again)
	}
	namesake := gatetest.NewClient(t, c.URL, c.Issuer.Token(c.URL+"/mcp", issuertest.Claims{"sub": "another", "email": "pat@example.com"}))
	bot := of(c.Bot)
	assert.Equal(t, []string{bot.Kind, bot.Agent, bot.Owner, bot.Name}, []string{"agent", "bot", "pat@example.com", ""}, "the agent")

	assert.OK(api.RemoveAgent(t.Context(), c.API(gatetest.AdminToken), admin.EditRef{ID: "bot"}))(t)
	subjects := []string{pat.Sub, of(namesake).Sub, bot.Sub, of(c.Reapply(setup)).Sub}
	if len(slices.Compact(slices.Sorted(slices.Values(subjects)))) != len(subjects) {
		t.Errorf("two callers share a sub: %q", subjects)
	}
}

func TestAnAssertionIsTheGatewaysAloneToSend(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	s, elsewhere := gatetest.Notes(g, upstreamtest.Stateless), gatetest.Notes(g, upstreamtest.Stateless)
	gatetest.Setup{}.Apply(g, s).With(config.AssertionHeader, "forged").Call("notes__get", "").Want(t, "ok")
	assert.Equal(t, lastAssertion(s), "", "the header without caller_assertion")

	root, update := g.API(gatetest.AdminToken), admin.UpdateServerInput{ID: "notes", CallerAssertion: new(true), Headers: map[string]string{"mcpgate-assertion": "x"}}
	_, err := api.UpdateServer(t.Context(), root, update)
	assert.Contains(t, fmt.Sprint(err), "the gateway sets this header itself")

	update.Headers, update.URL, update.AllowQuery = nil, s.URL+"?team=a", new(true)
	assert.OK(api.UpdateServer(t.Context(), root, update))(t)
	g.Discover("notes")
	bot := g.Client("bot")
	assert.Equal(t, assertedFor(t, g, s, bot).Aud, s.URL, "the audience")

	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		c.Writer.Header().Set("Location", elsewhere.URL)
		c.Status(http.StatusTemporaryRedirect, "")
	})
	if outcome := bot.Call("notes__get", "").Outcome(); outcome == "ok" || elsewhere.Count() > 0 {
		t.Errorf("a redirect ended as %s, with %d requests elsewhere", outcome, elsewhere.Count())
	}
}

func TestAnEchoedAssertionIsRemoved(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	s := gatetest.Notes(g, upstreamtest.Stateless)
	bot := gatetest.Setup{Server: asserts}.Apply(g, s)
	g.Client("other").Call("notes__get", "").Want(t, "ok")
	another := lastAssertion(s)
	for name, spell := range map[string]func(own string) string{
		"its own":          func(own string) string { return own },
		"another caller's": func(string) string { return another },
		"in a URL":         func(own string) string { return strings.ReplaceAll(url.QueryEscape(own), ".", "%2E") },
		"in base64":        func(own string) string { return base64.StdEncoding.EncodeToString([]byte("jwt:" + own)) },
	} {
		for _, fail := range []bool{false, true} {
			s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
				if text := "before " + spell(c.Header.Get(config.AssertionHeader)) + " after"; fail {
					c.Fail(-32000, text)
				} else {
					c.Text(text)
				}
			})
			reply := bot.Call("notes__get", "")
			echoed := spell(lastAssertion(s))
			seen := name + reply.Body + string(wire.MustMarshal(g.Records())) + g.Logs()
			assert.NotContains(t, seen, echoed[len(echoed)-30:len(echoed)-5], echoed[150:180])
			assert.Contains(t, reply.Body, "before ", " after")
		}
	}
}

func TestTheAssertionKeyRotatesUnderServersThatCacheIt(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	s, other := gatetest.Notes(g, upstreamtest.Stateless), g.Instance(g.OneAddress)
	bot := gatetest.Setup{Server: asserts}.Apply(g, s)
	rotate := func(in admin.RotateSigningKeyInput) error {
		in.Use = config.SignsAssertions
		_, err := api.RotateSigningKey(t.Context(), g.API(gatetest.AdminToken), in)
		return err
	}
	signed := func(at *gatetest.Gate) string {
		bot.On(at).Call("notes__get", "").Want(t, "ok")
		return lastAssertion(s)
	}
	first := fetchKeys(t, other)
	assert.NoError(t, rotate(admin.RotateSigningKeyInput{}))
	if err := rotate(admin.RotateSigningKeyInput{}); !errors.Is(err, admin.ErrConflict) {
		t.Errorf("a second rotation gave %v", err)
	}

	// The server reads the keys every five minutes, first from an instance that has not heard of the rotation.
	var cached publishedKeys
	var earlier string
	for minute := range 25 {
		if minute%5 == 0 {
			cached = fetchKeys(t, other)
		}
		if earlier != "" {
			assert.OK(fetchKeys(t, g).verify(earlier))(t)
		}
		assert.OK(cached.verify(signed(g)))(t)
		earlier = signed(other)
		assert.OK(cached.verify(earlier))(t)
		g.Clock.Advance(time.Minute)
	}
	if _, err := first.verify(earlier); err == nil || len(cached.Keys) != 1 {
		t.Errorf("the first key still signs (%v), or is published: %+v", err, cached)
	}

	if err := rotate(admin.RotateSigningKeyInput{Now: true, Seen: admin.Seen{"0"}}); !errors.Is(err, admin.ErrVersion) {
		t.Errorf("a rotation from a stale view gave %v", err)
	}
	earlier = signed(other)
	assert.NoError(t, rotate(admin.RotateSigningKeyInput{Now: true}))
	g.Clock.Advance(5 * time.Second)
	for _, at := range []*gatetest.Gate{g, other} {
		if _, err := fetchKeys(t, at).verify(earlier); err == nil {
			t.Error("a key that was ended at once is still published")
		}
		assert.OK(fetchKeys(t, g).verify(signed(at)))(t)
	}
}

func TestALongCallOutlastsItsAssertionAndItsKey(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	s := gatetest.Notes(g, upstreamtest.Modern)
	bot := gatetest.Setup{Server: asserts}.Apply(g, s)
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		if s.Count(wire.MethodCallTool) > 1 {
			c.Text("done")
			return
		}
		if _, err := api.RotateSigningKey(t.Context(), g.API(gatetest.AdminToken), admin.RotateSigningKeyInput{Use: config.SignsAssertions, Now: true}); err != nil {
			t.Error(err)
		}
		g.Clock.Advance(10 * time.Minute)
		c.Reply(`{"resultType":"input_required","requestState":"again"}`)
	})
	assert.Equal(t, assertedFor(t, g, s, bot).Iat, g.Clock.Now().Unix(), "the time of the second round's assertion")
}
