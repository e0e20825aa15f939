//go:build unix

package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/upstreamtest"
)

// arguments say who made a call, and what the upstream is to do about it.
type arguments struct {
	// Nonce is <agent>/<turn>. No two writes are meant to have the same.
	Nonce    string `json:"nonce"`
	Act      string `json:"act,omitzero"`
	Instance int    `json:"instance,omitzero"` // that the call went through
	To       string `json:"to,omitzero"`
	Password string `json:"password"`
}

func agentOf(nonce string) string {
	agent, _, _ := strings.Cut(nonce, "/")
	return agent
}

func tenantOf(agent string) string {
	tenant, _, _ := strings.Cut(agent, "-")
	return tenant
}

// acts are what an upstream can do wrong once it has run a call.
var acts = []string{
	"hangs", "drips", "floods a reply", "floods events", "sends garbage", "answers another id",
	"drops the connection", "answers 500", "fails the tool", "echoes its credential", "restarts", "goes down",
}

// These two befall the instance instead, at the worst moment: the write has run, and nobody has heard.
const (
	killsCaller   = "instance killed mid-write"
	freezesCaller = "instance frozen mid-write"
)

// An upstream is a server that keeps its own books.
type upstream struct {
	*upstreamtest.Server        // nil for the REST API
	id, tenant           string // no tenant if all share it
	entry                string // the keys of its entry that are its own, for a YAML mapping in braces
	soak                 *soak

	refusals atomic.Int64 // how many more calls its outage lasts
	sessions sync.Map     // to the agent that first used each
}

func (u *upstream) credential() string { return plantedCredential + u.id }

func (s *soak) startUpstream(id, tenant string, flavour upstreamtest.Flavour) *upstream {
	u := &upstream{Server: upstreamtest.New(s.t, flavour), id: id, tenant: tenant, soak: s}
	u.entry = fmt.Sprintf(`url: %q, network: private, allow_tools: [get, fetch, put, delete, start], read_only_tools: [get, fetch],
    tools: {fetch: {untrusted: true}, put: {destinations: [to]}, delete: {destinations: []}, start: {destinations: []}}, allow_elicitation: true`, u.URL)
	if tenant == tenants[1] {
		u.entry += ", session: client"
	}
	const schema = `"inputSchema":{"type":"object","required":["nonce"],"properties":{"to":{"type":"string"}}}`
	tools := []string{`{"name":"start","execution":{"taskSupport":"required"},` + schema + `}`}
	for _, name := range []string{"get", "fetch", "put", "delete"} {
		tools = append(tools, fmt.Sprintf(`{"name":%q,%s}`, name, schema))
	}
	u.SetTools(tools...)
	u.SetCapabilities(`{"logging":{},"tools":{},"tasks":{"requests":{"tools":{"call":{}}}},"extensions":{"` + wire.ExtensionTasks + `":{}}}`)
	u.Handle(wire.MethodCallTool, u.call)
	u.Handle(wire.MethodGetTask, u.poll)
	u.Handle(wire.MethodTaskResult, u.poll)
	u.Intercept(func(c *upstreamtest.Call) bool {
		u.Reset()                                                                 // It would keep every request.
		if c.HTTPMethod != http.MethodDelete || c.Header.Get("X-Api-Key") != "" { // A session is ended even if its secret cannot be read.
			u.checkRequest(c.Header, c.Body)
		}
		if c.Method == "ping" && u.refusals.Load() > 0 {
			c.Status(http.StatusServiceUnavailable, "down")
			return true
		}
		return false
	})
	s.upstreams = append(s.upstreams, u)
	return u
}

func (u *upstream) checkRequest(header http.Header, rest []byte) {
	if got := header.Get("X-Api-Key"); got != u.credential() {
		u.soak.broke(secretsStayPut, "%s was sent the credential %q", u.id, got)
	}
	for _, values := range header {
		rest = append(slices.Clip(rest), strings.Join(values, " ")...)
	}
	u.soak.findSecrets("a request to "+u.id, rest, callersSecrets...)
}

