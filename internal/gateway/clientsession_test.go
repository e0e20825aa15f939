package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const ownSessions = "session: client"

// withSessions returns a gateway before a server whose tools answer with their session's id.
func withSessions(t *testing.T, setup gatetest.Setup) (*gatetest.Gate, *upstreamtest.Server, gatetest.Client) {
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	s.Handle(call, func(c *upstreamtest.Call) { c.Text(c.Session) })
	return g, s, setup.Apply(g, s)
}

func sessionOf(t *testing.T, client gatetest.Client) string {
	t.Helper()
	return client.Call("notes__get", "").Want(t, "ok").Text()
}

func TestASessionIDChangesNothingByDefault(t *testing.T) {
	t.Parallel()
	g, s, plain := withSessions(t, gatetest.Setup{})
	shared, first := sessionOf(t, plain), plain.Initialized(canDoAll)
	for name, client := range map[string]gatetest.Client{
		"its own id":       first,
		"another client's": plain.Initialized(""),
		"a made-up id":     plain.With(wire.HeaderSession, "v1.nonsense"),
		"another caller's": plain.With(wire.HeaderSession, g.Client("other").Initialized("").Header.Get(wire.HeaderSession)),
		"a named run":      first.With("Mcpgate-Run", "r"),
	} {
		assert.Equal(t, sessionOf(t, client), shared, name)
	}
	first.Do(http.MethodDelete, "").WantStatus(t, http.StatusMethodNotAllowed)

	s.Reset()
	g.ResetCounts()
	sessionOf(t, first.Initialized(canDoAll))
	reads, writes := g.Counts()
	assert.Equal(t, []int{reads, writes, s.Count()}, []int{0, 1, 1}, "reads, writes and upstream requests")
}

func TestTheSessionKnowsTheRevisionUnlessAHeaderSaysIt(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Reply(`{"content":[{"type":"resource_link","name":"a","uri":"file:///a"},{"type":"audio","data":"AA==","mimeType":"audio/wav"}]}`)
	})
	kinds := func(client gatetest.Client) (kinds []string) {
		for _, raw := range assert.OK(wire.ParseArray(client.On(g.Instances(2)[1]).Call("notes__get", "").Result.Get("content")))(t) {
			kinds = append(kinds, assert.Must(wire.ParseObject(raw)).Text("type"))
		}
		return kinds
	}
	session := client.Initialized("")
	assert.Strings(t, kinds(session.With(wire.HeaderRevision, "")), "resource_link", "audio")
	assert.Strings(t, kinds(session.With(wire.HeaderRevision, "2025-03-26")), "text", "audio")
	assert.Strings(t, kinds(client.With(wire.HeaderRevision, "")), "text", "audio")
	client.Revision = wire.Revision20241105
	assert.Strings(t, kinds(client.Initialized("")), "text", "text")
	assert.Strings(t, kinds(client.Initialized("").With(wire.HeaderRevision, "")), "text", "text")
	assert.Contains(t, client.Call("notes__get", "").Text(), "file:///a")
}

