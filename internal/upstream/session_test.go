package upstream_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

const handshake = "initialize notifications/initialized "

// stateful returns a server whose tools answer with their session's id.
func stateful(t *testing.T) (*upstreamtest.Server, *targetClient) {
	s, cl := start(t, upstreamtest.Stateful)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Text(c.Session) })
	return s, cl
}

func (cl *targetClient) session() string {
	cl.Helper()
	return cl.text(echo())
}

func (cl *targetClient) endSessions(idleFor time.Duration) {
	cl.Helper()
	assert.NoError(cl, cl.client.EndSessions(cl.Context(), cl.target.Server, idleFor, nil))
}

func TestEachCallerKeepsASessionAcrossInstances(t *testing.T) {
	s, cl := stateful(t)
	callers := []string{"acme/ci", "acme/bot", "", strings.Repeat("long", 1000)}
	for _, caller := range callers {
		assert.Equal(t, cl.instance().as(caller).session(), cl.as(caller).session(), "session")
	}
	assert.Equal(t, s.Sessions(), len(callers), "sessions")
	assert.Equal(t, s.Count("initialize"), len(callers), "handshakes")
}

func TestASessionOfAnotherAccountIsReplaced(t *testing.T) {
	s, cl := stateful(t)
	old := cl.session()
	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.Session == old {
			c.Status(http.StatusForbidden, "session user mismatch\n")
		}
		return c.Session == old
	})
	if got := cl.session(); got == old || got == "" {
		t.Errorf("the session is %q", got)
	}
}

func TestBurstSharesOneHandshake(t *testing.T) {
	s, cl := stateful(t)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() { cl.session() })
	}
	group.Wait()
	assert.Equal(t, s.Count("initialize"), 1, "handshakes")
}

func TestRacingInstancesEndUpWithOneSession(t *testing.T) {
	s, cl := stateful(t)
	instances := []*targetClient{cl, cl.instance(), cl.instance()}
	for range 2 { // from nothing, then from a session that is rejected
		var arrived, group sync.WaitGroup
		arrived.Add(len(instances))
		s.Handle("initialize", func(c *upstreamtest.Call) { arrived.Done(); arrived.Wait(); c.Default() })
		got := make([]string, len(instances))
		for i, cl := range instances {
			group.Go(func() { got[i] = cl.session() })
		}
		group.Wait()
		assert.Equal(t, got[1], got[0], "second session")
		assert.Equal(t, got[2], got[0], "third session")
		assert.Equal(t, s.Sessions(), 1, "open sessions")
		s.Restart()
	}
}

func TestRejectedSessionIsReplaced(t *testing.T) {
	rpc := func(id string, code int, message string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
	}
	for _, tc := range []struct {
		status        int
		body          string
		write, resent bool
	}{
		{404, "", true, true},
		{404, rpc("null", -32001, "Session not found"), true, true},
		{404, rpc("@", -32001, "Session has been terminated"), true, true},
		{400, "Invalid or expired session", true, true},
		{400, rpc("@", -32000, "Bad Request: No valid session ID provided"), true, true},
		{400, rpc(`"server-error"`, -32600, "Bad Request: Missing session ID"), true, true},
		{400, rpc("null", -32000, "Bad Request: Server not initialized"), true, true},
		{400, rpc("@", -32000, "The session has expired"), false, true},
		{400, rpc("@", -32000, "The browser session crashed"), true, false},
		{400, rpc("@", -32602, "Invalid session id in the arguments"), false, false},
		{404, rpc("@", -32601, "Method not found"), false, false},
		{400, "Bad Request", false, false},
		{409, "session is busy", false, false},
		{500, "session not found", false, false},
	} {
		s, cl := stateful(t)
		old := cl.session()
		s.Reset()
		s.Intercept(func(c *upstreamtest.Call) bool {
			if c.Session == old {
				c.Status(tc.status, strings.Replace(tc.body, "@", string(c.ID), 1))
			}
			return c.Session == old
		})
		request := echo()
		request.Write = tc.write
		reply, err := cl.send(request)
		name, want := fmt.Sprint(tc.status, " ", tc.body), callTool
		if tc.resent {
			want += " " + handshake + callTool
		}
		assert.Equal(t, transcript(s), want, name)
		assert.Equal(t, err == nil && reply.Error == nil, tc.resent, name+": succeeded")
	}
}

func TestRestartIsMendedOnceForAllInstances(t *testing.T) {
	s, cl := stateful(t)
	other := cl.instance()
	assert.Equal(t, other.session(), cl.session(), "session")
	s.Restart()
	s.Reset()
	if _, err := cl.tools(0); err != nil {
		t.Fatal(err)
	}
	other.session()
	assert.Equal(t, transcript(s), "tools/list "+handshake+"tools/list tools/call tools/call", "requests")
}

func TestSecondRejectionIsFinal(t *testing.T) {
	s, cl := stateful(t)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Status(404, "") })
	_ = cl.fails(upstream.KindStatus, false)
	assert.Equal(t, s.Count(callTool), 2, "calls")
}

func TestNotFoundWithoutASessionIsNotResent(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Status(404, "session not found") })
	_ = cl.fails(upstream.KindStatus, true)
	assert.Equal(t, transcript(s), callTool, "requests")
}

