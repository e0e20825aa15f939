package api_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// applyBefore applies a file just before the first write of the config table that matches.
func (g *checkedGate) applyBefore(matches func(store.Key) bool, text string) {
	var done atomic.Bool
	g.ConfigTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && matches(key) && done.CompareAndSwap(false, true) {
			if _, err := api.Apply(g.Context(), g.root, file("%s", text)); err != nil {
				g.Error(err)
			}
		}
		return nil
	})
}

func isHead(key store.Key) bool { return key == store.Key{Partition: "config", Sort: "head"} }

func isKey(key store.Key) bool { return key.Partition == "key" }

const fileKeyCount = 100

func agentsWithKeys(set string) string {
	text := "tenants: [{id: acme}]\nagents:\n"
	for i := range fileKeyCount {
		text += fmt.Sprintf("  - {id: a%d, tenant: acme, key: '${%s%d}'}\n", i, set, i)
	}
	return text
}

func (g *checkedGate) wantKeysOf(live string, others ...string) {
	g.Helper()
	g.ConfigTable.Fail(nil)
	g.Clock.Advance(cache.Fresh)
	working := map[string]int{}
	for _, set := range append(others, live) {
		for i := range fileKeyCount {
			if gatetest.NewClient(g, g.URL, keyOf(fmt.Sprint(set, i))).Send("ping", "").Status != http.StatusUnauthorized {
				working[set]++
			}
		}
	}
	assert.Equal(g, working, map[string]int{live: fileKeyCount}, "keys that work")
}

func TestAFilesKeysTakeEffectWithItsVersionOrNotAtAll(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := watch(inner)
		g.apply("%s", agentsWithKeys("OLD"))
		// The old file is applied again once the new one is live, and before that apply has returned.
		g.applyBefore(isKey, agentsWithKeys("OLD"))
		assert.Equal(t, g.apply("%s", agentsWithKeys("NEW")).Version, 2, "the version of new keys")
		g.wantKeysOf("OLD", "NEW")

		loser := file("%s", agentsWithKeys("LOST"))
		loser.IfVersion = new(g.version())
		g.applyBefore(isHead, agentsWithKeys("NEW"))
		if _, err := api.Apply(t.Context(), g.root, loser); !errors.Is(err, admin.ErrVersion) {
			t.Errorf("the losing apply: %v", err)
		}
		g.wantKeysOf("NEW", "OLD", "LOST")

		g.ConfigTable.Fail(func(op storetest.Op, key store.Key) error {
			if op.Writes() && isKey(key) {
				return storetest.ErrDown
			}
			return nil
		})
		assert.Contains(t, fmt.Sprint(g.apply("%s", agentsWithKeys("OLD")).Warnings), "rollback")
		g.wantKeysOf("OLD", "NEW")
		keys := assert.OK(api.Keys(t.Context(), g.root, admin.KeyQuery{Holder: "a0"}))(t).Items
		assert.OK(api.RevokeKey(t.Context(), g.root, admin.Ref{ID: keys[0].ID}))(t)
		gatetest.NewClient(t, g.URL, keyOf("OLD0")).Send("ping", "").WantStatus(t, http.StatusUnauthorized)
	})
}

func TestARotatedFileKeyHasItsOverlap(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	old := g.apply("{tenants: [{id: acme}], agents: [{id: ci, tenant: acme, key: '${CI}'}]}").Keys.Added[0]
	assert.OK(api.RotateKey(t.Context(), g.root, admin.RotateKeyInput{ID: old.ID, Overlap: config.Duration(cache.Grace)}))(t)
	g.apply("{tenants: [{id: acme}], agents: [{id: ci, tenant: acme}]}")
	client := gatetest.NewClient(t, g.URL, keyOf("CI"))
	client.Send("ping", "").Want(t, "ok")
	g.Clock.Advance(cache.Grace)
	client.Send("ping", "").WantStatus(t, http.StatusUnauthorized)
}

