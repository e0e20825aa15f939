//go:build unix

package soak

import (
	"fmt"
	"net/http"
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
	*upstreamtest.Server
	id, tenant string // no tenant if all share it
	soak       *soak

	refusals atomic.Int64 // how many more calls its outage lasts
	sessions sync.Map     // to the agent that first used each
}

func (u *upstream) credential() string { return plantedCredential + u.id }

func (s *soak) startUpstream(id, tenant string, flavour upstreamtest.Flavour) *upstream {
	u := &upstream{Server: upstreamtest.New(s.t, flavour), id: id, tenant: tenant, soak: s}
	var tools []string
	for _, name := range []string{"get", "put", "delete"} {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","required":["nonce"]}}`, name))
	}
	u.SetTools(tools...)
	u.Handle(wire.MethodCallTool, u.call)
	u.Intercept(func(c *upstreamtest.Call) bool {
		u.Reset() // It would keep every request.
		if got := c.Header.Get("X-Api-Key"); got != u.credential() {
			s.broke(secretsStayPut, "%s was sent the credential %q", id, got)
		}
		s.findSecrets("a request to "+id, fmt.Appendf(nil, "%v %s", c.Header, c.Body), plantedKey, adminToken)
		if c.Method == "ping" && u.refusals.Load() > 0 {
			c.Status(http.StatusServiceUnavailable, "down")
			return true
		}
		return false
	})
	return u
}

func (u *upstream) call(c *upstreamtest.Call) {
	s := u.soak
	var a arguments
	if err := wire.Unmarshal(c.Arguments(), &a); err != nil {
		s.t.Errorf("%s was sent %s: %v", u.id, c.Arguments(), err)
	}
	agent := agentOf(a.Nonce)
	if u.tenant != "" && u.tenant != tenantOf(agent) {
		s.broke(tenantsApart, "%s reached %s", a.Nonce, u.id)
	}
	if first, _ := u.sessions.LoadOrStore(c.Session, agent); c.Session != "" && first != agent {
		s.broke(tenantsApart, "%s came to %s in a session of %s", a.Nonce, u.id, first)
	}
	if c.Tool() != "get" {
		s.receive(a.Nonce, c.Tool())
	}
	if u.refusals.Add(-1) >= 0 {
		c.Status(http.StatusServiceUnavailable, "down")
		return
	}
	u.act(c, a)
}

func (u *upstream) act(c *upstreamtest.Call, a arguments) {
	s := u.soak
	switch a.Act {
	case killsCaller, freezesCaller:
		if a.Act == killsCaller && s.cluster.kill(a.Instance) || a.Act == freezesCaller && s.cluster.freeze(a.Instance, timeout+time.Second/4) {
			s.tally.add(a.Act)
		}
	case "":
	default:
		if u.id == contested {
			s.tally.add(rogueDid + a.Act)
		} else {
			s.tally.add(upstreamFault(u.Flavour, a.Act))
		}
	}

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
	case "fails the tool":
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

func upstreamFault(flavour upstreamtest.Flavour, act string) string {
	return fmt.Sprintf("upstream %s (%s)", act, flavour)
}