func TestSessionIDNeverGoesToAnotherEndpoint(t *testing.T) {
	_, cl := stateful(t)
	cl.session()
	cl.as("acme/bot").session()
	moved := upstreamtest.New(t, upstreamtest.Stateful)
	cl.target.Server.URL = moved.URL
	cl.text(echo())
	cl.endSessions(0)
	assert.Equal(t, transcript(moved), handshake+"tools/call DELETE", "requests")
}

func TestUseIsWrittenRarely(t *testing.T) {
	_, cl := stateful(t)
	other := cl.instance()
	cl.session()
	cl.StateTable.Reset()
	for range 30 {
		cl.Clock.Advance(10 * time.Second)
		assert.Equal(t, other.session(), cl.session(), "session")
	}
	assert.Equal(t, cl.StateTable.Writes(), 5, "writes in five minutes")
}

func TestStoreOutage(t *testing.T) {
	s, cl := stateful(t)
	id := cl.session()
	cl.StateTable.Fail(storetest.Down)
	cl.Clock.Advance(time.Hour)
	cl.StateTable.Reset()
	assert.Equal(t, cl.session()+cl.session(), id+id, "a known session goes on")
	assert.Equal(t, cl.StateTable.Reads()+cl.StateTable.Writes(), 1, "attempts on the store")
	assert.Equal(t, errors.Is(cl.instance().fails(upstream.KindLocal, false), storetest.ErrDown), true, "cause")
	_ = wantFailure(t, cl.client.EndSessions(t.Context(), cl.target.Server, 0, nil), upstream.KindLocal, false)

	puts := func(op storetest.Op, _ store.Key) error {
		if op == storetest.OpPut {
			return storetest.ErrDown
		}
		return nil
	}
	cl.StateTable.Fail(puts)
	_ = cl.as("acme/bot").fails(upstream.KindLocal, false)
	assert.Equal(t, s.Sessions(), 1, "sessions after a failed write")

	cl.StateTable.Fail(nil)
	cl.StateTable.Lose(puts)
	assert.Equal(t, cl.as("acme/bot").session(), cl.instance().as("acme/bot").session(), "session after a lost answer")
	assert.Equal(t, s.Sessions(), 2, "sessions")
}

func TestLogLevelIsSetOnlyWhenItDiffers(t *testing.T) {
	call := func(cl *targetClient, level string) {
		request := echo()
		request.LogLevel = level
		cl.text(request)
	}
	levels := func(s *upstreamtest.Server) (all string) {
		for _, r := range s.Requests("logging/setLevel") {
			all += r.Params.Text("level") + " "
		}
		return all
	}
	s, cl := stateful(t)
	for _, level := range []string{"", "info", "info", "", "debug"} {
		call(cl, level)
	}
	call(cl.instance(), "debug")
	assert.Equal(t, levels(s), "info debug ", "levels")

	s.Restart()
	s.Reset()
	call(cl, "error")
	assert.Equal(t, transcript(s), "logging/setLevel "+handshake+"logging/setLevel tools/call", "after a restart")

	s.Reset()
	s.Handle("logging/setLevel", func(c *upstreamtest.Call) { c.Fail(-32601, "no") })
	call(cl, "alert")
	call(cl, "alert")
	assert.Equal(t, levels(s), "alert ", "declined")

	s.SetCapabilities(`{"tools":{}}`)
	call(connect(t, s), "info")
	assert.Equal(t, levels(s), "", "not advertised")

	for flavour, want := range map[upstreamtest.Flavour]string{upstreamtest.Stateless: "", upstreamtest.LegacySSE: "info "} {
		s, cl := start(t, flavour)
		call(cl, "info")
		assert.Equal(t, levels(s), want, string(flavour))
	}
}

func TestEndSessions(t *testing.T) {
	s, cl := stateful(t)
	idle, busy := cl.as("idle").session(), cl.as("busy").session()
	cl.Clock.Advance(40 * time.Minute)
	cl.as("busy").session()
	cl.Clock.Advance(59 * time.Second)
	cl.as("busy").session() // too soon to be written
	s.Reset()
	var signedFor []string
	err := cl.instance().client.EndSessions(t.Context(), cl.target.Server, 30*time.Second, func(caller string) upstream.Credential {
		signedFor = append(signedFor, caller)
		return new(token)
	})
	assert.Equal(t, err, nil, "error")
	assert.Equal(t, fmt.Sprint(signedFor), "[idle]", "credentials")
	assert.Equal(t, transcript(s), http.MethodDelete, "requests")
	assert.Equal(t, s.Requests()[0].Session, idle, "ended")
	assert.Equal(t, s.Requests()[0].Header.Get("Authorization"), "Bearer old", "signed")
	assert.Equal(t, cl.as("busy").session(), busy, "the busy session")
	assert.Equal(t, cl.as("idle").session() != idle, true, "the idle caller starts anew")

	s.Close() // An upstream that is gone does not keep its sessions stored.
	cl.endSessions(0)
	items, err := cl.StateTable.Query(t.Context(), store.Range{Partition: "session#notes"})
	assert.Equal(t, err, nil, "error")
	assert.Equal(t, len(items), 0, "stored sessions")
}

func TestEndSessionsReachesEveryPage(t *testing.T) {
	t.Parallel()
	s, cl := stateful(t)
	for i := range 205 {
		cl.as(fmt.Sprint(i)).session()
	}
	cl.endSessions(time.Hour)
	assert.Equal(t, s.Sessions(), 205, "sessions that are not idle")
	cl.endSessions(0)
	assert.Equal(t, s.Sessions(), 0, "sessions")
}
