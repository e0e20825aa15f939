package gateway_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/host/app"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestNoFaultAfterASendIsToldAsNothingSent(t *testing.T) {
	t.Parallel()
	unforeseen := errors.New("unforeseen")
	for door, send := range map[string]func(gatetest.Client) gatetest.Reply{
		"direct": func(c gatetest.Client) gatetest.Reply { return c.Call("notes__put", "") },
		"broker": func(c gatetest.Client) gatetest.Reply {
			return c.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"put"}`)
		},
		"workflow": func(c gatetest.Client) gatetest.Reply { return c.Call("mcpgate__w", "") },
	} {
		for end, act := range map[string]func(*upstreamtest.Call){
			"result":  func(c *upstreamtest.Call) { c.Text("done") },
			"dropped": (*upstreamtest.Call).Drop,
			"round":   func(c *upstreamtest.Call) { c.Reply(`{"resultType":"input_required","requestState":"s"}`) },
		} {
			t.Run(door+" "+end, func(t *testing.T) {
				g := gatetest.New(t, func(p *app.Platform) {
					if door != "workflow" { // which does not start without the key
						p.EncryptionKey = func(context.Context) ([]byte, error) { return nil, unforeseen }
					}
				})
				s := gatetest.Notes(t, upstreamtest.Modern)
				client := gatetest.Setup{Rest: `workflows: [{id: w, steps: [{id: a, tool: notes__put}, {id: b, tool: notes__put}]}]`}.Apply(g, s)
				s.Handle(call, func(c *upstreamtest.Call) {
					for _, table := range []*storetest.Watched{g.ConfigTable, g.StateTable, g.AuditTable} {
						table.Fail(func(storetest.Op, store.Key) error { return unforeseen })
					}
					act(c)
				})
				told := strings.ToLower(send(client.Modern("").With("Mcpgate-Run", "r")).Body)
				gatetest.WantCalls(t, s, 1)
				for _, claim := range []string{"nothing was sent", "not sent", "did not send", "nothing was changed"} {
					assert.NotContains(t, told, claim)
				}
			})
		}
	}
}

func TestACallThatIsNotSentGivesItsQuotaBack(t *testing.T) {
	t.Parallel()
	setup := gatetest.Setup{Agent: "rate_limit: {calls: 2, per: 1h}", Tenant: "rate_limit: {calls: 2, per: 1h}"}
	// wantLeft spends what is left of the quota.
	wantLeft := func(t *testing.T, client gatetest.Client, calls int) {
		t.Helper()
		for range calls {
			client.Call("notes__get", "").Want(t, "ok")
		}
		client.Call("notes__get", "").Want(t, "rate_limited")
	}
	each := func(name string, test func(*testing.T, *gatetest.Gate, *upstreamtest.Server, gatetest.Client)) {
		t.Run(name, func(t *testing.T) {
			gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
				s := gatetest.Notes(t, upstreamtest.Stateful)
				test(t, g, s, setup.Apply(g, s))
			})
		})
	}
	each("a failed intent", func(t *testing.T, g *gatetest.Gate, _ *upstreamtest.Server, client gatetest.Client) {
		g.AuditTable.Fail(storetest.Down)
		for range 3 {
			client.Call("notes__put", "").Want(t, "audit_unavailable")
		}
		g.FailStore(nil)
		wantLeft(t, client, 2)
	})
	each("a lost race for an approval", func(t *testing.T, g *gatetest.Gate, s *upstreamtest.Server, client gatetest.Client) {
		g.Decide(client.Call("notes__delete", "").Refusal().Text("approval"), true, "")
		var rival atomic.Bool
		g.StateTable.Fail(func(_ storetest.Op, key store.Key) error {
			if strings.HasPrefix(key.Partition, "rate#") && !rival.Swap(true) { // The loser has found the approval.
				assert.Equal(t, client.Call("notes__delete", "").Outcome(), "ok")
			}
			return nil
		})
		client.Call("notes__delete", "")
		gatetest.WantCalls(t, s, 1)
		wantLeft(t, client, 1)
	})
	each("a failed handshake", func(t *testing.T, _ *gatetest.Gate, s *upstreamtest.Server, client gatetest.Client) {
		s.Handle("initialize", answers(500))
		client.Call("notes__get", "").Want(t, "upstream_error")
		s.Handle("initialize", nil)
		wantLeft(t, client, 2)
	})
	each("but not one that the server turned away", func(t *testing.T, _ *gatetest.Gate, s *upstreamtest.Server, client gatetest.Client) {
		s.Handle(call, answers(429))
		client.Call("notes__get", "").Want(t, "upstream_error")
		s.Handle(call, nil)
		wantLeft(t, client, 1)
	})
}