// checkCaller holds that a call, or a poll of its task, came where its caller may go.
func (u *upstream) checkCaller(nonce, session string) {
	agent := agentOf(nonce)
	if u.tenant != "" && u.tenant != tenantOf(agent) {
		u.soak.broke(tenantsApart, "%s reached %s", nonce, u.id)
	}
	if first, _ := u.sessions.LoadOrStore(session, agent); session != "" && first != agent {
		u.soak.broke(tenantsApart, "%s came to %s in a session of %s", nonce, u.id, first)
	}
}

func (u *upstream) call(c *upstreamtest.Call) {
	var a arguments
	if err := wire.Unmarshal(c.Arguments(), &a); err != nil {
		u.soak.t.Errorf("%s was sent %s: %v", u.id, c.Arguments(), err)
	}
	u.checkCaller(a.Nonce, c.Session)
	switch tool := c.Tool(); {
	case c.Params.Get("requestState") != nil:
		u.secondRound(c, a)
	case tool == "start" && u.demandTask(c):
	case !u.run(tool, a):
		c.Status(http.StatusServiceUnavailable, "down")
	case tool == "start":
		u.startTask(c, a)
	case tool == "fetch":
		u.fetch(c, a)
	default:
		u.act(c, a)
	}
}

// run enters a call in the books, and does what its act does to its instance. It reports whether the upstream is up.
func (u *upstream) run(tool string, a arguments) bool {
	s := u.soak
	if tool != "get" && tool != "fetch" {
		s.receive(a.Nonce, tool)
	}
	if u.refusals.Add(-1) >= 0 {
		return false
	}
	switch a.Act {
	case killsCaller, freezesCaller:
		if a.Act == killsCaller && s.cluster.kill(a.Instance) || a.Act == freezesCaller && s.cluster.freeze(a.Instance, timeout+time.Second/4) {
			s.tally.add(a.Act)
		}
	case "":
	default:
		s.tally.add(u.fault(a.Act))
	}
	return true
}

func (u *upstream) act(c *upstreamtest.Call, a arguments) {
	switch a.Act {
	case "hangs":
		c.Hang()
	case "drips":
		c.Stream("data: ")
		for c.Context().Err() == nil {
			c.Stream("x")
			time.Sleep(timeout / 20)
		}
	case "floods a reply":
		// Made of the nonce, so that a buffer that is reused too soon shows in another caller's reply.
		c.Stream(fmt.Sprintf(`data: {"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"`, c.ID))
		for i := 0; i < 64 && c.Context().Err() == nil; i++ {
			c.Stream(strings.Repeat(a.Nonce+" ", 1000))
		}
	case "floods events":
		for range 200 {
			c.Notify("notifications/message", fmt.Sprintf(`{"level":"error","data":"%s %s"}`, a.Nonce, u.credential()))
		}
		c.Text(a.Nonce + done)
	case "sends garbage":
		c.Send("\x00\xff<html>{" + u.credential())
	case "answers another id":
		c.Send(`{"jsonrpc":"2.0","id":"another","result":{"content":[]}}`)
	case "drops the connection":
		c.Drop()
	case "answers 500":
		c.Status(http.StatusInternalServerError, "no good: "+u.credential())
	case answers503:
		c.Status(http.StatusServiceUnavailable, "not for you")
	case asks:
		u.ask(c, a)
	case "fails the tool", killsCaller: // In case the instance was not there to be killed.
		c.Reply(fmt.Sprintf(`{"isError":true,"content":[{"type":"text","text":"%s was refused for %s"}]}`, a.Nonce, u.credential()))
	case "echoes its credential":
		c.Fail(wire.CodeInternal, "no good: "+u.credential())
	case "restarts":
		u.Restart()
		c.Drop()
	case "goes down":
		u.refusals.Store(breakerThreshold + 2)
		c.Drop()
	default:
		c.Text(a.Nonce + done)
	}
}

// done follows the nonce in a sound result.
const done = " done"

// fault is the name under which one of the upstream's acts is counted.
func (u *upstream) fault(act string) string {
	if u.id == contested {
		return rogueDid + act
	}
	return fmt.Sprintf("upstream %s (%s)", act, u.id)
}
