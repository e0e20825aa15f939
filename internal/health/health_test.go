package health_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/health"
	"mcpgate/internal/host/app"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func healthz(t *testing.T, g *gatetest.Gate) string {
	reply := gatetest.NewClient(t, g.URL, "").At("/healthz").With("Authorization", "").Do(http.MethodGet, "")
	return fmt.Sprint(reply.Status, " ", reply.Body)
}

// want checks what /healthz answers, and then the kinds that status lists.
func want(t *testing.T, g *gatetest.Gate, answer string, kinds ...health.Kind) []health.Problem {
	t.Helper()
	g.Clock.Advance(10 * time.Second)
	assert.Equal(t, healthz(t, g), answer+"\n")
	var got []health.Kind
	problems := assert.OK(api.Status(t.Context(), g.API(gatetest.AdminToken)))(t).Problems
	for _, problem := range problems {
		got = append(got, problem.Kind)
	}
	assert.Equal(t, got, kinds)
	return problems
}

func diskFull(op storetest.Op, _ store.Key) error {
	if op.Writes() {
		return errors.New("database or disk is full")
	}
	return nil
}

func key(text string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(text), nil }
}

func TestAStoreThatCannotBeWritten(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		want(t, g, "200 ok")
		g.StateTable.Fail(diskFull)
		assert.Contains(t, want(t, g, "503 unhealthy", health.Store)[0].Cause, "disk is full")
		g.StateTable.Fail(nil)
		want(t, g, "200 ok")

		bot := gatetest.Setup{}.Apply(g, gatetest.Notes(t, "stateless"))
		for _, recovery := range []func(){func() { bot.Call("notes__put", "") }, func() { g.Clock.Advance(time.Minute) }} {
			g.AuditTable.Fail(diskFull)
			bot.Call("notes__put", "").Want(t, "audit_unavailable")
			want(t, g, "503 unhealthy", health.Store)
			g.AuditTable.Fail(nil)
			recovery()
			want(t, g, "200 ok")
		}
	})
}

func TestHealthzCostsTheStoreNothingPerRequest(t *testing.T) {
	g := gatetest.New(t)
	for _, fault := range []storetest.Fault{nil, storetest.Down} {
		g.FailStore(fault)
		g.Clock.Advance(10 * time.Second)
		healthz(t, g)
		g.ResetCounts()
		for range 50 {
			g.Clock.Advance(100 * time.Millisecond)
			healthz(t, g)
		}
		reads, writes := g.Counts()
		assert.Equal(t, reads+writes, 0)
	}
}

func TestKeysThatAreNotTheOnesInUse(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		assert.OK(g.Seal(t.Context()))(t)
		assert.NoError(t, g.Secrets.Vault.Set(t.Context(), "notes", "a-value"))
		want(t, g, "200 ok")
		want(t, g.Instance(func(p *app.Platform) { p.SealKey = key("another-seal-key-0123456789") }), "503 unhealthy", health.Key)
		other := g.Instance(func(p *app.Platform) { p.EncryptionKey = key("another-encryption-key-0123456789") })
		assert.Equal(t, want(t, other, "200 degraded", health.Vault)[0].Cause, "notes")
	})
}

type throttledVault struct{ secret.Vault }

func (throttledVault) Get(context.Context, string) (string, error) {
	return "", errors.New("rate exceeded")
}

func TestAVaultThatFails(t *testing.T) {
	want(t, gatetest.New(t, func(p *app.Platform) { p.Secrets.Vault = throttledVault{} }), "200 degraded", health.Vault)
}

func TestSealingThatIsOverdue(t *testing.T) {
	g := gatetest.New(t)
	assert.OK(g.Seal(t.Context()))(t)
	g.Clock.Advance(2 * time.Hour)
	want(t, g, "200 degraded", health.Sealing)
	assert.OK(g.Seal(t.Context()))(t)
	want(t, g, "200 ok")
}

func TestAClockThatWasFast(t *testing.T) {
	g := gatetest.New(t)
	g.Instance(func(p *app.Platform) { p.Now = func() time.Time { return g.Clock.Now().Add(time.Hour) } }).Apply("tenants: [{id: acme}]")
	assert.Contains(t, want(t, g, "200 degraded", health.Clock)[0].Cause, "configuration is dated 1h")
	g.Clock.Advance(time.Hour)
	want(t, g, "200 ok")
}

func TestARoleLimitedToATenantGetsNoDetails(t *testing.T) {
	g := gatetest.New(t)
	g.Apply("tenants: [{id: acme}]\noperators: [{id: local, role: admin, tenant: acme}]")
	key := assert.OK(g.Admin.CreateKey(t.Context(), gatetest.Operator, admin.CreateKeyInput{Operator: "local"}))(t)
	g.FailStore(diskFull)
	assert.Equal(t, assert.OK(api.Status(t.Context(), g.API(key.Secret)))(t).Problems,
		[]health.Problem{{Kind: health.Store, Message: "The store cannot be written, so calls that may write are refused."}})
}