func TestKeysOutlastASaveByTheEarlierRelease(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	g.apply("{tenants: [{id: acme}], agents: [{id: ci, tenant: acme, key: '${CI}'}]}")
	created := g.Client("ci")
	head := store.Key{Partition: "config", Sort: "head"}
	fields, err := wire.ParseObject(assert.Must(g.ConfigTable.Get(t.Context(), head)).Value)
	assert.NoError(t, err)
	assert.OK(g.ConfigTable.Put(t.Context(), store.Item{Key: head, Value: fields.Without("holders").JSON()}, store.Always))(t)
	later := g.Instance()
	created.On(later).Send("ping", "").Want(t, "ok")
	gatetest.NewClient(t, later.URL, keyOf("CI")).Send("ping", "").Want(t, "ok")
}

func TestAnAdminWhoIsRemovedMeanwhileDoesNotWinTheRetry(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		const entry = "operators: [{id: ann, role: admin, key: '${ann}'}]"
		g := watch(inner)
		for meanwhile, want := range map[string]error{
			"tenants: [{id: other}]":                      admin.ErrUnauthenticated,
			strings.Replace(entry, "{ann}", "{new}", 1):   admin.ErrUnauthenticated,
			strings.Replace(entry, "admin", "auditor", 1): admin.ErrForbidden,
		} {
			g.apply(entry)
			g.applyBefore(isHead, meanwhile)
			if _, err := api.AddOperator(t.Context(), g.as("ann"), admin.AddOperatorInput{Operator: config.Operator{ID: "spare", Role: config.RoleAdmin}}); !errors.Is(err, want) {
				t.Errorf("after %s: %v", meanwhile, err)
			}
		}
	})
}

func TestANameThatIsUsedAgainInheritsNothing(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		const configuration = `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [put, delete]}]
tenants: [{id: acme, allow_servers: [notes], rate_limit: {calls: 1, per: 1h}}]
agents: [{id: ci, tenant: acme, rate_limit: {calls: 1, per: 1h}}]
operators: [{id: ann, role: admin, tenant: acme, key: '${ann}'}]`
		g, s, ctx := watch(inner), gatetest.Notes(t, upstreamtest.Stateless), t.Context()
		g.apply(configuration, s.URL)
		old := g.Client("ci")
		approved := old.Call("notes__delete", "").Refusal().Text("approval")
		assert.OK(api.Approve(ctx, g.root, admin.Decision{ID: approved}))(t)
		old.Call("notes__put", "").Want(t, "ok")

		// Nothing may depend on cleaning up.
		g.ConfigTable.Fail(func(op storetest.Op, key store.Key) error {
			if op.Writes() && isKey(key) {
				return storetest.ErrDown
			}
			return nil
		})
		g.apply(strings.Join(strings.Split(configuration, "\n")[:2], "\n"), s.URL)
		g.apply(configuration, s.URL)
		g.ConfigTable.Fail(nil)

		old.Call("notes__put", "").WantStatus(t, http.StatusUnauthorized)
		assert.Equal(t, len(assert.OK(api.ListApprovals(ctx, g.as("ann"), admin.ApprovalQuery{}))(t).Items), 0, "approvals shown")
		assert.Equal(t, len(assert.OK(api.Keys(ctx, g.as("ann"), admin.KeyQuery{}))(t).Items), 0, "keys shown")
		assert.NotContains(t, string(wire.MustMarshal(assert.OK(api.Events(ctx, g.as("ann"), admin.EventQuery{}))(t))), approved)
		successor := g.Client("ci")
		successor.Call("notes__delete", "").Want(t, "approval_required")
		successor.Call("notes__put", "").Want(t, "ok")
	})
}

func TestAnOperatorNamedAdminIsNotTheAdminToken(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), gatetest.Notes(t, upstreamtest.Stateless)
	g.apply(`
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [delete]}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: ci, tenant: acme, owner: admin}]
operators: [{id: admin, role: admin, key: '${admin}'}]`, s.URL)
	assert.Equal(t, g.lastChange().Operator, identity.AdminName)
	id := g.Client("ci").Call("notes__delete", "").Refusal().Text("approval")
	if _, err := api.Approve(t.Context(), g.as("admin"), admin.Decision{ID: id}); !errors.Is(err, admin.ErrForbidden) {
		t.Errorf("approving their own agent's call: %v", err)
	}
	assert.Equal(t, g.lastChange().Operator, "operator:admin")
}