func TestAnUpstreamSessionFollowsTheRunOrElseTheClient(t *testing.T) {
	t.Parallel()
	g, s, plain := withSessions(t, gatetest.Setup{Server: ownSessions})
	first, second, elsewhere := plain.Initialized(""), plain.Initialized(canDoAll), g.Instance()
	groups := [][]gatetest.Client{
		{first, first.On(elsewhere)},
		{second, second.On(elsewhere)},
		{first.With("Mcpgate-Run", "r"), second.With("Mcpgate-Run", "r"), plain.Modern("").With("Mcpgate-Run", "r").On(elsewhere)},
		{first.With("Mcpgate-Run", "q")},
		{g.Client("other").With("Mcpgate-Run", "r")},
		{plain, plain.Modern(""), first.Modern("")},
	}
	var seen []string
	for i, group := range groups {
		id := sessionOf(t, group[0])
		assert.Equal(t, slices.Contains(seen, id), false, fmt.Sprint("group ", i, " shares a session"))
		for _, client := range group {
			assert.Equal(t, sessionOf(t, client), id, fmt.Sprint("group ", i))
		}
		seen = append(seen, id)
	}

	s.Reset()
	g.ResetCounts()
	sessionOf(t, first)
	reads, writes := g.Counts()
	assert.Equal(t, []int{reads, writes, s.Count()}, []int{0, 1, 1}, "reads, writes and upstream requests")

	for _, lost := range []gatetest.Client{plain.With(wire.HeaderSession, "nonsense"), g.Client("other").With(wire.HeaderSession, first.Header.Get(wire.HeaderSession))} {
		lost.Call("notes__put", "").WantStatus(t, http.StatusNotFound)
		lost.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"put"}`).WantStatus(t, http.StatusNotFound)
		assert.Contains(t, fmt.Sprint(lost.Tools()), "notes__put")
	}
	gatetest.WantCalls(t, s, 1)
}

func TestACallerHoldsOnlySoManySessions(t *testing.T) {
	t.Parallel()
	g, s, client := withSessions(t, gatetest.Setup{Server: ownSessions, Rest: "settings: {limits: {sessions_per_caller: 2}}"})
	own, inRun := s.Sessions(), func(name string) gatetest.Client { return client.With("Mcpgate-Run", name) }
	others := sessionOf(t, g.Client("other").With("Mcpgate-Run", "a"))
	ids := map[string]string{}
	for _, run := range []string{"a", "b", "a", "c"} {
		g.Clock.Advance(2 * time.Minute)
		ids[run] = sessionOf(t, inRun(run))
		g.Settle() // Sessions are kept alive and ended beside the call.
	}
	assert.Equal(t, s.Sessions(), own+3)
	assert.Equal(t, sessionOf(t, inRun("a")), ids["a"], "the one used lately")
	assert.Equal(t, sessionOf(t, g.Client("other").With("Mcpgate-Run", "a")), others, "another caller's")

	var group sync.WaitGroup
	for i, instance := range g.Instances(4) {
		group.Go(func() { inRun(fmt.Sprint(i)).On(instance).Call("notes__get", "") })
	}
	group.Wait()
	g.Settle()
	if s.Sessions() > own+3 {
		t.Errorf("%d sessions are open after a race", s.Sessions()-own)
	}

	server := assert.OK(g.View(t.Context()))(t).Server("notes")
	assert.NoError(t, g.Upstream.EndSessions(t.Context(), server, 0, nil))
	assert.Equal(t, s.Sessions(), 0)
}

func TestWithoutTheKeyAClientIsServedWithoutASession(t *testing.T) {
	t.Parallel()
	g, _, client := withSessions(t, gatetest.Setup{Server: ownSessions})
	keyless := g.Instance(func(p *app.Platform) {
		p.EncryptionKey = func(context.Context) ([]byte, error) { return nil, errors.New("the vault is down") }
	})
	assert.Equal(t, sessionOf(t, client.On(keyless).Initialized("")), sessionOf(t, client))
	// A 404 would make the client drop a session that is good.
	client.Initialized("").On(keyless).Call("notes__get", "").WantStatus(t, http.StatusOK).Want(t, "audit_unavailable")
}

func TestProgressTokensAreUniqueInASharedSession(t *testing.T) {
	t.Parallel()
	_, s, client := withSessions(t, gatetest.Setup{})
	s.Handle(call, func(c *upstreamtest.Call) {
		for _, request := range s.Requests(call) {
			c.Notify("notifications/progress", fmt.Sprintf(`{"progressToken":%s,"progress":%s}`, request.Params.Object("_meta").Get("progressToken"), request.Params.Object("arguments").Get("n")))
		}
		c.Text("done")
	})
	for n := range 2 {
		reply := client.Send(call, fmt.Sprintf(`{"name":"notes__get","arguments":{"n":%d},"_meta":{"progressToken":1}}`, n))
		wantNotifications(t, reply, fmt.Sprintf(`{"progressToken":1,"progress":%d}`, n))
	}
}

func TestEachClientHasItsOwnLogLevel(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) { c.Notify("notifications/message", `{"level":"info"}`); c.Text("done") })
	quiet, other := client.Initialized(""), client.Initialized("")
	quiet.Send("logging/setLevel", `{"level":"error"}`).Want(t, "ok")
	wantNotifications(t, quiet.Call("notes__get", ""))
	wantNotifications(t, other.Call("notes__get", ""), `{"level":"info"}`)
}
